"""Real Jobs that behave like MPI: one does its work, and goes, only once all its pods run together."""

import itertools
import time

from scheduler.kube.api import ApiError, path_of
from scheduler.sandbox import manifests
from tests.chaos.checker import GPU, Checker

GPUS_PER_NODE = 8
LIMITS = {"red": 40, "green": 48, "blue": 96}
GUARANTEES = {"red": 32, "green": 24, "blue": 0}
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 10}


class Workload:
    def __init__(self, client, draw, nodes, patience):
        self.client, self.draw = client, draw
        self.submitted = 0
        self._serial = itertools.count()
        self._work_ends = {}
        self.nodes = [self._add_node() for _ in range(nodes)]
        for team, limit in LIMITS.items():
            client.create(manifests.namespace(team))
            client.create(manifests.queue(team, limit={GPU: limit}, guaranteed={GPU: GUARANTEES[team]}))
        client.create(URGENT)
        self.checker = Checker(client, self.nodes, GPUS_PER_NODE, LIMITS, patience)

    def submit(self):
        team, size, gpus = self.draw.choice(list(LIMITS)), self.draw.randint(2, 5), self.draw.choice([1, 1, 2, 4])
        spec = manifests.pod_spec({GPU: gpus}, priorityClassName="urgent" * (self.draw.random() < 0.1))
        name = f"{team}-{self.submitted}"
        job = manifests.job({"name": name, "namespace": team}, size, {"berth.dev/min-members": str(size)}, spec)
        # Otherwise the controller's back-off doubles with each pod lost with its node, and not with each time.
        job["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": 1000}
        self._persist(lambda: self.client.create(job))
        self.checker.sizes[name] = size
        self.submitted += 1

    def finish_whole_jobs(self):
        now = time.monotonic()
        for name in self.checker.whole_jobs():
            if self._work_ends.setdefault(name, now + self.draw.uniform(0.2, 6)) < now:
                self._delete_job(name)

    def _delete_job(self, name):
        path = path_of("jobs", name, namespace=name.partition("-")[0], api="batch/v1")
        self._persist(lambda: self.client.send("DELETE", path, {"propagationPolicy": "Background"}))
        del self.checker.sizes[name]
        self._work_ends.pop(name, None)

    def lose_node(self):
        """Its pods go at once, as the pod garbage collector would have them go in the end."""
        name = self.nodes.pop(self.draw.randrange(len(self.nodes)))
        self._persist(lambda: self.client.send("DELETE", path_of("nodes", name)))
        for team in LIMITS:
            path = f"{path_of('pods', namespace=team)}?fieldSelector=spec.nodeName%3D{name}"
            self._persist(lambda path=path: self.client.send("DELETE", path, {"gracePeriodSeconds": 0}))
        self.nodes.append(self._add_node())

    def _add_node(self):
        name = f"node-{next(self._serial)}"
        self._persist(lambda: self.client.create(manifests.node(name, {GPU: GPUS_PER_NODE})))
        return name

    def _persist(self, request):
        while True:
            try:
                return request()
            except ApiError as error:
                if error.status in (404, 409):  # an earlier try got through
                    return None
            time.sleep(0.2)

"""Random histories of a small, crowded cluster."""

import random

from scheduler.sandbox.manifests import GPU
from tests.support.objects import affinity, anti_affinity, foreign, node, pod, queue, spread, taint, with_port

TEAMS = ["a", "b", "c", "d"]


class History:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self._serial = 0

    def step(self):
        events = {self.put_node: 3, self.put_queue: 2, self.add_pods: 4, self.add_gang: 5, self.add_foreign: 1}
        events |= {self.end_pod: 5, self.delete: 3}
        (event,) = self.random.choices(list(events), list(events.values()))
        event()

    def put_node(self):
        name, draw = f"n{self.random.randrange(6)}", self.random
        options = draw.choice([{}, {}, {}, {"unschedulable": True}, {"taints": [taint("special")]}])
        self._replace(
            node(name, draw.choice([0, 4, 8]), cpu=draw.choice([4, 16]), labels={"zone": draw.choice("xy")}, **options)
        )

    def put_queue(self):
        draw = self.random
        spec = {
            "parent": draw.choice(["org", "org", "a"]),
            "weight": draw.randint(1, 3),
            "guaranteed": {GPU: draw.randint(0, 8)},
            "limit": draw.choice([{GPU: draw.randint(0, 12)}, {"cpu": draw.randint(1, 20)}]),
        }
        name = draw.choice([*TEAMS[:3], "org", "default"])
        self._replace(queue(name, **{key: value for key, value in spec.items() if draw.random() < 0.5}))

    def add_pods(self):
        options = self._shape() | {"namespace": self.random.choice(TEAMS)}
        for _ in range(self.random.randint(1, 3)):
            self.world.create(pod(self._name(), **options))

    def add_gang(self):
        draw = self.random
        minimum = draw.randint(1, 4)
        common = {"namespace": draw.choice(TEAMS), "gang": f"g{minimum}-{draw.randrange(2)}", "minimum": minimum}
        roles = {"head": self._shape() | {"role_minimum": 1}, "worker": self._shape()}
        for role in draw.choices(list(roles), [1, 3], k=draw.randint(1, 5)):
            self.world.create(pod(self._name(), role=role, **roles[role], **common))

    def add_foreign(self):
        draw = self.random
        options = draw.choice([{}, {"affinity": anti_affinity({"app": "x"}, "zone", namespaces=TEAMS)}])
        if draw.random() < 0.3:
            nominee = pod(self._name(), 2, schedulerName="other", priority=draw.choice([0, 5]))
            self.world.create(nominee | {"status": {"nominatedNodeName": f"n{draw.randrange(6)}"}})
        self.world.create(foreign(self._name(), f"n{draw.randrange(7)}", draw.randint(0, 4), cpu=1, **options))

    def end_pod(self):
        pods = self.world.objects["Pod"]
        if running := [
            name for name, each in pods.items() if "nodeName" in each["spec"] and "phase" not in each["status"]
        ]:
            phase = self.random.choice(["Succeeded", "Failed"])
            self.world.patch("Pod", self.random.choice(running), {"status": {"phase": phase}})

    def delete(self):
        kind = self.random.choice(["Pod"] * 4 + ["Node", "Queue"])
        if names := list(self.world.objects[kind]):
            self.world.delete(kind, self.random.choice(names), self.random.choice([0, 30]) * (kind == "Pod"))

    def _shape(self):
        draw = self.random
        rules = [
            {},
            {},
            {"nodeSelector": {"zone": "x"}},
            {"tolerations": [{"operator": "Exists"}]},
            {"labels": {"app": "x"}},
            {"labels": {"app": "x"}, "affinity": anti_affinity({"app": "x"})},
            {"labels": {"app": "y"}, "affinity": affinity({"app": "y"}, "zone", namespaceSelector={})},
            {"affinity": affinity({"app": "x"}, namespaces=TEAMS)},
            {"labels": {"app": "x"}, "topologySpreadConstraints": spread({"app": "x"}, "zone")},
            {"containers": with_port(80)},
        ]
        return {
            "gpus": draw.choice([0, 1, 2, 4]),
            "cpu": draw.choice([1, 3]),
            "priority": draw.choice([0, 0, 5]),
        } | draw.choice(rules)

    def _replace(self, manifest):
        if manifest["metadata"]["name"] in self.world.objects[manifest["kind"]]:
            self.world.delete(manifest["kind"], manifest["metadata"]["name"])
        self.world.create(manifest)

    def _name(self):
        self._serial += 1
        return f"p{self._serial}"

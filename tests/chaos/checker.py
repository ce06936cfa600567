"""Judges a scheduler by the API alone. It knows that pods ask for GPUs and belong to Jobs, and nothing of Berth."""

import json
import time
from collections import Counter
from typing import NamedTuple

from scheduler.kube.api import path_of
from scheduler.kube.mirror import Mirror, follow

GPU = "nvidia.com/gpu"


class Pod(NamedTuple):
    team: str
    job: str
    node: str
    gpus: int
    is_ending: bool


class Checker:
    def __init__(self, client, nodes, gpus_per_node, limits, patience):
        self.nodes = nodes
        self.sizes = {}  # of the Jobs that have yet to run whole
        self.violations = {}  # the first of each kind
        self.binds = 0
        self._gpus_per_node, self._limits, self._patience = gpus_per_node, limits, patience
        self._pods, self._half_since = {}, {}
        self._mirror = Mirror("checker", self._pods.keys, self._pods.pop)
        self.watching = client.spawn(follow(client.api, path_of("pods"), {}, self._mirror, self._on_pod))

    def whole_jobs(self):
        """Also notes any Job that has had only part of its pods for too long."""
        now, running = time.monotonic(), Counter(p.job for p in list(self._pods.values()) if p.node and not p.is_ending)
        half = [job for job, count in running.items() if count < self.sizes.get(job, 0) and self._is_wanted(job)]
        self._half_since = {job: self._half_since.get(job, now) for job in half}
        for job, since in self._half_since.items():
            if now - since > self._patience:
                pending = sum(pod.job == job and not pod.node for pod in list(self._pods.values()))
                counts = f"{running[job]} of {self.sizes[job]} pods running, and {pending} pending"
                self.violations.setdefault("half gang", f"{job} has had {counts}")
        return [job for job, size in self.sizes.items() if running[job] >= size]

    def _is_wanted(self, job):
        """Half a Job harms nobody while its controller holds back the rest, and no other Job could use its room."""
        pods = list(self._pods.values())
        waiting = Counter((pod.job, pod.team, pod.gpus) for pod in pods if not pod.node and not pod.is_ending)
        others = [pod for pod in pods if pod.node and pod.job != job]
        used = Counter()
        for pod in others:
            used.update({pod.node: pod.gpus, pod.team: pod.gpus})

        def fits(team, gpus, count):
            places = sum((self._gpus_per_node - used[node]) // gpus for node in self.nodes)
            return places >= count and used[team] + gpus * count <= self._limits[team]

        return any(
            other == job or (count == self.sizes.get(other) and fits(team, gpus, count))
            for (other, team, gpus), count in waiting.items()
        )

    def check_finished(self):
        if self.sizes:
            self.violations.setdefault("forgotten", f"{len(self.sizes)} Jobs never ran, such as {min(self.sizes)}")

    def _on_pod(self, raw, deleted):
        source = json.loads(bytes(raw))
        metadata, spec = source["metadata"], source["spec"]
        before = self._pods.pop(metadata["uid"], None)
        if deleted or source["status"]["phase"] in ("Succeeded", "Failed"):
            return
        gpus = int(spec["containers"][0]["resources"]["requests"][GPU])
        job = metadata["labels"]["job-name"]
        pod = Pod(metadata["namespace"], job, spec.get("nodeName", ""), gpus, "deletionTimestamp" in metadata)
        self._pods[metadata["uid"]] = pod
        # A watch gives events in the order in which they happened; a list that is half read shows no one moment.
        if pod.node and not (before and before.node) and self._mirror.is_current:
            self.binds += 1
            bound = [each for each in self._pods.values() if each.node]
            if sum(each.gpus for each in bound if each.node == pod.node) > self._gpus_per_node:
                self.violations.setdefault("overcommit", f"{metadata['name']} on {pod.node}")
            charged = [each for each in bound if each.node in self.nodes or not each.is_ending]  # lost with no grace
            if sum(each.gpus for each in charged if each.team == pod.team) > self._limits[pod.team]:
                self.violations.setdefault("limit", f"{metadata['name']} in {pod.team}")

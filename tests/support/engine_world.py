"""The engine with no API server: manifests go through the real decoders, and plans are applied on the spot."""

import copy
import itertools
import time
from datetime import UTC, datetime

import msgspec

from scheduler.engine.cycle import cycle
from scheduler.engine.state import State
from scheduler.kube.facts import FACT_STREAMS
from scheduler.kube.nodes import decode_node
from scheduler.kube.objects import NodeObject, PodObject
from scheduler.kube.pods import decode_pod
from scheduler.kube.queues import decode_queue
from scheduler.kube.writes import binding_annotations
from scheduler.model.config import Config
from scheduler.sandbox.client import collection_of
from tests.support import invariants
from tests.support.objects import flatten
from tests.support.steps import GATED, Seen

FACTS = (
    "Namespace",
    "StorageClass",
    "CSIDriver",
    "CSINode",
    "CSIStorageCapacity",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "VolumeAttachment",
)


def decode_fact(manifest):
    (stream,) = (each for each in FACT_STREAMS if collection_of(manifest).endswith(f"/{each.plural}"))
    return stream.decode(msgspec.json.encode(manifest))


def merge(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


class EngineWorld:
    def __init__(self, *objects, config=None, budget=128):
        self.config, self.budget = config or Config(), budget
        self.objects = {kind: {} for kind in ("Node", "Queue", "Pod", *FACTS)}
        self.now = 0.0
        self.plans = []
        self.told = {}
        self._serial = itertools.count()
        self.stop()
        for manifest in flatten(objects):
            self.create(manifest)
        self.start()

    def stop(self):
        self.is_up = False
        self.state = State(self.config)

    def start(self):
        self.state = self.rebuilt_state()
        self.is_up = True
        self.settle()

    def rebuilt_state(self):
        state = State(self.config)
        for of_kind in reversed(self.objects.values()):  # pods before their nodes, as lists may come
            for manifest in of_kind.values():
                self._put(state, manifest)
        return state

    def create(self, manifest):
        manifest, serial = copy.deepcopy(manifest), next(self._serial)
        created = datetime.fromtimestamp(serial, UTC).isoformat()
        manifest["metadata"] |= {"uid": f"uid-{serial}", "creationTimestamp": created}
        assert manifest["metadata"]["name"] not in self.objects[manifest["kind"]]
        self.objects[manifest["kind"]][manifest["metadata"]["name"]] = manifest
        self._put(self.state, manifest)
        self.settle()

    def patch(self, kind, name, patch):
        merge(self.objects[kind][name], patch)
        self._put(self.state, self.objects[kind][name])
        self.settle()

    def delete(self, kind, name, grace=0):
        if grace:
            return self.patch(kind, name, {"metadata": {"deletionTimestamp": "2000-01-01T00:00:00Z"}})
        manifest = self.objects[kind].pop(name)
        if kind in FACTS:
            self.state.remove_fact(decode_fact(manifest))
            return self.settle()
        uid = manifest["metadata"]["uid"]
        remove = {"Node": self.state.remove_node, "Queue": self.state.remove_queue, "Pod": self.state.remove_pod}
        remove[kind](uid if kind == "Pod" else name)
        return self.settle()

    def decide(self):
        return cycle(self.state, self.now, time.perf_counter, self.budget)

    def cycle(self):
        plan = self.decide()
        assert not plan.errors
        self.plans.append(plan)
        self.told |= plan.waits
        started = [self._bind(pod) for start in plan.starts if not start.choices for pod in start.pods]
        if started:
            nodes, queues, pods = (list(self.objects[kind].values()) for kind in ("Node", "Queue", "Pod"))
            invariants.check_no_overcommit(nodes, pods, started)
            invariants.check_limits(queues, pods, started)
            invariants.check_whole_gangs(pods, started)
        for pod in (pod for release in plan.releases for pod in release.pods):
            del self.objects["Pod"][pod.name]
            self.state.remove_pod(pod.uid)
        return plan

    def settle(self, seconds=1):
        """Run every cycle that falls due within this time."""
        until = self.now + seconds
        for _ in range(10_000):
            if not self.is_up or (wake_at := self.cycle().wake_at) is None or wake_at > until:
                return
            self.now = max(self.now, wake_at)
        raise AssertionError("the engine does not come to rest")

    def wait(self, seconds):
        until = self.now + seconds
        self.settle(seconds)
        self.now = until

    def pods(self):
        return {name: self._seen(manifest) for name, manifest in self.objects["Pod"].items()}

    def eventually(self, check):
        check()

    def check_at_rest(self):
        self.now += 1
        self.settle(0)
        plan = self.cycle()
        assert (plan.starts, plan.waits, plan.failures, plan.releases) == ([], {}, [], [])
        assert plan.wake_at is None or plan.wake_at > self.now

    def _seen(self, manifest):
        if node := manifest["spec"].get("nodeName"):
            return Seen(node, "", "")
        if manifest["spec"].get("schedulingGates"):
            return Seen("", GATED, "")
        uid = manifest["metadata"]["uid"]
        if uid not in self.told or uid not in self.state.waiting:
            return Seen("", "", "")
        wait = self.state.waiting[uid].wait
        assert wait.has_cause_of(self.told[uid]), "no plan announced this cause"
        return Seen("", wait.reason, wait.message)

    def _bind(self, pod):
        manifest = self.objects["Pod"][pod.name]
        assert "nodeName" not in manifest["spec"]
        merge(manifest, {"spec": {"nodeName": pod.node}, "metadata": {"annotations": binding_annotations(pod)}})
        self._put(self.state, manifest)
        return manifest

    def _put(self, state, manifest):
        if manifest["kind"] == "Node":
            state.put_node(decode_node(msgspec.convert(manifest, NodeObject)))
        elif manifest["kind"] == "Queue":
            state.put_queue(decode_queue(manifest))
        elif manifest["kind"] in FACTS:
            state.put_fact(decode_fact(manifest))
        elif pod := decode_pod(msgspec.convert(manifest, PodObject), state.profiles):
            state.put_pod(pod)
        else:
            state.remove_pod(manifest["metadata"]["uid"])

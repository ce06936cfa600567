"""The engine with no API server: manifests go through the real decoders, and plans are applied on the spot."""

import copy
import itertools
import math
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec
from kubernetes.utils import parse_quantity

from scheduler.engine.cycle import cycle
from scheduler.engine.handover import write_memo
from scheduler.engine.state import State
from scheduler.kube.objects import PodObject
from scheduler.kube.pods import decode_pod
from scheduler.kube.writes import binding_annotations
from scheduler.model import names
from scheduler.model.config import Config
from scheduler.model.memo import Memo
from scheduler.sandbox.kubelet import RUN_SECONDS, STOP_SECONDS
from scheduler.simulation.kinds import STREAMS
from scheduler.simulation.loading import decode_fact, put_object
from tests.support import invariants
from tests.support.objects import flatten
from tests.support.steps import GATED, Seen

FACTS = ("PodGroup", *STREAMS)


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def merge(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


class EngineWorld:
    """Its clock is also the API server's. Evicted pods go at once, unless they say how long they take to stop."""

    def __init__(self, *objects, config=None, budget=128):
        self.config, self.budget = config or Config(), budget
        self.evicted = []  # manifests
        self._arrivals, self._ends = {}, {}
        self._memo = Memo()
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
        if self.plans and self.state.inherited is None:
            self._memo = msgspec.json.decode(msgspec.json.encode(write_memo(self.state, self.now)), type=Memo)
        self.is_up = False
        self.state = State(self.config)

    def start(self):
        self.stop()
        self.state = self.rebuilt_state()
        self.state.inherited = self._memo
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
        manifest["metadata"] |= {"uid": f"uid-{serial}", "creationTimestamp": timestamp(serial)}
        self._arrivals[manifest["metadata"]["uid"]] = self.now
        if manifest["kind"] == "Queue":  # its age is compared with that of binds
            manifest["metadata"]["creationTimestamp"] = timestamp(self.now - 1)
        if manifest["kind"] == "Pod" and manifest["spec"].get("nodeName") and self._has_room(manifest):
            self._mark_started(manifest)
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
            return self.patch(kind, name, {"metadata": {"deletionTimestamp": timestamp(self.now + grace)}})
        manifest = self.objects[kind].pop(name)
        if kind in FACTS:
            self.state.remove_fact(decode_fact(manifest))
            return self.settle()
        uid = manifest["metadata"]["uid"]
        self._ends.pop(name, None)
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
            invariants.check_limits(queues, [each for each in pods if not self._is_written_off(each)], started)
            invariants.check_whole_gangs(pods, started)
        with self.paused():
            self._nominate()
            for eviction in (*plan.releases, *plan.preemptions):
                for victim in eviction.victims:
                    self._evict(victim.pod.name)
        return plan

    def _is_written_off(self, pod):
        """Whether it is past its grace period on a lost node."""
        if pod["metadata"].get("deletionTimestamp", "never") > timestamp(self.now):
            return False
        node = self.objects["Node"].get(pod["spec"].get("nodeName"))
        return not node or "unreachable" in str(node["spec"]) or node["status"]["conditions"][0]["status"] != "True"

    @contextmanager
    def paused(self):
        """No cycle runs between the changes made meanwhile."""
        was_up, self.is_up = self.is_up, False
        yield
        self.is_up = was_up

    def settle(self, seconds=1):
        """Run every cycle that falls due within this time, and end the pods whose time is up."""
        until = self.now + seconds
        for _ in range(20_000):
            if not self.is_up:
                return
            with self.paused():
                for name in [name for name, end in self._ends.items() if end <= self.now]:
                    self.delete("Pod", name)
            wake_at = self.cycle().wake_at
            due = min([math.inf if wake_at is None else wake_at, *self._ends.values()])
            if (due := self.now if self.state.changes else due) > until:
                return
            self.now = max(self.now, due)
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
        self.wait(1)
        plan = self.cycle()
        assert (plan.starts, plan.waits, plan.failures, plan.releases, plan.preemptions) == ([], {}, [], [], [])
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
        self._mark_started(manifest)
        self._put(self.state, manifest)
        return manifest

    def _has_room(self, manifest):
        """Whether a kubelet would take a pod that comes with its node. Those of other schedulers are taken as given."""
        node = self.objects["Node"].get(manifest["spec"]["nodeName"])
        offered = node["status"]["allocatable"] if node else {}
        asked = invariants.requests_of(manifest)
        fits = all(amount <= parse_quantity(offered.get(name, 0)) for name, amount in asked.items())
        return fits or manifest["spec"]["schedulerName"] not in self.state.profiles

    def _mark_started(self, manifest):
        condition = {"type": "PodScheduled", "lastTransitionTime": timestamp(self.now - 1)}  # decoding rounds up
        merge(manifest, {"status": {"conditions": [*manifest.get("status", {}).get("conditions", []), condition]}})
        if (seconds := manifest["metadata"].get("annotations", {}).get(RUN_SECONDS)) is not None:
            self._ends[manifest["metadata"]["name"]] = self.now + float(seconds)

    def _nominate(self):
        for waiter in list(self.state.waiting.values()) if self.state.inherited is None else ():
            if waiter.pod.nominated != waiter.nomination:
                self.patch("Pod", waiter.pod.name, {"status": {"nominatedNodeName": waiter.nomination or None}})

    def _evict(self, name):
        self.evicted.append(manifest := copy.deepcopy(self.objects["Pod"][name]))
        if seconds := float(manifest["metadata"].get("annotations", {}).get(STOP_SECONDS, 0)):
            self._ends[name] = self.now + seconds
        self.delete("Pod", name, seconds)

    def _put(self, state, manifest):
        if manifest["kind"] != "Pod":
            put_object(state, manifest)
        elif pod := decode_pod(
            msgspec.convert(manifest, PodObject), state.profiles, self._arrivals[manifest["metadata"]["uid"]]
        ):
            state.put_pod(pod)
        else:
            state.remove_pod(manifest["metadata"]["uid"])


class RecreatingWorld(EngineWorld):
    """Victims are created again at once, as a ReplicaSet would."""

    def _evict(self, name):
        super()._evict(name)
        manifest = copy.deepcopy(self.evicted[-1])
        del manifest["spec"]["nodeName"], manifest["status"], manifest["metadata"]["annotations"][names.ADMITTED_QUEUE]
        manifest["metadata"]["name"] = f"{name.partition('.')[0]}.{len(self.evicted)}"
        self.create(manifest)

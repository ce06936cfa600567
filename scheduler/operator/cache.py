"""Feeds the engine's state from the watch streams, and knows when that state can be trusted.

Pods come on two streams, pending and bound, and a bind shows on them in either order.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import msgspec
import structlog
from msgspec.structs import replace

from scheduler.engine.state import State
from scheduler.kube.decoding import UNREADABLE, decode_plain
from scheduler.kube.dialects.ownership import GroupKey, named_groups
from scheduler.kube.dialects.registry import BY_API
from scheduler.kube.facts import FACT_STREAMS
from scheduler.kube.mirror import Mirror
from scheduler.kube.nodes import NODES
from scheduler.kube.objects import POD_SCHEDULED, Condition, Json, PodObject, find_condition
from scheduler.kube.pod_json import decode_salvaged, read_pod, salvage_pod
from scheduler.kube.pods import decode_pod
from scheduler.kube.queues import decode_queue, is_served
from scheduler.model.names import UNCOUNTED
from scheduler.model.nodes import Node
from scheduler.model.pods import Phase, Pod
from scheduler.model.waits import Reason, Wait
from scheduler.operator.arrivals import ArrivalClock
from scheduler.operator.collections import ByName, Collection
from scheduler.operator.contention import Contention
from scheduler.operator.group_streams import GroupStream
from scheduler.operator.outsiders import Outsiders

log = structlog.get_logger()
# More than the pending stream can lag behind the bound one before the server drops it.
_MOST_KNOWN_BOUND = 20_000


class Sighting(msgspec.Struct, gc=False):
    """One of our pods as the pending stream last showed it."""

    arrived: float
    version: str = ""
    condition: Condition | None = None  # unless its status lacks the message that goes with it


class Cache:
    def __init__(self, state: State, wake: Callable[[], None], namespace: str = "") -> None:
        self.state = state
        self.contention = Contention(namespace)
        self.sightings: dict[str, Sighting] = {}
        self.on_sighting: Callable[[str], None] = lambda uid: None
        self.on_group: Callable[[GroupKey], None] = lambda key: None
        self._pending_outsiders, self._bound_outsiders = Outsiders(self._note_group), Outsiders(self._note_group)
        self.nominees: set[str] = set()  # other schedulers' nominated pods that are still on the pending stream
        self.doubtful: set[str] = set()  # pods whose held room only a read can settle
        self.uncounted: dict[
            str, Pod
        ] = {}  # bound pods that are not ending, and that their Job has been made to ignore
        self._known_bound: OrderedDict[str, None] = OrderedDict()
        self.queue_objects: ByName[str, Json] = ByName(
            lambda body: state.put_queue(decode_queue(body)), lambda name, _: state.remove_queue(name)
        )
        self.queues = Mirror("queues", self.queue_objects.names.keys, self.queue_objects.drop, wake)
        self.pending = Mirror("pending_pods", self._held_pending, self._end_pending, wake)
        self.bound = Mirror("bound_pods", self._held_bound, self._end_bound, wake)
        self.nodes = Collection(self.contention.watching(NODES), state.put_node, self._end_node, state, wake)
        facts = [Collection(stream, state.put_fact, state.remove_fact, state, wake) for stream in FACT_STREAMS]
        self.built_in: list[Collection[Any]] = [self.nodes, *facts]
        self.groups = {api: GroupStream(dialect, state, wake, self._note_group) for api, dialect in BY_API.items()}
        self.collections: list[Collection[Any] | GroupStream] = [*self.built_in, *self.groups.values()]
        self.mirrors = (self.queues, self.pending, self.bound, *(each.mirror for each in self.collections))
        self.wake = wake
        self._clock = ArrivalClock()

    @property
    def is_current(self) -> bool:
        return all(mirror.is_current for mirror in self.mirrors)

    def on_queue(self, body: Json, kind: str | None) -> None:
        uid = body["metadata"]["uid"]
        if kind == "DELETED" or not is_served(body, self.state.config):
            self.queue_objects.drop(uid)
        else:
            self.queue_objects.put(uid, body["metadata"]["name"], body)
        self.wake()

    def _is_following(self, uid: str) -> bool:
        """Whether the end of this pod on the pending stream would be news."""
        return uid in self.sightings or uid in self.nominees or uid in self._pending_outsiders.pods

    def note_bound(self, uid: str) -> None:
        """The pod has a node for certain, so whatever the pending stream has yet to say of it is history."""
        self.sightings.pop(uid, None)
        self.nominees.discard(uid)
        self._known_bound[uid] = None
        if len(self._known_bound) > _MOST_KNOWN_BOUND:
            self._known_bound.popitem(last=False)

    def was_bound(self, uid: str) -> bool:
        return uid in self._known_bound and not self._is_following(uid)

    def is_shared(self, key: GroupKey) -> bool:
        """Whether a pod of another scheduler names this PodGroup."""
        return key in self._pending_outsiders.groups or key in self._bound_outsiders.groups

    def on_pending_pod(self, body: Json, kind: str | None) -> None:
        uid = body["metadata"]["uid"]
        if kind == "DELETED":
            self._end_pending(uid)
        elif uid not in self._known_bound:
            self._take_in_pending(uid, body, kind)
        if self.state.changes:
            self.wake()

    def _take_in_pending(self, uid: str, body: Json, kind: str | None) -> None:
        try:
            self._put_unbound(msgspec.convert(body, PodObject), kind)
        except UNREADABLE as error:
            detail, remedy = str(error)[:200], "correct that value, or recreate the pod"
            log.error("cannot read a pending pod in full", uid=uid, error=detail)
            fault = Wait(Reason.INVALID_SPEC, "Berth cannot read the pod", remedy, detail)
            self._put_unbound(salvage_pod(body), kind, fault)

    def on_bound_pod(self, raw: msgspec.Raw, deleted: bool) -> None:
        profiles = self.state.profiles
        try:
            source = read_pod(raw)
            pod = None if deleted else decode_pod(source, profiles)
        except UNREADABLE as error:
            source = salvage_pod(decode_plain(raw))
            log.error("cannot read a bound pod in full", uid=source.metadata.uid, error=str(error)[:200])
            pod = None if deleted else decode_salvaged(source, profiles, self.state.bound.get(source.metadata.uid))
        uid = source.metadata.uid
        if source.spec.scheduler_name in profiles:
            self._note_group(*named_groups(source))
            if pod and UNCOUNTED in source.metadata.annotations and pod.phase is not Phase.TERMINATING:
                self.uncounted[uid] = pod
            elif self.uncounted:
                self.uncounted.pop(uid, None)
        else:
            self._bound_outsiders.put(uid, named_groups(source))
            self.contention.pending.drop(uid)
        if self._is_following(uid):
            self.note_bound(uid)
        if pod:
            self.state.put_pod(pod)
        elif deleted:
            self._end_bound(uid)
        else:
            self.state.remove_pod(uid)
        if self.state.changes:
            self.wake()

    def forget_uncounted(self, pod: Pod) -> None:
        """It has been dealt with, unless the stream has shown a newer version since."""
        if self.uncounted.get(pod.uid) is pod:
            del self.uncounted[pod.uid]

    def _note_group(self, *keys: GroupKey) -> None:
        for key in keys:
            self.on_group(key)

    def _held_pending(self) -> set[str]:
        return self.nominees.union(self.sightings, self._pending_outsiders.pods, self.contention.pending.pods)

    def _held_bound(self) -> set[str]:
        return (self.state.bound.keys() - self.state.assumed.keys()) | self._bound_outsiders.pods.keys()

    def _end_node(self, node: Node) -> None:
        self.state.remove_node(node.name)
        self.contention.drop_node(node.name)

    def _end_pending(self, uid: str) -> None:
        self._pending_outsiders.drop(uid)
        self.contention.pending.drop(uid)
        self._drop_pending(uid)

    def _end_bound(self, uid: str) -> None:
        self._bound_outsiders.drop(uid)
        self.uncounted.pop(uid, None)
        self.state.remove_pod(uid)

    def _put_unbound(self, source: PodObject, kind: str | None, fault: Wait | None = None) -> None:
        uid, is_ours = source.metadata.uid, source.spec.scheduler_name in self.state.profiles
        if not is_ours:
            self._pending_outsiders.put(uid, named_groups(source))
        if uid in self.state.bound and uid not in self.state.assumed:
            return
        if is_ours:
            self._put_pending(source, fault, is_new=kind == "ADDED")
        else:
            self.contention.note_pod(source)
            if uid in self.nominees or source.status.nominated_node_name:
                self._put_nominee(source)

    def _put_pending(self, source: PodObject, fault: Wait | None, *, is_new: bool) -> None:
        uid = source.metadata.uid
        if not (sighting := self.sightings.get(uid)):
            arrived = self._clock.arrival(source.metadata.creation_timestamp, is_new=is_new)
            sighting = self.sightings[uid] = Sighting(arrived)
        sighting.version = source.metadata.resource_version
        sighting.condition = find_condition(source.status.conditions, POD_SCHEDULED) if source.status.message else None
        if pod := decode_pod(source, self.state.profiles, sighting.arrived):
            self.state.put_pod(replace(pod, fault=fault) if fault else pod)
            self.on_sighting(uid)
            self._note_group(*named_groups(source))
        else:
            self._drop_pending(uid)

    def _put_nominee(self, source: PodObject) -> None:
        uid = source.metadata.uid
        if pod := decode_pod(source, ()):
            self.nominees.add(uid)
            self.state.put_pod(pod)
        else:
            self.nominees.discard(uid)
            self.state.remove_pod(uid)

    def _drop_pending(self, uid: str) -> None:
        """The pod was deleted or bound. If room is held for it, it stays held until we know which."""
        self.sightings.pop(uid, None)
        if uid in self.nominees:
            self.nominees.remove(uid)
            self.doubtful.add(uid)
        elif waiter := self.state.waiting.get(uid):
            if member := waiter.pod.membership:
                self._note_group(*((api, member.gang.namespace, member.gang.name) for api in member.refers_to))
            self.state.remove_pod(uid)
            self.wake()  # its queue's status changes, and so may the reasons of those behind it

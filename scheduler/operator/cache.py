"""Feeds the engine's state from the watch streams, and knows when that state can be trusted.

Pods come on two streams, pending and bound, and a bind shows on them in either order.
"""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec
import structlog

from scheduler.engine.state import State
from scheduler.kube.mirror import Mirror
from scheduler.kube.nodes import decode_node
from scheduler.kube.objects import Condition, Identified, NodeObject, PodObject, find_condition
from scheduler.kube.pods import decode_pod
from scheduler.kube.queues import Json, decode_queue
from scheduler.kube.writes import POD_SCHEDULED
from scheduler.model.nodes import Node

log = structlog.get_logger()
T = TypeVar("T")
_decode_pod_json = msgspec.json.Decoder(PodObject).decode


class Sighting(msgspec.Struct, gc=False):
    """One of our pods as the pending stream last showed it."""

    arrived: float
    version: str = ""
    condition: Condition | None = None
    outlived: bool = False  # the bound stream has shown it, so this stream's remaining events are history


class ByName(Generic[T]):
    """Objects that the engine knows by name. kopf orders events per UID only, so the end of a deleted object
    may be reported after the start of its namesake."""

    def __init__(self, put: Callable[[T], None], remove: Callable[[str], None]) -> None:
        self.names: dict[str, str] = {}  # by UID
        self._objects: dict[str, dict[str, T]] = {}
        self._put, self._remove = put, remove

    def get(self, name: str) -> T | None:
        return next(reversed(self._objects.get(name, {}).values()), None)

    def put(self, uid: str, name: str, value: T) -> None:
        self.names[uid] = name
        self._objects.setdefault(name, {})[uid] = value
        self._publish(name)

    def drop(self, uid: str) -> None:
        if name := self.names.pop(uid, None):
            del self._objects[name][uid]
            self._publish(name)

    def _publish(self, name: str) -> None:
        if (newest := self.get(name)) is not None:
            self._put(newest)
        else:
            del self._objects[name]
            self._remove(name)


class Cache:
    def __init__(self, state: State, wake: Callable[[], None]) -> None:
        self.state = state
        self.sightings: dict[str, Sighting] = {}
        self.on_sighting: Callable[[str], None] = lambda uid: None
        self.node_objects: ByName[Node] = ByName(state.put_node, state.remove_node)
        self.queue_objects: ByName[Json] = ByName(lambda body: state.put_queue(decode_queue(body)), state.remove_queue)
        self.nodes = Mirror("nodes", self.node_objects.names.keys, self.node_objects.drop, wake)
        self.queues = Mirror("queues", self.queue_objects.names.keys, self.queue_objects.drop, wake)
        self.pending = Mirror("pending_pods", self.sightings.keys, self._drop_pending, wake)
        self.bound = Mirror("bound_pods", lambda: state.bound.keys() - state.assumed.keys(), state.remove_pod, wake)
        self.mirrors = (self.nodes, self.queues, self.pending, self.bound)
        self.wake = wake
        # One reading of both clocks, so that listed pods created in the same second tie.
        self._wall_to_monotonic = time.monotonic() - time.time()

    @property
    def is_current(self) -> bool:
        return all(mirror.is_current for mirror in self.mirrors)

    def on_node(self, body: Json, kind: str | None) -> None:
        uid, name = body["metadata"]["uid"], body["metadata"]["name"]
        try:
            if kind == "DELETED":
                self.node_objects.drop(uid)
            else:
                self.node_objects.put(uid, name, decode_node(msgspec.convert(body, NodeObject)))
        except ValueError as error:
            log.error("cannot read a node, so it is not used", node=name, error=str(error))
            self.node_objects.drop(uid)
        if self.state.changes.nodes:
            self.wake()

    def on_queue(self, body: Json, kind: str | None) -> None:
        uid, name = body["metadata"]["uid"], body["metadata"]["name"]
        if kind == "DELETED":
            self.queue_objects.drop(uid)
        else:
            self.queue_objects.put(uid, name, body)
        self.wake()

    def on_pending_pod(self, body: Json, kind: str | None) -> None:
        uid = body["metadata"]["uid"]
        if kind == "DELETED":
            self._drop_pending(uid)
        elif body["spec"].get("schedulerName") in self.state.profiles:
            try:
                self._put_pending(msgspec.convert(body, PodObject), is_new=kind == "ADDED")
            except ValueError as error:
                log.error("cannot read a pending pod", uid=uid, error=str(error))
                self._drop_pending(uid)

    def on_bound_pod(self, raw: msgspec.Raw, deleted: bool) -> None:
        try:
            source = _decode_pod_json(raw)
            pod = None if deleted else decode_pod(source, self.state.profiles)
            uid = source.metadata.uid
        except ValueError as error:
            uid = msgspec.json.decode(raw, type=Identified).metadata.uid
            log.error("cannot read a bound pod, so its last known room stays taken", uid=uid, error=str(error))
            if not deleted:
                return
            pod = None
        if sighting := self.sightings.get(uid):
            sighting.outlived = True
        if pod:
            self.state.put_pod(pod)
        else:
            self.state.remove_pod(uid)
        if self.state.changes:
            self.wake()

    def _put_pending(self, source: PodObject, *, is_new: bool) -> None:
        uid, created = source.metadata.uid, source.metadata.creation_timestamp
        sighting = self.sightings.get(uid)
        if sighting is None:
            now = time.monotonic()
            arrived = now if is_new or not created else min(now, created.timestamp() + self._wall_to_monotonic)
            sighting = self.sightings[uid] = Sighting(arrived, outlived=uid in self.state.bound)
        if sighting.outlived:
            return
        sighting.version = source.metadata.resource_version
        sighting.condition = find_condition(source.status.conditions, POD_SCHEDULED)
        if pod := decode_pod(source, self.state.profiles, sighting.arrived):
            self.state.put_pod(pod)
            self.on_sighting(uid)
            if self.state.changes:
                self.wake()
        else:
            self._drop_pending(uid)

    def _drop_pending(self, uid: str) -> None:
        """The pod was deleted or bound. If we placed it, its room stays held until we know which."""
        self.sightings.pop(uid, None)
        if uid in self.state.waiting:
            self.state.remove_pod(uid)
            self.wake()

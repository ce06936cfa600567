"""Objects that arrive by UID, and that the engine knows by name."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec
import structlog

from scheduler.engine.state import Fact, State
from scheduler.kube.facts import FactStream
from scheduler.kube.mirror import Mirror, identify

log = structlog.get_logger()
K = TypeVar("K")
T = TypeVar("T")


class ByName(Generic[K, T]):
    """The end of a deleted object may be reported after the start of its namesake: kopf orders events per UID
    only, and a relist sweeps last."""

    def __init__(self, put: Callable[[T], None], remove: Callable[[K, T], None]) -> None:
        self.names: dict[str, K] = {}  # by UID
        self._objects: dict[K, dict[str, T]] = {}
        self._put, self._remove = put, remove

    def get(self, name: K) -> T | None:
        return next(reversed(self._objects.get(name, {}).values()), None)

    def put(self, uid: str, name: K, value: T) -> None:
        self.names[uid] = name
        self._objects.setdefault(name, {})[uid] = value
        self._publish(name)

    def drop(self, uid: str) -> None:
        if uid in self.names:
            name = self.names.pop(uid)
            last = self._objects[name].pop(uid)
            if self._objects[name]:
                self._publish(name)
            else:
                del self._objects[name]
                self._remove(name, last)

    def _publish(self, name: K) -> None:
        self._put(next(reversed(self._objects[name].values())))


class Facts:
    """One stream of the objects that rules consult."""

    def __init__(self, stream: FactStream, state: State, wake: Callable[[], None]) -> None:
        self.stream, self._state, self._wake = stream, state, wake
        self.objects: ByName[object, Fact] = ByName(state.put_fact, lambda _, fact: state.remove_fact(fact))
        self.mirror = Mirror(stream.plural, self.objects.names.keys, self.objects.drop, wake)

    def on_object(self, raw: msgspec.Raw, deleted: bool) -> None:
        uid = identify(raw).uid
        try:
            if deleted:
                self.objects.drop(uid)
            else:
                fact = self.stream.decode(raw)
                self.objects.put(uid, fact.key, fact)
        except ValueError as error:
            log.error("cannot read an object, so it is not used", stream=self.stream.plural, uid=uid, error=str(error))
            self.objects.drop(uid)
        if self._state.changes:
            self._wake()

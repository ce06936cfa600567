"""Objects that arrive by UID, and that the engine knows by name."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from scheduler.engine.state import State
from scheduler.kube.decoding import UNREADABLE
from scheduler.kube.mirror import Mirror, Stream, identify, log_unreadable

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


class Collection(Generic[T]):
    """One stream of objects that the engine takes whole, such as nodes or claims."""

    def __init__(
        self,
        stream: Stream[T],
        put: Callable[[T], None],
        remove: Callable[[T], None],
        state: State,
        wake: Callable[[], None],
    ) -> None:
        self.stream, self._state, self._wake = stream, state, wake
        self.objects: ByName[tuple[str, str], T] = ByName(put, lambda _, last: remove(last))
        self.mirror = Mirror(stream.plural, self.objects.names.keys, self.objects.drop, wake)

    def on_object(self, raw: msgspec.Raw, deleted: bool) -> None:
        it = identify(raw)
        try:
            value = None if deleted else self.stream.decode(raw)
        except UNREADABLE as error:
            log_unreadable(self.mirror.name, it, error)
            value = self.stream.decode_unreadable(raw)
        if value is None:
            self.objects.drop(it.uid)
        else:
            self.objects.put(it.uid, (it.namespace, it.name), value)
        if self._state.changes:
            self._wake()

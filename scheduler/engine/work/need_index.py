"""Parked lines by the least that could help them, so that freed room looks only at those that it might."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T", bound=Hashable)


class NeedIndex(Generic[K, T]):
    def __init__(self) -> None:
        self._sorted: dict[K, list[tuple[float, int, T]]] = {}
        self._filed: dict[T, tuple[K, float, int]] = {}
        self._serials = count()

    def file(self, item: T, key: K, amount: float) -> None:
        self._filed[item] = key, amount, (serial := next(self._serials))
        insort(self._sorted.setdefault(key, []), (amount, serial, item))

    def discard(self, item: T) -> None:
        if filed := self._filed.pop(item, None):
            entries = self._sorted[filed[0]]
            del entries[bisect_left(entries, filed[1:])]
            if not entries:
                del self._sorted[filed[0]]

    def met_by(self, available: Callable[[K], float]) -> Iterator[T]:
        for key, entries in self._sorted.items():
            yield from (item for _, _, item in entries[: bisect_right(entries, (available(key), math.inf))])

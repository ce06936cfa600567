"""Divides a bounded space among namespaces, so that none can push out what another has put there."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import TypeVar

T = TypeVar("T")


def take_fairly(claims: Iterable[Iterable[T]], room: int, size: Callable[[T], int] = lambda item: 1) -> Iterator[T]:
    """Take from the front of each claim until the room is used up, always from the one that would then have least.

    So a claim loses nothing unless it is larger than an equal share.
    """

    def with_totals(items: Iterable[T]) -> Iterator[tuple[int, int, T]]:
        total = 0
        for item in items:
            total += (needed := size(item))
            yield total, needed, item

    for _, needed, item in heapq.merge(*map(with_totals, claims), key=itemgetter(0)):
        if (room := room - needed) < 0:
            return
        yield item

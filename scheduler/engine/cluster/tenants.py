"""Berth's own running pods as columns, so that all of them can be weighed for eviction in a few NumPy operations.

A column is built when it is first read and brought up to date when it is next read, so binding pays next to nothing.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.engine.cluster.nodes import NodeTable, Rows, Scores
from scheduler.engine.cluster.queues import account_of_bound
from scheduler.engine.counting import count_under
from scheduler.model.pods import Pod

K = TypeVar("K", bound=Hashable)


@dataclass(slots=True)
class _Column:
    of: Callable[[Pod], float]
    values: NDArray[Any]
    basis: object  # what it was worked out from, besides the pods
    codes: dict[Any, int]


class Tenants:
    def __init__(self, nodes: NodeTable) -> None:
        self.pods: list[Pod] = []
        self.slot_of: dict[str, int] = {}
        self.priorities: dict[str, Counter[int]] = {}  # by account
        self._nodes = nodes
        self._columns: dict[Hashable, _Column] = {}
        self._stale: set[int] = set()

    def add(self, pod: Pod) -> None:
        count_under(self.priorities, account_of_bound(pod), pod.priority, 1)
        self.pods.append(pod)
        self._seat(pod, len(self.pods) - 1)

    def discard(self, uid: str) -> None:
        if (slot := self.slot_of.pop(uid, None)) is None:
            return
        pod, last = self.pods[slot], self.pods.pop()
        count_under(self.priorities, account_of_bound(pod), pod.priority, -1)
        self._stale.discard(len(self.pods))
        if last is not pod:
            self._seat(last, slot)
        elif not self.pods:
            self._columns.clear()

    def rows(self) -> Rows:
        """Each pod's node, or -1 where that has gone."""
        row_of = self._nodes.row_of
        return self._read("row", lambda pod: row_of.get(pod.node, -1), np.intp, self._nodes.layout, {})

    def amounts(self, resource: str) -> Scores:
        amount_in = lru_cache(maxsize=1024)(lambda requests: dict(requests).get(resource, 0))
        return self.figures(("amount", resource), lambda pod: amount_in(pod.requests))

    def figures(self, name: Hashable, of: Callable[[Pod], float]) -> Scores:
        return self._read(name, of, np.float64, None, {})

    def classes(self, name: str, of: Callable[[Pod], K], basis: object = None) -> tuple[Rows, dict[K, int]]:
        """A code for each pod, and the values that the codes stand for, in order. Some may be out of use."""
        if name in self._columns and len(self._columns[name].codes) > 2 * len(self.pods) + 64:
            del self._columns[name]
        codes: dict[K, int] = {}
        values = self._read(name, lambda pod: codes.setdefault(of(pod), len(codes)), np.intp, basis, codes)
        return values, self._columns[name].codes

    def _seat(self, pod: Pod, slot: int) -> None:
        self.pods[slot], self.slot_of[pod.uid] = pod, slot
        if self._columns:
            self._stale.add(slot)

    def _read(
        self, name: Hashable, of: Callable[[Pod], float], kind: type, basis: object, codes: dict[Any, int]
    ) -> NDArray[Any]:
        if self._stale:
            slots, self._stale = list(self._stale), set()
            pods = [self.pods[slot] for slot in slots]
            for column in self._columns.values():
                if len(column.values) < len(self.pods):
                    column.values = np.resize(column.values, 2 * len(self.pods))
                column.values[slots] = list(map(column.of, pods))
        if name not in self._columns or self._columns[name].basis is not basis:
            self._columns[name] = _Column(of, np.fromiter(map(of, self.pods), kind, len(self.pods)), basis, codes)
        return self._columns[name].values[: len(self.pods)]

"""Unclaimed volumes and storage capacity as columns. There may be several of each for every node."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from scheduler.engine.cluster.nodes import LARGEST_AMOUNT, Column, Counts, Mask, NodeTable, Rows
from scheduler.engine.placing.node_selection import matching_any, selected
from scheduler.engine.state import State
from scheduler.model.selectors import matches
from scheduler.model.storage import Claim, Volume

T = TypeVar("T")


class Pool:
    """Volumes in order of size, so that the lowest index is the smallest that will do."""

    def __init__(self, nodes: NodeTable, volumes: Iterable[Volume]) -> None:
        self.volumes = sorted(volumes, key=lambda volume: (volume.size, volume.key))
        self.none = len(self.volumes)
        self._node_count = len(nodes)
        self._index = {volume.key: index for index, volume in enumerate(self.volumes)}
        self._sizes = np.array([min(volume.size, LARGEST_AMOUNT) for volume in self.volumes], np.int64)
        self._suitable: dict[Hashable, Mask] = {}
        # Volumes with the same affinity form a group, and each group is paired with the nodes that reach it.
        self._groups = Column(volume.affinity for volume in self.volumes)
        reach = [_rows(nodes, each, partial(matching_any, nodes, each)) for each in self._groups.values]
        self._pair_rows = np.concatenate([np.zeros(0, np.intp), *reach])
        self._pair_groups = np.repeat(np.arange(len(reach)), [len(rows) for rows in reach])

    def suiting(self, claim: Claim, taken: Iterable[str]) -> Mask:
        kind = (claim.traits, claim.access_modes, claim.selector)
        if kind not in self._suitable:
            self._suitable[kind] = np.array([_suits(volume, claim) for volume in self.volumes], np.bool_)
        usable = self._suitable[kind] & (self._sizes >= claim.size)
        usable[[self._index[name] for name in taken if name in self._index]] = False
        return usable

    def smallest(self, usable: Mask, earlier: list[Rows]) -> Rows:
        """For each node a volume's index, or `none`, leaving out what the pod's earlier claims take there."""
        best, left = np.full(self._node_count, self.none), np.flatnonzero(usable)
        for _ in range(len(earlier) + 1):  # so many of each group are enough for one to be left over
            of_group = np.full(len(self._groups.values), self.none)
            np.minimum.at(of_group, self._groups.codes[left], left)
            offers = of_group[self._pair_groups]
            for taken in earlier:
                offers = np.where(taken[self._pair_rows] == offers, self.none, offers)
            np.minimum.at(best, self._pair_rows, offers)
            left = left[of_group[self._groups.codes[left]] != left]
        return best


def pool_of(state: State, storage_class: str) -> Pool:
    storage = state.storage
    volumes = (storage.volumes[name] for name in storage.offered.get(storage_class, ()))
    return _of_class(state, "pool", storage_class, lambda: Pool(state.nodes, volumes))


def capacity_of(state: State, storage_class: str) -> tuple[Counts, Counts]:
    """For each node, the largest volume that can be made, and the room in the largest pool that it reaches."""
    nodes = state.nodes

    def compute() -> tuple[Counts, Counts]:
        largest, room = np.zeros((2, len(nodes)), np.int64)
        for each in state.storage.capacities.values():
            if each.storage_class == storage_class:
                rows = _rows(nodes, ("selector", each.nodes), partial(selected, nodes, each.nodes))
                np.maximum.at(largest, rows, min(each.largest_volume, LARGEST_AMOUNT))
                np.maximum.at(room, rows, min(each.room, LARGEST_AMOUNT))
        return largest, room

    return _of_class(state, "capacity", storage_class, compute)


def _suits(volume: Volume, claim: Claim) -> bool:
    return (
        volume.traits == claim.traits
        and claim.access_modes <= volume.access_modes
        and matches(claim.selector, volume.labels)
    )


def _of_class(state: State, what: str, storage_class: str, compute: Callable[[], T]) -> T:
    """Remembered until the nodes, or the class's volumes or capacity, change."""
    cache: dict[int, Any] = state.nodes.derived((what, storage_class), dict)
    revision = state.storage.revisions[storage_class]
    if revision not in cache:
        cache.clear()
        cache[revision] = compute()
    value: T = cache[revision]
    return value


def _rows(nodes: NodeTable, key: Hashable, mask: Callable[[], Mask]) -> Rows:
    """As rows and in a cache of their own: there may be one for each node, of one row each."""
    cache: dict[Hashable, Rows] = nodes.derived("storage rows", dict)
    if key not in cache:
        cache[key] = np.flatnonzero(mask())
    return cache[key]

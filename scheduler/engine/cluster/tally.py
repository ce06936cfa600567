"""Pods by node, and their sums by domain."""

from collections import Counter
from typing import NamedTuple

from scheduler.engine.cluster.nodes import Counts, NodeTable
from scheduler.engine.counting import count

# A column takes memory for every node, so only a tally that is on this part of them keeps one.
_WIDESPREAD = 1 / 64


class _Kept(NamedTuple):
    by_row: Counts
    changes: Counter[str]  # that the column does not show yet
    nodes_version: object


class Tally(Counter[str]):
    """Change it only through `add`."""

    _kept: _Kept | None = None

    def add(self, node: str, times: int) -> None:
        count(self, node, times)
        if self._kept:
            count(self._kept.changes, node, times)

    def per_domain(self, nodes: NodeTable, key: str) -> Counts:
        """A query that all jobs share is read at every step, so only what has changed is walked again."""
        if len(self) <= _WIDESPREAD * len(nodes):
            self._kept = None
            return nodes.per_domain(key, self)
        kept, version = self._kept, nodes.derived("version", object)
        if kept is None or kept.nodes_version is not version:
            kept = self._kept = _Kept(nodes.per_node(self), Counter(), version)
        while kept.changes:
            node, times = kept.changes.popitem()
            if node in nodes.row_of:
                kept.by_row[nodes.row_of[node]] += times
        return nodes.label(key).totals(kept.by_row)

"""Nodes as columns, so that a rule or a score answers for all of them in one NumPy operation."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.model.nodes import CORDON, Node
from scheduler.model.resources import Amounts, Totals, add, add_under

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Counts = NDArray[np.int64]
Scores = NDArray[np.float64]
T = TypeVar("T")

# The exact sums are Python integers. Columns saturate here, so that nothing wraps around.
LARGEST_AMOUNT = 2**63 - 1
_MOST_DERIVED = 4096


class Column(Generic[T]):
    """One attribute of every node, stored as a code per distinct value."""

    def __init__(self, values: Iterable[T]) -> None:
        self.code_of: dict[T, int] = {}
        self.codes: Rows = np.array([self.code_of.setdefault(v, len(self.code_of)) for v in values], np.intp)

    @cached_property
    def present(self) -> Mask:
        return self.where(lambda value: value is not None)

    @cached_property
    def shared_codes(self) -> Rows:
        """The codes, with one code for all values that only a single node has."""
        return np.where(self.present & (np.bincount(self.codes)[self.codes] == 1), -1, self.codes)

    def totals(self, amounts: Counts, rows: Rows | slice = slice(None)) -> Counts:
        """The sum for each code. Nodes that lack the attribute are in no domain, and add to none."""
        weights = amounts * self.present[rows]
        return np.bincount(self.codes[rows], weights, len(self.code_of)).astype(np.int64)

    def where(self, accepts: Callable[[T], bool]) -> Mask:
        return np.array([accepts(value) for value in self.code_of], np.bool_)[self.codes]

    def among(self, values: Iterable[T]) -> Mask:
        wanted = np.zeros(len(self.code_of), np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]


class NodeTable:
    def __init__(self) -> None:
        self.rows: list[Node] = []
        self.row_of: dict[str, int] = {}
        # By name, since a pod can be seen before its node, or outlive it.
        self.used: dict[str, Totals] = {}
        self.offered: Totals = {}
        self.capacity: Totals = {}  # what uncordoned nodes offer: the whole that shares are parts of
        self._free: dict[str, Counts] = {}
        self._room: dict[str, Scores] = {}  # the same in floats, since converting costs scores more than their sums
        self._reserved_rows = 64
        self._derived: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def get(self, name: str) -> Node | None:
        return self.rows[self.row_of[name]] if name in self.row_of else None

    def put(self, node: Node) -> None:
        self.remove(node.name)
        if len(self) == self._reserved_rows:
            self._reserved_rows *= 2
            self._free = {name: np.resize(free, self._reserved_rows) for name, free in self._free.items()}
            self._room = {name: np.resize(room, self._reserved_rows) for name, room in self._room.items()}
        self.rows.append(node)
        self._count(node, 1)
        self._seat(node, len(self) - 1)

    def remove(self, name: str) -> None:
        row = self.row_of.pop(name, None)
        if row is None:
            return
        self._count(self.rows[row], -1)
        last = self.rows.pop()
        if row < len(self):
            self._seat(last, row)

    def charge(self, name: str, requests: Amounts, times: int) -> None:
        add_under(self.used, name, requests, times)
        if (row := self.row_of.get(name)) is not None:
            self._write_free(row, [resource for resource, _ in requests if resource in self._free])

    def free(self, resource: str) -> Counts:
        column = self._free.get(resource)
        return np.zeros(len(self), np.int64) if column is None else column[: len(self.rows)]

    def room(self, resource: str) -> Scores:
        """What is free, for scores. Not exact enough to say whether a pod fits."""
        column = self._room.get(resource)
        return np.zeros(len(self)) if column is None else column[: len(self.rows)]

    def spare(self, name: str) -> Totals:
        """One node's exact free room, which is negative where it is overcommitted."""
        totals = dict(node.allocatable) if (node := self.get(name)) else {}
        add(totals, self.used.get(name, {}).items(), -1)
        return totals

    def allocatable(self, resource: str) -> Scores:
        return self.derived(
            ("allocatable", resource),
            lambda: np.array([node.allocatable.get(resource, 0) for node in self.rows], np.float64),
        )

    def name_order(self) -> Rows:
        """Ties go by name, so that an answer does not depend on the order in which nodes were seen."""
        return self.derived("name order", lambda: np.argsort(np.argsort([node.name for node in self.rows])))

    def label(self, key: str) -> Column[str | None]:
        return self.derived(("label", key), lambda: Column(node.labels.get(key) for node in self.rows))

    def rows_of(self, names: Iterable[str]) -> Rows:
        row_of = self.row_of
        return np.array([row_of[name] for name in names if name in row_of], np.intp)

    def per_node(self, tally: Mapping[str, int]) -> Counts:
        counts = np.zeros(len(self), np.int64)
        counts[self.rows_of(tally)] = self._known_counts(tally)
        return counts

    def per_domain(self, key: str, tally: Mapping[str, int], within: Mask | None = None) -> Counts:
        """A tally by node, summed for each code of a label."""
        rows, counts = self.rows_of(tally), self._known_counts(tally)
        return self.label(key).totals(counts if within is None else counts * within[rows], rows)

    def sharing_domain(self, key: str, names: Iterable[str]) -> Mask:
        """The nodes with the same value of a label as any of these."""
        column, rows = self.label(key), self.rows_of(names)
        occupied = np.zeros(len(column.code_of), np.bool_)
        occupied[column.codes[rows]] = column.present[rows]
        return occupied.take(column.codes)

    def forget_derived(self) -> None:
        self._derived.clear()

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remember something computed from the nodes themselves, until any of them changes."""
        value: T | None = self._derived.get(key)
        if value is None:
            if len(self._derived) >= _MOST_DERIVED:
                self._derived.clear()
            value = self._derived[key] = compute()
        return value

    def _known_counts(self, tally: Mapping[str, int]) -> Counts:
        return np.array([count for name, count in tally.items() if name in self.row_of], np.int64)

    def _count(self, node: Node, times: int) -> None:
        self.forget_derived()
        add(self.offered, node.allocatable.items(), times)
        if CORDON not in node.taints:
            add(self.capacity, node.allocatable.items(), times)
        for resource in node.allocatable:
            if resource not in self.offered:
                self._free.pop(resource, None)
                self._room.pop(resource, None)
            elif resource not in self._free:
                self._free[resource] = np.zeros(self._reserved_rows, np.int64)
                self._room[resource] = np.zeros(self._reserved_rows)

    def _seat(self, node: Node, row: int) -> None:
        self.rows[row] = node
        self.row_of[node.name] = row
        self._write_free(row, self._free)

    def _write_free(self, row: int, resources: Iterable[str]) -> None:
        node = self.rows[row]
        used = self.used.get(node.name, {})
        for resource in resources:
            free = node.allocatable.get(resource, 0) - used.get(resource, 0)
            free = 0 if free < 0 else free if free < LARGEST_AMOUNT else LARGEST_AMOUNT
            self._free[resource][row] = self._room[resource][row] = free

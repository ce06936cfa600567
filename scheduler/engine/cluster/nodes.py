"""Nodes as columns, so that a rule or a score answers for all of them in one NumPy operation."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.model.nodes import CORDON, Node
from scheduler.model.resources import Amounts, Totals, add, add_under

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Counts = NDArray[np.int64]
Scores = NDArray[np.float64]
T = TypeVar("T")
EVERY_ROW = slice(None)

# The exact sums are Python integers. Columns saturate here, so that nothing wraps around.
LARGEST_AMOUNT = 2**63 - 1
_MOST_DERIVED = 4096
_MOST_FREED = 1024
_MOST_COLUMNS = 256  # each is kept up whenever a node changes, and pods can name any label


class Column(Generic[T]):
    """One attribute of every node, stored as a code per distinct value."""

    def __init__(self, values: Iterable[T]) -> None:
        each = list(values)
        self.values = list(dict.fromkeys(each))  # by code
        self.code_of = {value: code for code, value in enumerate(self.values)}
        self.codes: Rows = np.fromiter(map(self.code_of.__getitem__, each), np.intp, len(each))

    @cached_property
    def present(self) -> Mask:
        return self.where(lambda value: value is not None)

    @cached_property
    def shared_codes(self) -> Rows:
        """The codes, with one code for all values that only a single node has."""
        return np.where(self.present & (np.bincount(self.codes)[self.codes] == 1), -1, self.codes)

    def totals(self, amounts: Counts, rows: Rows | slice = EVERY_ROW) -> Counts:
        """The sum for each code. Nodes that lack the attribute are in no domain, and add to none."""
        weights = amounts * self.present[rows]
        return np.bincount(self.codes[rows], weights, len(self.values)).astype(np.int64)

    def where(self, accepts: Callable[[T], bool]) -> Mask:
        return np.array([accepts(value) for value in self.values], np.bool_)[self.codes]

    def among(self, values: Iterable[T]) -> Mask:
        wanted = np.zeros(len(self.values), np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]

    def put(self, row: int, value: T) -> None:
        """Change a row, or add the one after the last."""
        if value not in self.code_of:
            self.code_of[value] = len(self.values)
            self.values.append(value)
        if row == len(self.codes):
            self.codes = np.append(self.codes, self.code_of[value])
        old, self.codes[row] = int(self.codes[row]), self.code_of[value]
        self._after_change(old)

    def remove(self, row: int) -> None:
        old = int(self.codes[row])
        self.codes = _without(self.codes, row)
        self._after_change(old)

    def _after_change(self, old: int) -> None:
        """Every code is in use: one that falls out of use passes to the last value."""
        for cached in ("present", "shared_codes"):
            vars(self).pop(cached, None)
        if old not in self.codes:
            del self.code_of[self.values[old]]
            last = self.values.pop()
            if old < len(self.values):
                self.codes[self.codes == len(self.values)] = self.code_of[last] = old
                self.values[old] = last


class _NameOrder:
    """Each row's place among the sorted names."""

    def __init__(self, names: list[str]) -> None:
        rows = sorted(range(len(names)), key=names.__getitem__)
        self._sorted = [names[row] for row in rows]
        self.places: Rows = np.array(rows, np.intp).argsort()

    def append(self, name: str) -> None:
        place = bisect_left(self._sorted, name)
        self._sorted.insert(place, name)
        self.places = np.append(self.places + (self.places >= place), place)

    def remove(self, row: int) -> None:
        place = int(self.places[row])
        del self._sorted[place]
        self.places = _without(self.places - (self.places > place), row)


class _Resource(NamedTuple):
    """These have rows to spare, so that adding a node copies nothing."""

    free: Counts
    room: Scores  # the same in floats, since converting costs scores more than their sums
    allocatable: Scores


class NodeTable:
    def __init__(self) -> None:
        self.rows: list[Node] = []
        self.row_of: dict[str, int] = {}
        # By name, since a pod can be seen before its node, or outlive it.
        self.used: dict[str, Totals] = {}
        self.offered: Totals = {}
        self.capacity: Totals = {}  # what uncordoned nodes offer: the whole that shares are parts of
        self.layout = object()  # replaced when nodes come or go, which moves rows
        self.freeings = 0  # how often a node has gained room
        self._freed: deque[int] = deque(maxlen=_MOST_FREED)
        self._resources: dict[str, _Resource] = {}
        self._columns: dict[Hashable, tuple[Column[Any], Callable[[Node], Any]]] = {}
        self._name_order: _NameOrder | None = None
        self._reserved_rows = 64
        self._derived: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def get(self, name: str) -> Node | None:
        return self.rows[self.row_of[name]] if name in self.row_of else None

    def put(self, node: Node) -> None:
        row = self.row_of.get(node.name)
        if row is None:
            row = self._add_row(node)
        else:
            self._count(self.rows[row], -1)
        self._count(node, 1)
        self._seat(node, row)
        for column, of in self._columns.values():
            column.put(row, of(node))

    def remove(self, name: str) -> None:
        """The last row moves into the gap."""
        row = self.row_of.pop(name, None)
        if row is None:
            return
        self._count(self.rows[row], -1)
        self.layout, last = object(), self.rows.pop()
        if row < len(self):
            self._seat(last, row)
        for column, _ in self._columns.values():
            column.remove(row)
        if self._name_order:
            self._name_order.remove(row)

    def charge(self, name: str, requests: Amounts, times: int) -> None:
        add_under(self.used, name, requests, times)
        if (row := self.row_of.get(name)) is not None:
            self._write_free(row, [resource for resource, _ in requests if resource in self._resources])
            if times < 0:
                self.freeings += 1
                self._freed.appendleft(row)

    def freed_since(self, freeings: int) -> list[int] | None:
        """The rows that have gained room, under the present layout. None if they are too many to remember."""
        times = self.freeings - freeings
        return list(islice(self._freed, times)) if times <= len(self._freed) else None

    def free(self, resource: str) -> Counts:
        columns = self._resources.get(resource)
        return np.zeros(len(self), np.int64) if columns is None else columns.free[: len(self.rows)]

    def room(self, resource: str) -> Scores:
        """What is free, for scores. Not exact enough to say whether a pod fits."""
        columns = self._resources.get(resource)
        return np.zeros(len(self)) if columns is None else columns.room[: len(self.rows)]

    def allocatable(self, resource: str) -> Scores:
        columns = self._resources.get(resource)
        return np.zeros(len(self)) if columns is None else columns.allocatable[: len(self.rows)]

    def spare(self, name: str) -> Totals:
        """One node's exact free room, which is negative where it is overcommitted."""
        totals = dict(node.allocatable) if (node := self.get(name)) else {}
        add(totals, self.used.get(name, {}).items(), -1)
        return totals

    def name_order(self) -> Rows:
        """Ties go by name, so that an answer does not depend on the order in which nodes were seen."""
        self._name_order = self._name_order or _NameOrder([node.name for node in self.rows])
        return self._name_order.places

    def label(self, key: str) -> Column[str | None]:
        return self.column(("label", key), lambda node: node.labels.get(key))

    def column(self, key: Hashable, of: Callable[[Node], T]) -> Column[T]:
        """Built on first use and then kept up, since reading every node takes as long as hundreds of placements."""
        if key not in self._columns:
            if len(self._columns) >= _MOST_COLUMNS:
                del self._columns[next(iter(self._columns))]
            self._columns[key] = Column(map(of, self.rows)), of
        return self._columns[key][0]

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
        occupied = np.zeros(len(column.values), np.bool_)
        occupied[column.codes[rows]] = column.present[rows]
        return occupied.take(column.codes)

    def forget_derived(self) -> None:
        self._derived.clear()

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remember something computed from the nodes' columns, until any of them changes."""
        value: T | None = self._derived.get(key)
        if value is None:
            if len(self._derived) >= _MOST_DERIVED:
                self._derived.clear()
            value = self._derived[key] = compute()
        return value

    def _known_counts(self, tally: Mapping[str, int]) -> Counts:
        return np.array([count for name, count in tally.items() if name in self.row_of], np.int64)

    def _add_row(self, node: Node) -> int:
        if len(self) == self._reserved_rows:
            self._reserved_rows *= 2
            for resource, columns in self._resources.items():
                self._resources[resource] = _Resource._make(np.resize(each, self._reserved_rows) for each in columns)
        self.layout = object()
        self.rows.append(node)
        if self._name_order:
            self._name_order.append(node.name)
        return len(self) - 1

    def _count(self, node: Node, times: int) -> None:
        self.forget_derived()
        add(self.offered, node.allocatable.items(), times)
        if CORDON not in node.taints:
            add(self.capacity, node.allocatable.items(), times)
        for resource in node.allocatable:
            if resource not in self.offered:
                self._resources.pop(resource, None)
            elif resource not in self._resources:
                size = self._reserved_rows
                self._resources[resource] = _Resource(np.zeros(size, np.int64), np.zeros(size), np.zeros(size))

    def _seat(self, node: Node, row: int) -> None:
        self.rows[row] = node
        self.row_of[node.name] = row
        for resource, columns in self._resources.items():
            columns.allocatable[row] = node.allocatable.get(resource, 0)
        self._write_free(row, self._resources)

    def _write_free(self, row: int, resources: Iterable[str]) -> None:
        node = self.rows[row]
        used = self.used.get(node.name, {})
        for resource in resources:
            free = node.allocatable.get(resource, 0) - used.get(resource, 0)
            free = 0 if free < 0 else free if free < LARGEST_AMOUNT else LARGEST_AMOUNT
            columns = self._resources[resource]
            columns.free[row] = columns.room[row] = free


def _without(column: Rows, row: int) -> Rows:
    column[row] = column[-1]
    return column[:-1]

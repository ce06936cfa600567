"""Backtracking, for a gang that `fill` could not place although it may fit.

Each step puts one member on one node, asks `is_hopeless` about the rest, and gives `fill` another go. Nodes that
the gang cannot tell apart are tried once, and so is each set of placements, in whatever order it was reached.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto

import numpy as np

from scheduler.engine.cluster.nodes import Counts, Mask, Rows
from scheduler.engine.placing.bounds import is_hopeless
from scheduler.engine.placing.eligibility import feasible_nodes, pod_rules_of
from scheduler.engine.placing.fill import depends_on_order, fill, freedom, put
from scheduler.engine.placing.preferences import Preferences
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Groups
from scheduler.engine.work.shapes import Shape

# In evaluations of one shape against all nodes, each a tenth of a millisecond or so.
BOUND = 2000
_PLACEMENTS_PER_STEP = 16


class Verdict(Enum):
    PLACED = auto()
    NO_FIT = auto()
    GAVE_UP = auto()


class Search:
    def __init__(self, run: Run, transaction: Transaction, groups: Groups) -> None:
        self._run, self._transaction = run, transaction
        self._left = {shape: list(members) for shape, members in groups.items()}
        self._placed: Counter[tuple[Shape, int]] = Counter()
        self._seen: set[frozenset[tuple[tuple[Shape, int], int]]] = set()
        self._order_matters = any(depends_on_order(run, shape) for shape in groups)

    def find(self) -> Verdict:
        """On success the members are placed in the transaction; otherwise the caller rolls it back."""
        run, transaction = self._run, self._transaction
        last_step = run.steps + BOUND + 4 * sum(map(len, self._left.values()))
        stack = [self._moves()]
        while stack:
            if run.steps > last_step:
                return Verdict.GAVE_UP
            if not next(stack[-1], False):
                stack.pop()
                continue
            groups = {shape: members for shape, members in self._left.items() if members}
            if not is_hopeless(run, {shape: len(members) for shape, members in groups.items()}):
                checkpoint = transaction.checkpoint()
                if not fill(run, transaction, groups):
                    return Verdict.PLACED
                run.steps += (transaction.checkpoint() - checkpoint) // _PLACEMENTS_PER_STEP
                transaction.rollback(checkpoint)
                stack.append(self._moves())
        return Verdict.NO_FIT

    def _moves(self) -> Iterator[bool]:
        """Yield with one more member placed, a different way each time."""
        run = self._run
        feasible = {shape: feasible_nodes(run, shape) for shape, members in self._left.items() if members}
        shapes = sorted(feasible, key=lambda shape: freedom(run, shape, int(feasible[shape].sum())))
        for shape in shapes if self._order_matters else shapes[:1]:
            member = self._left[shape].pop()
            for row in self._distinct_rows(shape, feasible):
                self._placed[shape, row] += 1
                if (placements := frozenset((+self._placed).items())) not in self._seen:
                    self._seen.add(placements)
                    checkpoint = self._transaction.checkpoint()
                    put(run, self._transaction, shape, [member], row)
                    yield True
                    self._transaction.rollback(checkpoint)
                self._placed[shape, row] -= 1
            self._left[shape].append(member)

    def _distinct_rows(self, shape: Shape, feasible: dict[Shape, Mask]) -> list[int]:
        """One node of each kind, best first, but with every domain tried before any is tried twice."""
        run, nodes = self._run, self._run.state.nodes
        (rows,) = feasible[shape].nonzero()
        if not len(rows):
            return []
        run.steps += 2
        rows = Preferences(run, shape).rank(rows, len(rows)).rows
        domains = [nodes.label(key).shared_codes for key in self._topology_keys()]
        traits: list[Counts | Rows | Mask] = [*domains, *feasible.values(), self._individuality()]
        for each in feasible:  # a member that waits for a neighbour fits nowhere yet, which hides how nodes differ
            traits.append(
                feasible_nodes(
                    run, each, [rule for rule in pod_rules_of(each) if not rule.depends_on_order(run.state, each)]
                )
            )
        traits += [nodes.free(resource) for resource in {name for each in feasible for name, _ in each.requests}]
        rows = rows[_is_first(traits, rows)]
        return [int(row) for row in rows[np.argsort(~_is_first(domains, rows), kind="stable")]]

    def _topology_keys(self) -> set[str]:
        keys: set[str] = set()
        for rules in (shape.pod_rules for shape in self._left):
            keys.update(each.topology_key for each in rules.anti_affinity + rules.spread)
            keys.update(rules.affinity.topology_keys if rules.affinity else ())
        return keys

    def _individuality(self) -> Rows:
        """Non-zero, and so like no other, for nodes whose pods or volumes the gang's rules can see."""
        state = self._run.state
        rows, seen = np.arange(len(state.nodes)), np.zeros(len(state.nodes), np.int64)
        for rules in (shape.pod_rules for shape in self._left):
            if rules.uses_volumes:
                return rows
            for query, sign in rules.signed_queries:
                seen += sign * state.nodes.per_node(state.neighbours.tally(query))
        return np.where(seen != 0, rows + 1, 0)


def _is_first(columns: Iterable[Counts | Rows | Mask], rows: Rows) -> Mask:
    """Which of these rows differ in some column from all the rows before them."""
    digest = np.zeros(len(rows), np.uint64)
    for column in columns:
        digest = (digest ^ column[rows].astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    first = np.zeros(len(rows), np.bool_)
    first[np.unique(digest, return_index=True)[1]] = True
    return first

"""The order in which ready applications are tried. It is kept between cycles, so a cycle pays for what changed."""

from collections.abc import Iterator
from itertools import islice

from scheduler.engine.cluster.nodes import NodeTable
from scheduler.engine.cluster.queues import QueueTree
from scheduler.engine.cluster.quota import guarantor, within_all
from scheduler.engine.work.applications import MENDER, PREEMPTOR, Application, Line
from scheduler.engine.work.backlog import Backlog
from scheduler.engine.work.fairness import FairOrder, NextOf
from scheduler.model.resources import Totals

_PREEMPTORS, _MENDERS, _OWN_GUARANTEE, _ANCESTORS_GUARANTEE, _REST = range(5)
_LEVELS = {_OWN_GUARANTEE: slice(1), _ANCESTORS_GUARANTEE: slice(1, None)}  # of an account's path


class Order:
    def __init__(self, backlog: Backlog, tree: QueueTree, nodes: NodeTable) -> None:
        self._backlog, self._tree, self._nodes = backlog, tree, nodes
        self._tiers: dict[int, FairOrder] = {}  # each is built when it is first reached
        self._capacity: Totals = {}  # that their shares are parts of

    def turns(self, reserved: Application | None, *, has_promises: bool) -> Iterator[Application]:
        """Preemptors, short gangs, work within its queue's guarantee and then an ancestor's, the reserved, the rest."""
        if has_promises:
            yield from self._turns_in(_PREEMPTORS, lambda account: self._first_of_kind(account, PREEMPTOR))
        else:
            self._tiers.pop(_PREEMPTORS, None)
        yield from self._turns_in(_MENDERS, lambda account: self._first_of_kind(account, MENDER))
        if self._tree.has_guarantees:
            yield from self._guaranteed(_OWN_GUARANTEE)
            yield from self._guaranteed(_ANCESTORS_GUARANTEE)
        if reserved and reserved.line.ready:
            yield reserved
        yield from self._turns_in(_REST, self._first)

    def catch_up(self) -> None:
        """Take note of the accounts whose ready lines or allocations have changed."""
        if not self._backlog.ready or self._capacity != self._nodes.capacity:
            self._tiers.clear()
            self._capacity = dict(self._nodes.capacity)
        for tier in self._tiers.values():
            tier.stale.update(self._backlog.stirred, self._tree.charged)
        self._backlog.stirred.clear()
        self._tree.charged.clear()

    def forget(self) -> None:
        self._tiers.clear()
        self.catch_up()

    def reconsider_guarantees(self) -> None:
        """For when quota has been freed."""
        relieved, path = self._tree.count_reliefs(), self._tree.path
        for tier, levels in _LEVELS.items():
            if relieved and (order := self._tiers.get(tier)):
                order.stale.update(
                    [
                        account
                        for account in self._backlog.ready
                        for each in path(account)[levels]
                        if each.name in relieved
                    ]
                )

    def _turns_in(self, tier: int, next_of: NextOf) -> Iterator[Application]:
        if order := self._tiers.get(tier):
            order.stale.update(self._backlog.stirred, self._tree.charged)  # by the tiers before it
        else:
            order = self._tiers[tier] = FairOrder(self._tree, self._nodes, self._backlog.ready)
        return order.turns(next_of)

    def _first(self, account: str) -> Application | None:
        lines = self._backlog.ready.get(account)
        return lines[0].head if lines else None

    def _first_of_kind(self, account: str, kind: int) -> Application | None:
        first = self._first(account)
        return first if first and first.rank[0] == kind else None

    def _guaranteed(self, tier: int) -> Iterator[Application]:
        tree, ready, levels = self._tree, self._backlog.ready, _LEVELS[tier]
        # Until quota is freed allocations only grow, so a line that was passed over need not be judged again.
        passed: dict[str, list[Line]] = {}

        def first_within(account: str) -> Application | None:
            guaranteed = [queue for queue in tree.path(account)[levels] if queue.guaranteed]
            # One that is borrowing covers nothing, however long its backlog.
            queues = tuple([queue for queue in guaranteed if within_all(queue, tree.allocated.get(queue.name, {}))])
            if not queues:
                return None
            lines, skipped = ready.get(account, []), passed.setdefault(account, [])
            if skipped and lines[len(skipped) - 1 : len(skipped)] != skipped[-1:]:  # a start has refiled its gang
                skipped.clear()
            reliefs = sum([tree.reliefs[queue.name] for queue in guaranteed])
            for line in islice(lines, len(skipped), None):
                if line.outside_at.get(tier) != reliefs:
                    if guarantor(tree, queues, line.asked):
                        return line.head
                    line.outside_at[tier] = reliefs
                skipped.append(line)
            return None

        # Since an account was looked at, its siblings may have used up the guarantee that they share.
        return (each for each in self._turns_in(tier, first_within) if first_within(each.account) is each)

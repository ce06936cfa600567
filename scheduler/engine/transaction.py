"""Trial changes to the state, which are kept whole or undone, back to the start or to a checkpoint."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

from scheduler.engine.cluster.queues import account_of_bound
from scheduler.engine.state import State
from scheduler.engine.work.applications import Seats, Waiter
from scheduler.engine.work.gangs import run_id
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts
from scheduler.model.rules import PodQuery
from scheduler.model.storage import Choice

_membership = attrgetter("pod.membership")


class Placed(NamedTuple):
    shape: Shape
    members: Sequence[Waiter]
    node: str
    choices: tuple[Choice, ...]


class Transaction:
    """As a context manager, undoes whatever was not committed."""

    def __init__(self, state: State) -> None:
        self._state = state
        # Each change is a function of a number of times, so that its opposite undoes it.
        self._journal: list[tuple[Callable[[int], None], int, Placed | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rollback()

    @property
    def placed(self) -> list[Placed]:
        return [placed for _, _, placed in self._journal if placed]

    @property
    def seats(self) -> Seats:
        return {member: each.node for each in self.placed for member in each.members}

    def place(self, shape: Shape, members: Sequence[Waiter], node: str, choices: tuple[Choice, ...] = ()) -> None:
        state = self._state
        self._begin_tallies(shape.matched_by)
        for choice in choices:
            self._apply(partial(state.storage.choose, choice), len(members))
        occupy = partial(state.occupancy.occupy, members[0].pod, node, shape.matched_by)
        self._apply(occupy, len(members), Placed(shape, members, node, choices))

    def evict(self, pod: Pod, times: int = 1) -> None:
        """See the cluster without a bound pod, or with -1 as it was. The pod's real end comes from its watch."""
        state = self._state
        if pod.holdings:  # its queries must outlast it, or they would seem new on its return
            self.use(pod.held_queries)
        matched_by = state.neighbours.matched_by(pod)
        self._begin_tallies(matched_by)
        self._apply(partial(state.occupancy.occupy, pod, pod.node, matched_by), -times)
        if pod.queue:
            self._apply(partial(state.queues.charge, account_of_bound(pod), pod.requests), -times)

    def use(self, queries: list[PodQuery]) -> None:
        """Have these queries counted, as a waiting pod's are."""
        self._apply(partial(self._state.neighbours.use, queries), 1)

    def forgive(self, node: str, amounts: Amounts) -> None:
        """See a node with this much more room."""
        self._apply(partial(self._state.nodes.charge, node, amounts), -1)

    def take_quota(self, account: str, amounts: Amounts) -> None:
        self._apply(partial(self._state.queues.charge, account, amounts), 1)

    def vacate_stand_ins(self) -> Seats:
        """Give back their room and quota, which the caller is to hold instead."""
        seats = {member: node for member, node in self.seats.items() if member.is_stand_in}
        for member, node in seats.items():
            self._apply(partial(self._state.occupancy.occupy, member.pod, node, ()), -1)
            self._apply(partial(self._state.queues.charge, member.account, member.pod.requests), -1)
        return seats

    def checkpoint(self) -> int:
        return len(self._journal)

    def rollback(self, checkpoint: int = 0) -> None:
        while len(self._journal) > checkpoint:
            change, times, _ = self._journal.pop()
            change(-times)

    def commit(self, *, is_elastic: bool) -> list[Pod]:
        """Keep the changes, and return the placed pods as they will be once bound."""
        state, placed = self._state, self.placed
        self._journal.clear()
        members = [member for each in placed for member in each.members if not member.is_stand_in]
        start: dict[str, object] = {}
        if membership := members[0].pod.membership:
            gang = state.gangs[membership.gang]
            start = {"run": gang.run or run_id([member.pod.uid for member in members]), "is_elastic": is_elastic}
            start["topology"] = gang.topology
            start["run_minimum"] = gang.minimum().members if gang.group else 0
        pods = []
        for each in placed:
            state.occupancy.note_arrival(each.members[0].pod, each.node, each.shape.matched_by)
            for _, alike in groupby([member for member in each.members if not member.is_stand_in], _membership):
                pods += state.assume(list(alike), each.node, start, each.choices)
        return pods

    def _begin_tallies(self, queries: Iterable[PodQuery]) -> None:
        """A tally that began later would miss this transaction's changes."""
        neighbours = self._state.neighbours
        for query in queries:
            if query in neighbours.queries.users:
                neighbours.tally(query)

    def _apply(self, change: Callable[[int], None], times: int, placed: Placed | None = None) -> None:
        change(times)
        self._journal.append((change, times, placed))

"""Trial changes to the state, which are kept whole or undone, back to the start or to a checkpoint."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

from scheduler.engine.backlog import Shape, Waiter
from scheduler.engine.changes import Happening
from scheduler.engine.state import State
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts
from scheduler.model.storage import Choice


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

    def place(self, shape: Shape, members: Sequence[Waiter], node: str, choices: tuple[Choice, ...] = ()) -> None:
        state = self._state
        for query in shape.matched_by:
            if query in state.neighbours.queries.users:
                state.neighbours.tally(query)  # a tally that began later would miss these pods
        for choice in choices:
            self._apply(partial(state.storage.choose, choice), len(members))
        occupy = partial(state.occupy, members[0].pod, node, shape.matched_by)
        self._apply(occupy, len(members), Placed(shape, members, node, choices))

    def take_quota(self, account: str, amounts: Amounts) -> None:
        self._apply(partial(self._state.queues.charge, account, amounts), 1)

    def checkpoint(self) -> int:
        return len(self._journal)

    def rollback(self, checkpoint: int = 0) -> None:
        while len(self._journal) > checkpoint:
            change, times, _ = self._journal.pop()
            change(-times)

    def commit(self) -> list[Pod]:
        """Keep the changes, and return the placed pods as they will be once bound."""
        state, placed = self._state, self.placed
        self._journal.clear()
        first = placed[0].members[0].pod
        run = (state.gangs[first.membership.gang].run or first.uid) if first.membership else ""
        state.changes.signals.update(
            (Happening.MATCH_CAME, query) for each in placed for query in each.shape.matched_by
        )
        return [state.assume(member, each.node, run, each.choices) for each in placed for member in each.members]

    def _apply(self, change: Callable[[int], None], times: int, placed: Placed | None = None) -> None:
        change(times)
        self._journal.append((change, times, placed))

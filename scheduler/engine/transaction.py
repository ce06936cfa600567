"""Trial changes to the state, which are kept whole or undone whole."""

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Self

from scheduler.engine.backlog import Waiter
from scheduler.engine.state import State
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts

Charge = Callable[[str, Amounts, int], None]


class Transaction:
    """As a context manager, undoes whatever was not committed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._charges: list[tuple[Charge, str, Amounts, int]] = []
        self._placed: list[tuple[Sequence[Waiter], str]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.rollback()

    def place(self, like_members: Sequence[Waiter], node: str) -> None:
        self._charge(self._state.nodes.charge, node, like_members[0].pod.requests, len(like_members))
        self._placed.append((like_members, node))

    def take_quota(self, account: str, amounts: Amounts) -> None:
        self._charge(self._state.queues.charge, account, amounts, 1)

    def rollback(self) -> None:
        while self._charges:
            charge, key, amounts, times = self._charges.pop()
            charge(key, amounts, -times)
        self._placed.clear()

    def commit(self) -> list[Pod]:
        """Keep the charges, and return the placed pods as they will be once bound."""
        first = self._placed[0][0][0].pod
        run = (self._state.gangs[first.membership.gang].run or first.uid) if first.membership else ""
        pods = [self._state.assume(member, node, run) for members, node in self._placed for member in members]
        self._charges.clear()
        self._placed.clear()
        return pods

    def _charge(self, charge: Charge, key: str, amounts: Amounts, times: int) -> None:
        charge(key, amounts, times)
        self._charges.append((charge, key, amounts, times))

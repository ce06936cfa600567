"""Which accounts have reclaimed from which, so that evictions never go round in a circle.

An account that has reclaimed from another is *ahead* of it, and of all that the other is ahead of. Nobody reclaims from
an account that is ahead. An account loses its place, and so does whoever is ahead of it directly, when its work changes
by any other cause than preemption. docs/preemption.md says why that makes evictions stop.
"""

from collections.abc import Iterable

from scheduler.engine.changes import Changes
from scheduler.engine.cluster.queues import account_of_bound
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts

# Longer than the back-off of any controller that replaces pods. A pod that comes later is new work.
_RETURNS_WITHIN = 3600

_Likeness = tuple[str, int, Amounts]  # an account, a priority and requests


class Precedence:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._reclaims: set[tuple[str, str]] = set()  # who took, and who lost
        self._absent: dict[_Likeness, tuple[int, float]] = {}  # victims yet to return, and until when; oldest first

    def __bool__(self) -> bool:
        return bool(self._reclaims or self._absent)

    def ahead_of(self, account: str) -> set[str]:
        ahead, behind = set[str](), {account}
        while behind := {taker for taker, loser in self._reclaims if loser in behind} - ahead:
            ahead |= behind
        return ahead

    def note_preemption(self, account: str, victims: Iterable[Pod], now: float) -> bool:
        """Returns whether that has put the account ahead of another."""
        before = len(self._reclaims)
        for pod in victims:
            likeness = (loser := account_of_bound(pod), pod.priority, pod.requests)
            self._absent[likeness] = (self._absent.pop(likeness, (0, 0))[0] + 1, now + _RETURNS_WITHIN)
            if loser != account:
                self._reclaims.add((account, loser))
        return len(self._reclaims) > before

    def note_arrival(self, account: str, priority: int, requests: Amounts, now: float) -> bool:
        """Returns whether the pod replaces a victim. Names and owners are not compared: a script may recreate pods."""
        while self._absent and next(iter(self._absent.values()))[1] < now:
            del self._absent[next(iter(self._absent))]
        missing, until = self._absent.get(likeness := (account, priority, requests), (0, 0))
        if missing > 1:
            self._absent[likeness] = (missing - 1, until)
        elif missing:
            del self._absent[likeness]
        else:
            self.note_change(account)
        return missing > 0

    def note_change(self, account: str) -> None:
        if lapsed := {each for each in self._reclaims if account in each}:
            self._reclaims -= lapsed
            self._changes.tenants = True

    def forget_reclaims(self) -> None:
        self._reclaims.clear()

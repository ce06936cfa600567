"""Tells the pods that replace victims from new work, and so bounds each chain of evictions.

New work evicts a pod, whose replacement evicts another, and so on. A pod's *depth* is the number of reclaims in the
chain that led to it. docs/preemption.md says why a limit on it makes evictions stop.
"""

import math
from collections import deque
from collections.abc import Iterable

from scheduler.engine.cluster.queues import account_of_bound
from scheduler.engine.work.applications import Application, Waiter
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts

_RETURNS_WITHIN = 3600  # longer than any controller's back-off. A pod that comes later is new work
_FORGIVEN_AFTER = 86_400

# An account, a Job, a priority and requests. Other owners are not compared, since a script may recreate pods too.
_Likeness = tuple[str, str, int, Amounts]


class Comebacks:
    def __init__(self) -> None:
        # The depth that each awaited pod will have, and until when. The longest untouched come first.
        self._awaited: dict[_Likeness, deque[tuple[int, float]]] = {}
        self._last_new_work = -math.inf

    def expect(self, victims: Iterable[Pod], now: float, preemptor: Application | None = None) -> None:
        for pod in victims:
            account = account_of_bound(pod)
            depth = preemptor.depth + (account != preemptor.account) if preemptor else 0
            likeness = (account, pod.job, pod.priority, pod.requests)
            self._awaited[likeness] = awaited = self._awaited.pop(likeness, deque())
            _drop_overdue(awaited, now)
            awaited.append((depth, now + _RETURNS_WITHIN))

    def note_arrival(self, waiter: Waiter, now: float) -> None:
        """Set the depth of a pod that replaces a victim."""
        while self._awaited and next(iter(self._awaited.values()))[-1][1] < now:
            del self._awaited[next(iter(self._awaited))]
        likeness = (waiter.account, waiter.pod.job, waiter.priority, waiter.pod.requests)
        if self._awaited and (awaited := self._awaited.get(likeness)):
            _drop_overdue(awaited, now)
            waiter.is_comeback, waiter.depth = True, awaited.popleft()[0]
            if not awaited:
                del self._awaited[likeness]
        else:
            self._last_new_work = now

    def may_reclaim(self, application: Application) -> bool:
        """Work at the end of a chain may again once it has waited for a day, in a cluster that still gets new work."""
        return not application.ends_chain or self._last_new_work > application.first.arrived + _FORGIVEN_AFTER


def _drop_overdue(awaited: deque[tuple[int, float]], now: float) -> None:
    while awaited and awaited[0][1] < now:
        awaited.popleft()

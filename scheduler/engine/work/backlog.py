"""Waiting work, arranged so that a cycle's cost follows what changed and not how much waits.

When the head of a line is blocked, so is the rest, and the line is parked until something happens that could help it.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Sequence

from scheduler.engine.work.applications import Application, Hindrance, Line, Waiter, by_rank, total_of
from scheduler.engine.work.need_index import NeedIndex
from scheduler.model.waits import Reason, Wait


class Backlog:
    """Dicts with None values are sets that keep their order, which makes cycles repeatable."""

    def __init__(self) -> None:
        self.lines: dict[Hashable, Line] = {}
        self.ready: dict[str, list[Line]] = {}  # by account, in order
        self.stirred: set[str] = set()  # accounts whose ready lines have changed, until the order has caught up
        # By the reason of their last try, whether or not they have been woken since.
        self.blocked: dict[Reason, dict[Line, None]] = {reason: {} for reason in Reason}
        self.room_needs: NeedIndex[str, Line] = NeedIndex()  # by resource
        self.quota_needs: NeedIndex[tuple[str, str], Line] = NeedIndex()  # by queue and resource
        self.with_rules: dict[Line, None] = {}  # those that lack room, and that other pods could help in other ways
        self.outdated: dict[Line, None] = {}  # still blocked, but perhaps for another cause
        self.postponed: dict[Line, None] = {}  # owed a search, once their pause is over
        self.untold: dict[Line, dict[Application, None]] = {}
        self.to_explain: dict[Line, None] = {}  # those of them that may be parked
        self.turns: dict[Line, None] = {}  # they would fit in room that is held for others
        self.contenders: dict[Line, None] = {}  # owed a search for victims
        self.hopeful: dict[Line, None] = {}  # to be screened for that, when there is time
        self.is_sweep_owed = False  # all blocked lines are to be made hopeful
        self.victims_ripen_at = float("inf")  # when time alone next makes a pod evictable
        self.is_release_review_owed = False  # whether waiting work may now have a use for a short gang's room
        self.next_screening = self.next_preemption = self.next_release_review = float("-inf")

    def add(self, application: Application) -> None:
        application.find_place_in_order()
        account, groups, promise = application.account, application.groups, application.promise
        asks = frozenset([(shape, len(group)) for shape, group in groups.items()])
        terms = (
            application.mends,
            application.draws,
            application.gang is None,
            application.topology,
            application.preempts,
            application.ends_chain,
            application.deadline,
            promise,
        )
        if (line := self.lines.get(key := (account, asks, terms))) is None:
            line = self.lines[key] = Line(key, account, tuple(groups), total_of(groups), promise)
        application.line = line
        for waiter in (*application.members, *application.followers):
            waiter.application = application
        if not line.applications or application.rank < line.rank:
            self._step_aside(line)
            line.rank = application.rank
        insort(line.applications, application, key=by_rank)
        self.untold.setdefault(line, {})[application] = None
        self.wake(line)

    def withdraw(self, application: Application | None) -> None:
        if application is None:
            return
        for waiter in (*application.members, *application.followers):
            waiter.application = None
        line = application.line
        was_ready = line.ready
        self._step_aside(line)
        del line.applications[0 if application is line.head else line.position(application.rank)]
        self.untold.get(line, {}).pop(application, None)
        if not line.applications:
            del self.lines[line.key]
            self.untold.pop(line, None)
            for index in (self.to_explain, self.postponed):
                index.pop(line, None)
            if line.wait:
                self._unfile(line, line.wait)
                for index in (self.outdated, self.turns, self.contenders, self.hopeful):
                    index.pop(line, None)
        else:
            line.rank = line.head.rank
            if was_ready:
                self.wake(line)

    def withdraw_all(self, waiters: Iterable[Waiter]) -> None:
        for waiter in waiters:
            self.withdraw(waiter.application)

    def wake(self, line: Line) -> None:
        if not line.ready:
            line.ready = True
            self.stirred.add(line.account)
            insort(self.ready.setdefault(line.account, []), line, key=by_rank)

    def park(self, line: Line, wait: Wait) -> None:
        wait = wait.keeping_cause_of(line.wait)
        self._step_aside(line)
        self.outdated.pop(line, None)
        if line.wait:
            self._unfile(line, line.wait)
        if not wait.has_cause_of(line.wait):
            line.cutoff = line.overflow = None
            self.retell(line, line.applications)
        line.wait = wait
        if line in self.untold:
            self.to_explain[line] = None
        self.blocked[wait.reason][line] = None
        if wait.queue:
            self.quota_needs.file(line, (wait.queue, wait.resource), dict(line.asked)[wait.resource])
        elif wait.reason is not Reason.SCHEDULER_ERROR and not wait.is_lasting:
            self.room_needs.file(
                line, wait.resource, min(dict(each.requests).get(wait.resource, 0) for each in line.shapes)
            )
            if any(each.matched_by or not each.is_independent for each in line.shapes):
                self.with_rules[line] = None

    def _unfile(self, line: Line, wait: Wait) -> None:
        del self.blocked[wait.reason][line]
        self.with_rules.pop(line, None)
        self.room_needs.discard(line)
        self.quota_needs.discard(line)

    def short_of_room_or_quota(self) -> list[Line]:
        """Those that could start if other pods ended."""
        lines = (*self.blocked[Reason.UNSCHEDULABLE], *self.blocked[Reason.QUEUE_LIMIT])
        return [line for line in lines if line.wait and not line.wait.is_lasting]

    def retell(self, line: Line, applications: Sequence[Application]) -> None:
        if applications:
            self.untold.setdefault(line, {}).update(dict.fromkeys(applications))
            self.to_explain[line] = None

    def set_hindrance(self, line: Line, hindrance: Hindrance | None) -> None:
        if line.hindrance != hindrance:
            line.hindrance = hindrance
            self.retell(line, line.applications)

    def _step_aside(self, line: Line) -> None:
        if line.ready:
            line.ready = False
            self.stirred.add(line.account)
            ready = self.ready[line.account]
            del ready[bisect_left(ready, line.rank, key=by_rank)]
            if not ready:
                del self.ready[line.account]

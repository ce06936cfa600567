"""Notices when a run of a gang first has its minimum bound, even if that took several tries."""

from collections import Counter
from weakref import WeakKeyDictionary

from scheduler.engine.counting import count
from scheduler.engine.plan import Start
from scheduler.engine.state import State
from scheduler.engine.work.gangs import Gang
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod


class GangStarts:
    def __init__(self, state: State) -> None:
        self._state = state
        self._unanswered: set[str] = set()
        self._unanswered_by_gang: Counter[GangKey] = Counter()
        self._first_members: WeakKeyDictionary[Gang, Pod] = WeakKeyDictionary()

    def note_decision(self, start: Start) -> None:
        membership = start.pods[0].membership
        if not ((start.gang or start.mends) and membership):
            return
        gang, first = self._state.gangs[membership.gang], min(start.pods, key=lambda pod: pod.arrived)
        self._unanswered.update(pod.uid for pod in start.pods)
        count(self._unanswered_by_gang, gang.key, len(start.pods))
        if start.gang:  # otherwise it mends a gang, whose start is owed only if it never completed
            self._first_members[gang] = first

    def note_answer(self, pod: Pod, *, is_bound: bool) -> Pod | None:
        """Returns the gang's first member, if this answer completes its minimum."""
        if pod.uid not in self._unanswered or not pod.membership:
            return None
        key = pod.membership.gang
        self._unanswered.remove(pod.uid)
        count(self._unanswered_by_gang, key, -1)
        gang = self._state.gangs.get(key)
        if is_bound and gang and key not in self._unanswered_by_gang and not gang.lacking().members:
            return self._first_members.pop(gang, None)
        return None

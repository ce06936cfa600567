"""The gangs that share each gang label, and the one that each workload's waiting pods belong in."""

from collections import Counter

from msgspec.structs import replace

from scheduler.engine.counting import count_under
from scheduler.model.gangs import GangKey, Membership
from scheduler.model.pods import Pod
from scheduler.model.runs import ARRIVAL_SECONDS


class GangLabels:
    def __init__(self) -> None:
        self.gangs: dict[GangKey, Counter[GangKey]] = {}  # counted by their pods
        self.runs: dict[GangKey, dict[str, str]] = {}  # as `assign_runs` last had them
        self.changed: dict[GangKey, None] = {}
        self.paused: dict[GangKey, float] = {}  # labels with very many parts, and when each may be read again
        self.due: dict[GangKey, float] = {}  # when each must be read again, since a run may have stopped growing
        self.job_delay = ARRIVAL_SECONDS

    def count(self, membership: Membership, times: int) -> None:
        if membership.workload:
            count_under(self.gangs, label := membership.gang.label, membership.gang, times)
            if label in self.gangs:
                self.changed[label] = None
            else:
                self.changed.pop(label, None)
                self.runs.pop(label, None)
                self.paused.pop(label, None)
                self.due.pop(label, None)

    def note_change(self, gang: GangKey) -> None:
        if gang.label in self.gangs:
            self.changed[gang.label] = None

    def in_its_run(self, pod: Pod) -> Pod:
        """Put a waiting pod in the gang that its workload was given. A new one keeps to itself during a pause."""
        if not (member := pod.membership) or not member.workload:
            return pod
        label = member.gang.label
        run = self.runs.get(label, {}).get(member.workload, member.workload if label in self.paused else "")
        return pod if run == member.gang.controller else replace(pod, membership=member.in_run(run))

"""Tell apart the runs of a job that share a gang label. The engine and the commands both do it here.

A *workload* is what a user wrote to get a pod, such as `Job/train`. It joins the first gang of its label that it does
not repeat, or else begins another. Such a gang is named after a workload of its own, so its key lasts while the others
come and go.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from scheduler.model.gangs import Membership
from scheduler.model.pods import WAITING, Phase

Census = Iterable[tuple[tuple[Phase, Membership], int]]
# A CronJob ends a name in the minute since 1970, and generateName in five characters that cannot spell a word.
_GENERATED = re.compile(r"(Job/.+)-(?:[0-9]{8}|[bcdfghjklmnpqrstvwxz2456789]{5})")


@dataclass(slots=True)
class Workload:
    name: str
    size: int = 0  # in pods
    minimum: int = 0
    roles: dict[str, int] = field(default_factory=dict)  # with the minimum of each
    waiting: set[str] = field(default_factory=set)  # the UIDs of its controllers that have waiting pods
    is_running: bool = False
    bound_in: str | None = None  # the gang of its bound pods

    @property
    def is_job(self) -> bool:
        return self.name.startswith("Job/")

    @property
    def is_compound(self) -> bool:
        """Whether it is a JobSet or an operator's job, such as a PyTorchJob, which brings all that it needs."""
        return not self.is_job and self.name.partition("/")[0].endswith(("Job", "JobSet"))

    @property
    def is_whole(self) -> bool:
        """Whether it could be a gang by itself."""
        return self.is_compound or (self.is_job and 1 < self.minimum <= self.size)

    @property
    def series(self) -> str:
        """What it has in common with the other runs of its template, if its name shows that there may be any."""
        if self.is_compound:
            return self.name.partition("/")[0]
        return found[1] if self.minimum > 1 and (found := _GENERATED.fullmatch(self.name)) else ""


@dataclass(slots=True)
class _Run:
    name: str | None = None  # known once it has bound pods
    workloads: list[Workload] = field(default_factory=list)
    size: int = 0
    minimum: int = 0
    roles: Counter[str] = field(default_factory=Counter)
    is_whole: bool = False
    series: set[str] = field(default_factory=set)
    filled_roles: set[str] = field(default_factory=set)

    def add(self, workload: Workload) -> None:
        self.workloads.append(workload)
        self.size += workload.size
        self.minimum = max(self.minimum, workload.minimum)
        self.roles |= Counter(workload.roles)
        # The workload that a gang is named after may have few pods left, but no other is wanted in their place.
        self.is_whole |= workload.is_whole or (workload.is_running and workload.name == self.name)
        self.series |= {workload.series} - {""}
        if workload.is_whole or workload.bound_in is not None:
            self.filled_roles.update(workload.roles)

    def is_repeated_by(self, workload: Workload) -> bool:
        if not (self.is_whole or 0 < max(self.minimum, self.roles.total()) <= self.size):
            return False
        return workload.series in self.series or (
            workload.is_whole and not self.filled_roles.isdisjoint(workload.roles)
        )

    def choose_name(self) -> str:
        names = [each.name for each in self.workloads if each.is_whole]
        names += [each.name for each in self.workloads if each.series]
        return self.name if self.name is not None else next(iter(names), "")


def read_workloads(census: Census) -> list[Workload]:
    """Sum up the pods of one label by workload. Those that have only ended pods and no running mate are left out."""
    entries, found = list(census), dict[str, Workload]()
    for (phase, member), pods in entries:
        workload = found.get(member.workload) or found.setdefault(member.workload, Workload(member.workload))
        workload.size += pods * (phase is not Phase.FAILED)
        workload.minimum = max(workload.minimum, member.minimum, member.role_minimum)
        workload.roles[member.role] = max(workload.roles.get(member.role, 0), member.role_minimum)
        if phase in WAITING:
            workload.waiting.add(member.controller)
    runs = {(member.gang, member.run) for (phase, member), _ in entries if phase is Phase.RUNNING}
    for (phase, member), _ in entries:
        workload = found[member.workload]
        if phase is Phase.RUNNING:
            workload.is_running, workload.bound_in = True, member.gang.controller
        elif phase not in WAITING and not workload.is_running:
            is_retried = bool(member.controller) and member.controller in workload.waiting
            if is_retried or (not workload.waiting and (member.gang, member.run) in runs):
                workload.bound_in = member.gang.controller
    if any(member.is_in_group for (_, member), _ in entries):  # a PodGroup says who belongs together
        for workload in found.values():
            workload.bound_in = ""
    return [each for each in found.values() if each.waiting or each.bound_in is not None]


def assign_runs(workloads: list[Workload], created: Mapping[str, float]) -> dict[str, str]:
    """Give each workload the `controller` of its gang's key. `created` is when the oldest waiting pod of each was."""
    begun = {name: _Run(name) for name in sorted({each.bound_in for each in workloads if each.bound_in is not None})}
    newcomers = []
    for workload in workloads:
        if run := begun.get(workload.name if workload.bound_in is None else workload.bound_in):
            run.add(workload)
        else:
            newcomers.append(workload)
    runs = list(begun.values())
    passed: Counter[tuple[object, ...]] = Counter()  # by alike workloads, so that a long backlog takes linear time
    for workload in _in_turn(newcomers, created):
        kind = (True, *sorted(workload.roles)) if workload.is_whole else (False, workload.series)
        while passed[kind] < len(runs) and runs[passed[kind]].is_repeated_by(workload):
            passed[kind] += 1
        if passed[kind] == len(runs):
            runs.append(_Run())
        runs[passed[kind]].add(workload)
    return {each.name: name for run in runs for name in [run.choose_name()] for each in run.workloads}


def _in_turn(workloads: list[Workload], created: Mapping[str, float]) -> list[Workload]:
    """Oldest first, but the first of every series before any second, so that each head finds its workers."""
    turns: defaultdict[int, list[Workload]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for workload in sorted(workloads, key=lambda each: (created.get(each.name, 0), each.name)):
        turns[seen[series := workload.series]].append(workload)
        seen[series] += bool(series)
    return [workload for turn in turns.values() for workload in turn]

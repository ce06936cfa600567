"""Tell apart the runs of a job that share a gang label. The engine and the commands both do it here.

A *workload* is what a user wrote to get a pod, such as `Job/train`. It joins the first gang of its label that it does
not repeat, or else begins another, which is kept only if it comes to reach its minimum. Such a gang is named after a
workload of its own, so its key lasts while the others come and go.

Tenants choose the workloads and their roles, so the time taken must stay linear in both.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.model.gangs import Membership
from scheduler.model.pods import WAITING, Phase

Census = Iterable[tuple[tuple[Phase, Membership], int]]
Part = tuple[str, str]  # a series, or none, and a role
_SCHEDULED = re.compile(r"(Job/.+)-[0-9]{8}")  # a CronJob ends a name in the minute since 1970
ARRIVAL_SECONDS = 5.0  # how long after a pod its Job, or the next pod of its run, is expected
SURPLUS_FACTOR = 12  # times as long before it joins a gang that can do without it, since a bind is final


@dataclass(slots=True)
class Workload:
    name: str
    size: int = 0  # in pods
    minimum: int = 0
    roles: dict[str, int] = field(default_factory=dict)  # with the minimum of each
    waiting: set[str] = field(default_factory=set)  # the UIDs of its controllers that have waiting pods
    is_running: bool = False
    bound_in: str | None = None  # the gang of its bound pods
    created: float = 0  # its oldest waiting pod
    quiet: float = math.inf  # seconds since its newest waiting pod came

    @property
    def is_job(self) -> bool:
        return self.name.startswith("Job/")

    @property
    def is_compound(self) -> bool:
        """Whether it is a JobSet or an operator's job, such as a PyTorchJob, whose full size is not known."""
        return not self.is_job and self.name.partition("/")[0].endswith(("Job", "JobSet"))

    @property
    def is_whole(self) -> bool:
        """Whether it is taken to be a gang by itself."""
        return self.is_compound or (self.is_job and 1 < self.minimum <= self.size)

    @property
    def series(self) -> str:
        """What it has in common with the other runs of its template, if its name shows that there may be any."""
        if self.is_compound:
            return self.name.partition("/")[0]
        return found[1] if self.minimum > 1 and (found := _SCHEDULED.fullmatch(self.name)) else ""


@dataclass(slots=True)
class _Run:
    name: str | None = None  # known once it has bound pods
    workloads: list[Workload] = field(default_factory=list)
    size: int = 0
    minimum: int = 0
    roles: dict[str, int] = field(default_factory=dict)
    role_total: int = 0
    is_whole: bool = False
    parts: set[Part] = field(default_factory=set)

    def add(self, *workloads: Workload) -> None:
        for workload in workloads:
            self.workloads.append(workload)
            self.size += workload.size
            for role, least in workload.roles.items():
                if (more := least - self.roles.get(role, 0)) > 0:
                    self.roles[role], self.role_total = least, self.role_total + more
            self.minimum = max(self.minimum, workload.minimum, self.role_total)
            # The workload that a gang is named after may have few pods left, but no other is wanted in their place.
            self.is_whole |= workload.is_running and workload.name == self.name
            self.parts.update(_parts(workload, workload.is_whole or workload.bound_in is not None))

    @property
    def has_minimum(self) -> bool:
        return 0 < self.minimum <= self.size

    @property
    def quiet(self) -> float:
        return min((each.quiet for each in self.workloads if each.series), default=math.inf)

    def has(self, part: Part) -> bool:
        return part in self.parts and (bool(part[0]) or self.is_whole or self.has_minimum)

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


def assign_runs(workloads: list[Workload], delay: float = ARRIVAL_SECONDS) -> dict[str, str]:
    """Give each workload the `controller` of its gang's key."""
    begun = {name: _Run(name) for name in sorted({each.bound_in for each in workloads if each.bound_in is not None})}
    newcomers = []
    for workload in workloads:
        if run := begun.get(workload.name if workload.bound_in is None else workload.bound_in):
            run.add(workload)
        else:
            newcomers.append(workload)
    runs = sorted(begun.values(), key=lambda run: run.has_minimum)  # one that needs members first
    passed: Counter[Part] = Counter()  # the runs that are known to have each, and are not searched again
    for workload in sorted(newcomers, key=lambda each: (each.created, each.name)):
        parts = _parts(workload, workload.is_whole)
        for part in parts:
            while passed[part] < len(runs) and runs[passed[part]].has(part):
                passed[part] += 1
        place = max((passed[part] for part in parts), default=0)
        if place == len(runs) or any(map(runs[place].has, parts)):
            place = len(runs)
            runs.append(_Run())
        runs[place].add(workload)
    runs = _merge_leftovers(runs, delay)
    return {each.name: name for run in runs for name in [run.choose_name()] for each in run.workloads}


def _parts(workload: Workload, fills_roles: bool) -> list[Part]:
    """What no gang needs twice."""
    series = [""] * fills_roles + list(filter(None, [workload.series]))
    return [(each, role) for each in series for role in workload.roles]


def _merge_leftovers(runs: list[_Run], delay: float) -> list[_Run]:
    """A new run that stopped growing below its minimum joins another such, a short one, or else one that has enough."""
    kept, short = [], deque[_Run]()
    for run in runs:
        if run.has_minimum or (run.name is None and run.quiet < delay):
            kept.append(run)
        elif run.name is not None or not short:
            short.append(run)
        else:
            short[0].add(*run.workloads)
            if short[0].has_minimum:
                kept.append(short.popleft())
    host = next((run for run in kept if run.has_minimum), None)
    for run in short:
        if host and run.name is None and run.quiet >= delay * SURPLUS_FACTOR and host.size + run.size >= run.minimum:
            host.add(*run.workloads)
        else:
            kept.append(run)
    return kept

"""A gang's members, and what they add up to."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from scheduler.engine.counting import count
from scheduler.engine.work.applications import Application, Groups, Waiter
from scheduler.engine.work.jobs import Jobs
from scheduler.engine.work.pod_groups import merge_declarations
from scheduler.engine.work.shapes import Shape
from scheduler.model.gangs import DEPLOYMENT, GangKey, Home, Membership, Topology
from scheduler.model.groups import Group
from scheduler.model.pods import WAITING, Age, Phase, Pod

M = TypeVar("M", Waiter, Pod)


class Need(NamedTuple):
    """A number of members, of which some must have certain roles."""

    members: int
    roles: dict[str, int]


@dataclass(slots=True, weakref_slot=True, eq=False)
class Gang:
    key: GangKey
    # Counted by what they declare, so that a Job's 100,000 finished pods are one entry.
    census: Counter[tuple[Phase, Membership]] = field(default_factory=Counter)
    running: Counter[str] = field(default_factory=Counter)  # UIDs
    waiting: dict[str, Waiter] = field(default_factory=dict)
    touched: dict[str, Waiter] = field(default_factory=dict)  # waiting members that changed since the last cycle
    group: Group | None = None  # where its members speak another scheduler's dialect
    finished: dict[str, int] = field(default_factory=dict)  # by Job: the members that it will never create again
    revision: str = ""  # if set, only this controller's waiting members count
    topology: Topology | None = None
    home: Home | None = None  # as its waiting members were filed
    stand_in_counts: Counter[tuple[Shape, str]] = field(default_factory=Counter)  # by role
    stand_ins: Groups = field(default_factory=dict)  # for the members that its group declares, and that are yet to come
    core: Application | None = None  # its minimum, as last filed
    preparing: list[Waiter] = field(default_factory=list)  # members of its minimum that had claims to bind
    unconfirmed: int = 0  # running members that are only assumed
    unconfirmed_run: str = ""  # a run that was placed here, and has yet to be seen with its minimum bound
    short_since: float | None = None  # since when it has been in need of mending
    has_lost_member: bool = False  # since it last had its minimum
    finishing_run: str | None = None  # a run in which a member has succeeded
    next_regroup: float = float("-inf")
    complete: bool = False  # whether it had its minimum at the last cycle
    _current_entries: list[tuple[Phase, Membership]] | None = None  # until the census or the revision changes

    def count(self, phase: Phase, membership: Membership, times: int) -> None:
        self._current_entries = None
        count(self.census, (phase, membership), times)
        if phase is Phase.SUCCEEDED and (self.finishing_run is None or self.finishing_run != self.run):
            self.finishing_run = membership.run

    def read_group(self, objects: Mapping[str, Group]) -> None:
        """Takes the PodGroups of its name, by API group."""
        members = [each for _, each in self._current()] if any(each.is_in_group for _, each in self.census) else []
        self.group = (
            merge_declarations(self.key.name, members, objects) if any(each.is_in_group for each in members) else None
        )

    def read_jobs(self, jobs: Jobs) -> None:
        found = (jobs.get(each.controller, self.key.namespace) for _, each in self.census if each.controller)
        self.finished = {job.uid: job.finished for job in found if job and job.finished}

    def read_revision(self) -> None:
        """A Deployment that is not running starts as its newest ReplicaSet has it, and not as a mixture."""
        self.revision, self._current_entries = "", None
        if self.is_rolling and not self.running and self.waiting:
            newest = max(self.waiting.values(), key=lambda waiter: waiter.age).pod.membership
            self.revision = newest.controller if newest else ""

    @property
    def is_rolling(self) -> bool:
        """Whether it is a Deployment in the middle of an update."""
        live = (*WAITING, Phase.RUNNING)
        return (
            self.key.controller == DEPLOYMENT
            and len({each.controller for phase, each in self.census if phase in live}) > 1
        )

    def is_of_revision(self, waiter: Waiter) -> bool:
        return waiter.pod.membership is not None and self.revision in ("", waiter.pod.membership.controller)

    def read_topology(self) -> None:
        """One member is enough to declare either part, and a waiting member's word comes first."""
        has_any = any(each.topology for _, each in self.census)
        said = [each.topology for _, each in self._current() if each.topology] if has_any else []
        required = next((each.required for each in said if each.required), "")
        preferred = next((each.preferred for each in said if each.preferred), ())
        self.topology = Topology(required, preferred) if said else None

    @property
    def is_running(self) -> bool:
        return any(phase is Phase.RUNNING for phase, _ in self._current())

    @property
    def is_short(self) -> bool:
        return self.is_running and self.lacking().members > 0

    @property
    def is_wounded(self) -> bool:
        """Whether members are missing because they were lost. Ones that succeeded and were deleted look the same."""
        has_lost = self.has_lost_member or any(phase is Phase.FAILED for phase, _ in self._current())
        return has_lost and self.run != self.finishing_run

    @property
    def run(self) -> str:
        """The run that waiting members would join, if there is one."""
        return max((each.run for _, each in self._current()), default="")

    def minimum(self) -> Need:
        if self.group:
            return self._group_minimum(self.group)
        roles: dict[str, int] = {}
        members = 0
        for _, membership in self._current():
            members = max(members, membership.minimum)
            if membership.role_minimum > roles.get(membership.role, 0):
                roles[membership.role] = membership.role_minimum
        return Need(max(members, sum(roles.values())), roles)

    def lacking(self) -> Need:
        """What must still start for the gang to have its minimum."""
        return self._beyond(self.minimum(), (Phase.RUNNING, Phase.SUCCEEDED))

    def essential(self, *also: Phase) -> Need:
        """What it needs besides its Succeeded members and these. Task groups count in full, pods or no pods."""
        members, roles = self.minimum()
        roles = Counter(roles) | Counter({each.role: each.count for each in (self.group or Group()).expected})
        return self._beyond(Need(members, roles), (Phase.SUCCEEDED, *also))

    def _group_minimum(self, group: Group) -> Need:
        """A run keeps the minimum that it started with if the group's is raised, as KubeRay does to scale, or lost."""
        current = self._current()
        at_start = max((each.run_minimum for _, each in current), default=0)
        if group.fault:
            return Need(at_start or sum(self.census[each] for each in current if each[0] not in WAITING), {})
        members, roles = min(group.minimum, at_start or group.minimum), Counter(dict(group.role_minimums))
        roles = Counter(roles if sum(roles.values()) <= members else {})
        if group.expected:  # a task group is needed as far as its pods exist: a driver creates them as it sees fit
            existing = self._count_roles((*WAITING, Phase.RUNNING, Phase.SUCCEEDED))
            roles |= existing & Counter({each.role: each.count for each in group.expected})
        return Need(max(members, roles.total()), roles)

    def _count_roles(self, phases: tuple[Phase, ...]) -> Counter[str]:
        """Count members by role. Those that a Job is done with count as Succeeded, even if their pods have gone."""
        roles: Counter[str] = Counter()
        for phase, membership in self._current():
            if phase in phases:
                roles[membership.role] += self.census[phase, membership]
        for job, finished in self.finished.items() if Phase.SUCCEEDED in phases else ():
            if entries := [each for each in self._current() if each[1].controller == job]:
                present = sum(self.census[each] for each in entries if each[0] is Phase.SUCCEEDED)
                roles[entries[0][1].role] += max(0, finished - present)
        return roles

    def _beyond(self, minimum: Need, counted: tuple[Phase, ...]) -> Need:
        started = self._count_roles(counted)
        roles = {role: least - started[role] for role, least in minimum.roles.items() if least > started[role]}
        return Need(max(minimum.members - started.total(), sum(roles.values())), roles)

    def _current(self) -> list[tuple[Phase, Membership]]:
        if self._current_entries is None:
            self._current_entries = self._find_current()
        return self._current_entries

    def _find_current(self) -> list[tuple[Phase, Membership]]:
        """Leave out earlier runs under the same name, or a rerun would start piecemeal."""
        waiting = [
            (phase, each) for phase, each in self.census if phase in WAITING and self.revision in ("", each.controller)
        ]
        # The pods of a controller that was deleted and created again are about to be deleted too.
        owners = {each.controller_name: each.controller for _, each in waiting}
        bound = [
            (phase, each)
            for phase, each in self.census
            if phase not in WAITING and owners.get(each.controller_name, each.controller) == each.controller
        ]
        live = {each.controller for phase, each in waiting + bound if phase in (*WAITING, Phase.RUNNING)} - {""}
        runs = {each.run for phase, each in bound if phase is Phase.RUNNING or each.controller in live}
        return waiting + [(phase, each) for phase, each in bound if each.run in runs]


def run_id(uids: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(uids)).encode()).hexdigest()[:16]


def choose_members(candidates: Iterable[M], need: Need) -> tuple[list[M], list[M]]:
    """Split into the earliest-created members that go towards a need, and the elastic rest."""
    roles = dict(need.roles)
    of_any_role = need.members - sum(roles.values())
    chosen, elastic = [], []
    for member in sorted(candidates, key=_seniority):
        if roles and roles.get(member.role):
            roles[member.role] -= 1
            chosen.append(member)
        elif of_any_role:
            of_any_role -= 1
            chosen.append(member)
        else:
            elastic.append(member)
    return chosen, elastic


def _seniority(member: Waiter | Pod) -> tuple[bool, Age]:
    return isinstance(member, Pod) and member.membership is not None and member.membership.is_elastic, member.age

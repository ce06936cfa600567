"""A gang's members, and what they add up to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.engine.backlog import Waiter
from scheduler.model.gangs import GangKey, Membership
from scheduler.model.pods import Phase


class Need(NamedTuple):
    """A number of members, of which some must have certain roles."""

    members: int
    roles: dict[str, int]


@dataclass(slots=True, eq=False)
class Gang:
    key: GangKey
    # Counted by what they declare, so that a Job's 100,000 finished pods are one entry.
    census: Counter[tuple[Phase, Membership]] = field(default_factory=Counter)
    waiting: dict[str, Waiter] = field(default_factory=dict)
    touched: dict[str, Waiter] = field(default_factory=dict)  # waiting members that changed since the last cycle
    complete: bool = False  # whether it had its minimum at the last cycle

    def count(self, phase: Phase, membership: Membership, times: int) -> None:
        self.census[phase, membership] += times
        if not self.census[phase, membership]:
            del self.census[phase, membership]

    @property
    def is_running(self) -> bool:
        return any(phase is Phase.RUNNING for phase, _ in self.census)

    @property
    def is_short(self) -> bool:
        return self.is_running and self.lacking().members > 0

    def minimum(self) -> Need:
        roles: dict[str, int] = {}
        members = 0
        for _, membership in self._current():
            members = max(members, membership.minimum)
            if membership.role_minimum > roles.get(membership.role, 0):
                roles[membership.role] = membership.role_minimum
        return Need(max(members, sum(roles.values())), roles)

    def lacking(self) -> Need:
        """What must still start for the gang to have its minimum."""
        started: Counter[str] = Counter()
        for phase, membership in self._current():
            if phase in (Phase.RUNNING, Phase.SUCCEEDED):
                started[membership.role] += self.census[phase, membership]
        minimum = self.minimum()
        roles = Counter(minimum.roles) - started
        return Need(max(minimum.members - started.total(), roles.total()), roles)

    def _current(self) -> list[tuple[Phase, Membership]]:
        """Leave out the finished pods of an earlier run under the same name, or a rerun would start piecemeal."""
        if self.is_running:
            return list(self.census)
        controllers = {each.controller for phase, each in self.census if phase is not Phase.SUCCEEDED} - {""}
        return [
            (phase, each)
            for phase, each in self.census
            if phase is not Phase.SUCCEEDED or each.controller in controllers
        ]


def role_of(waiter: Waiter) -> str:
    return waiter.pod.membership.role if waiter.pod.membership else ""


def choose_members(candidates: Iterable[Waiter], need: Need) -> tuple[list[Waiter], list[Waiter]]:
    """Split into the earliest-created members that go towards a need, and the elastic rest."""
    roles = dict(need.roles)
    of_any_role = need.members - sum(roles.values())
    chosen, elastic = [], []
    for waiter in sorted(candidates, key=lambda waiter: waiter.age):
        if roles.get(role := role_of(waiter)):
            roles[role] -= 1
            chosen.append(waiter)
        elif of_any_role:
            of_any_role -= 1
            chosen.append(waiter)
        else:
            elastic.append(waiter)
    return chosen, elastic

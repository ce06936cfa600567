"""Waiting work, arranged so that a cycle's cost follows what changed and not how much waits.

An *application* is what starts at once: a gang's minimum, or one pod. Applications of one account that ask for
exactly the same stand in one *line*. When the head of a line is blocked, so is the rest, and the line is parked
until something happens that could help it.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from scheduler.engine.holds import Hold
from scheduler.engine.needs import Needs
from scheduler.engine.neighbours import Neighbours
from scheduler.model.gangs import GangKey, Home, Topology
from scheduler.model.pods import Age, Phase, Pod
from scheduler.model.resources import Amounts, Totals, add
from scheduler.model.rules import NO_POD_RULES, NodeRules, PodQuery, PodRules
from scheduler.model.storage import Choice
from scheduler.model.waits import Reason, Wait

PREEMPTOR, MENDER, ORDINARY = range(3)
MOST_WASTED_ROUNDS = 3  # then a pod preempts no more. Whatever the cause, that ends a loop
Rank = tuple[int, int, Age]
by_rank = attrgetter("rank")


class Shape(Struct, frozen=True, cache_hash=True):
    """All that placement needs to know of a pod. Pods of one shape are interchangeable."""

    profile: str
    requests: Amounts
    node_rules: NodeRules
    pod_rules: PodRules
    matched_by: frozenset[PodQuery]  # stands for its labels and namespace, as far as any rule can see them
    home: Home | None = None  # set where it joins a gang that has a topology
    gathers: bool = False  # pieces of room for pods of unknown size, which are best kept together

    @classmethod
    def of(cls, pod: Pod, neighbours: Neighbours, home: Home | None = None) -> "Shape":
        return cls(pod.profile, pod.requests, pod.node_rules, pod.pod_rules, neighbours.matched_by(pod), home)

    @property
    def is_independent(self) -> bool:
        """Whether such pods affect each other's placement only by taking room."""
        return self.pod_rules == NO_POD_RULES


@dataclass(slots=True, eq=False)
class Waiter:
    """A pending pod, and what the engine has worked out about it."""

    pod: Pod
    account: str = ""
    priority: int = 0  # these two are its PodGroup's, if that has a class
    preempts: bool = True
    obstacle: Wait | None = None  # what keeps this very pod from being tried
    application: "Application | None" = None
    wait: Wait | None = None  # the reason that it was last given
    refusal: Wait | None = None  # the API's answer to its last bind, while it backs off
    refusals: int = 0
    choices: tuple[Choice, ...] = ()  # while assumed: where its unbound claims are to go
    promise: "Promise | None" = None
    has_preempted: bool = False
    wasted_rounds: int = 0  # of evictions, after which it did not start

    @property
    def can_be_tried(self) -> bool:
        return self.pod.phase is Phase.PENDING and not self.obstacle

    @property
    def is_stand_in(self) -> bool:
        """It takes room for a member that does not exist yet."""
        return not self.pod.name

    @property
    def nomination(self) -> str:
        """The node that its status should name."""
        return self.promise.holds[self].pod.node if self.promise and self.promise.is_firm else ""

    @property
    def age(self) -> Age:
        return self.pod.age

    @property
    def role(self) -> str:
        return self.pod.role


Groups = dict[Shape, list[Waiter]]
Seats = dict[Waiter, str]  # a node for each member, in the order of placement


@dataclass(slots=True, eq=False)
class Promise:
    """Room that is kept for one application while the pods in its way end."""

    members: list[Waiter]  # stand-ins last
    is_firm: bool  # a preemptor's. The other kind is the reservation's, and can be borrowed from
    wait: Wait
    holds: dict[Waiter, Hold] = field(default_factory=dict)
    awaited: set[str] = field(default_factory=set)  # UIDs
    has_victims: bool = False
    is_in_doubt: bool = False  # whether the room would still do
    next_check: float = 0

    @property
    def application(self) -> "Application | None":
        """None once a member has gone, or the members are no longer filed together."""
        application = self.members[0].application
        return application if application and application.promise is self else None

    @property
    def seats(self) -> Seats:
        return {member: hold.pod.node for member, hold in self.holds.items()}


class Application:
    __slots__ = (
        "account",
        "draws",
        "everyone",
        "followers",
        "gang",
        "groups",
        "line",
        "members",
        "mends",
        "priority",
        "promise",
        "rank",
        "topology",
    )
    line: "Line"
    promise: Promise | None
    rank: Rank

    def __init__(
        self,
        groups: Groups,
        *,
        gang: GangKey | None = None,
        topology: Topology | None = None,
        followers: Sequence[Waiter] = (),
        mends: GangKey | None = None,
        draws: tuple[GangKey, str] | None = None,
    ) -> None:
        self.groups = groups
        self.everyone = [member for group in groups.values() for member in group]
        self.members = [member for member in self.everyone if not member.is_stand_in] if gang else self.everyone
        self.gang = gang  # set where the members are a gang's minimum
        self.topology = topology
        self.followers = followers  # elastic members, which wait for the minimum and share its reason
        self.mends = mends  # set where the one member is lacked by a short gang
        self.draws = draws  # set where room is held for it: by this gang, for this role
        self.account = self.members[0].account
        self.priority = max([member.priority for member in self.members])

    def find_place_in_order(self) -> None:
        """A promise holds only for exactly the members that it was made to."""
        promise = self.members[0].promise
        self.promise = promise if promise and set(promise.members) == set(self.everyone) else None
        tier = PREEMPTOR if self.promise and self.promise.is_firm else MENDER if self.is_owed_room else ORDINARY
        self.rank = (tier, -self.priority, min([member.pod.age for member in self.members]))

    @property
    def is_owed_room(self) -> bool:
        """Whether it belongs to a gang that has started, and that needs it."""
        return bool(self.mends or self.draws)

    @property
    def identity(self) -> str:
        """The same after a restart, and for a gang also after its members have been replaced."""
        gang = self.gang
        return f"{gang.namespace}/{gang.name}/{gang.controller}" if gang else f"pod {self.members[0].pod.uid}"

    @property
    def preempts(self) -> bool:
        return all(member.preempts and member.wasted_rounds < MOST_WASTED_ROUNDS for member in self.members)

    @property
    def deadline(self) -> float:
        return max([member.pod.deadline for member in self.members])

    @property
    def profile(self) -> str:
        return self.members[0].pod.profile


class Hindrance(NamedTuple):
    """What keeps a line from preempting."""

    cause: str
    remedy: str

    def added_to(self, wait: Wait) -> Wait:
        return replace(wait, cause=f"{wait.cause}, and {self.cause}", remedy=self.remedy, others=())


@dataclass(slots=True, eq=False)
class Line:
    key: Hashable
    account: str
    shapes: tuple[Shape, ...]
    asked: Amounts  # by each application
    promise: Promise | None  # then it has just one
    applications: list[Application] = field(default_factory=list)
    rank: Rank = field(init=False)  # its head's
    ready: bool = False
    next_search: float = float("-inf")
    next_preemption: float = float("-inf")
    next_reservation: float = float("-inf")
    wait: Wait | None = None
    hindrance: Hindrance | None = None
    # From this rank on, a queue limit would stop the applications even if the nodes had room.
    cutoff: Rank | None = None
    overflow: Wait | None = None

    @property
    def is_preempting(self) -> bool:
        return self.promise is not None and self.promise.is_firm

    @property
    def head(self) -> Application:
        return self.applications[0]

    def position(self, rank: Rank | None) -> int:
        return len(self.applications) if rank is None else bisect_left(self.applications, rank, key=by_rank)


def total_of(groups: Groups) -> Amounts:
    totals: Totals = {}
    for shape, group in groups.items():
        add(totals, shape.requests, len(group))
    return tuple(totals.items())


class Backlog:
    """Dicts with None values are sets that keep their order, which makes cycles repeatable."""

    def __init__(self) -> None:
        self.lines: dict[Hashable, Line] = {}
        self.ready: dict[str, list[Line]] = {}  # by account, in order
        self.stirred: set[str] = set()  # accounts whose ready lines have changed, until the order has caught up
        # By the reason of their last try, whether or not they have been woken since.
        self.blocked: dict[Reason, dict[Line, None]] = {reason: {} for reason in Reason}
        self.room_needs: Needs[str, Line] = Needs()  # by resource
        self.quota_needs: Needs[tuple[str, str], Line] = Needs()  # by queue and resource
        self.with_rules: dict[Line, None] = {}  # those that lack room, and that other pods could help in other ways
        self.outdated: dict[Line, None] = {}  # still blocked, but perhaps for another cause
        self.postponed: dict[Line, None] = {}  # owed a search, once their pause is over
        self.untold: dict[Line, dict[Application, None]] = {}
        self.to_explain: dict[Line, None] = {}  # those of them that may be parked
        self.outside_guarantee: tuple[dict[Line, None], ...] = ({}, {})  # its ancestors', and its own queue's
        self.turns: dict[Line, None] = {}  # they would fit in room that is held for others
        self.contenders: dict[Line, None] = {}  # owed a search for victims
        self.hopeful: dict[Line, None] = {}  # to be screened for that, when there is time
        self.is_sweep_owed = False  # all blocked lines are to be made hopeful
        self.victims_ripen_at = float("inf")  # when time alone next makes a pod evictable
        self.next_screening = self.next_preemption = float("-inf")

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
            for index in (self.to_explain, self.postponed, *self.outside_guarantee):
                index.pop(line, None)
            if line.wait:
                self._unfile(line, line.wait)
                for index in (self.outdated, self.turns, self.contenders, self.hopeful):
                    index.pop(line, None)
        else:
            line.rank = line.head.rank
            if was_ready:
                self.wake(line)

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

    def _step_aside(self, line: Line) -> None:
        if line.ready:
            line.ready = False
            self.stirred.add(line.account)
            ready = self.ready[line.account]
            del ready[bisect_left(ready, line.rank, key=by_rank)]
            if not ready:
                del self.ready[line.account]

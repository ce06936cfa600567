"""Waiting work, arranged so that a cycle's cost follows what changed and not how much waits.

An *application* is what starts at once: a gang's minimum, or one pod. Applications of one account that ask for
exactly the same stand in one *line*. When the head of a line is blocked, so is the rest, and the line is parked
until something happens that could help it.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from scheduler.model.gangs import GangKey
from scheduler.model.pods import Phase, Pod
from scheduler.model.resources import Amounts, Totals, add
from scheduler.model.rules import NO_POD_RULES, NodeRules, PodQuery, PodRules
from scheduler.model.storage import Choice
from scheduler.model.waits import Reason, Wait

Age = tuple[float, float, str, str]
Rank = tuple[bool, int, Age]
by_rank = attrgetter("rank")


class Shape(Struct, frozen=True, cache_hash=True):
    """All that placement needs to know of a pod. Pods of one shape are interchangeable."""

    profile: str
    requests: Amounts
    node_rules: NodeRules
    pod_rules: PodRules
    matched_by: frozenset[PodQuery]  # stands for its labels and namespace, as far as any rule can see them

    @property
    def is_independent(self) -> bool:
        """Whether such pods affect each other's placement only by taking room."""
        return self.pod_rules == NO_POD_RULES


@dataclass(slots=True, eq=False)
class Waiter:
    """A pending pod, and what the engine has worked out about it."""

    pod: Pod
    account: str = ""
    obstacle: Wait | None = None  # what keeps this very pod from being tried
    application: "Application | None" = None
    wait: Wait | None = None  # the reason that it was last given
    refusal: Wait | None = None  # the API's answer to its last bind, while it backs off
    refusals: int = 0
    choices: tuple[Choice, ...] = ()  # while assumed: where its unbound claims are to go

    @property
    def can_be_tried(self) -> bool:
        return self.pod.phase is Phase.PENDING and not self.obstacle

    @property
    def age(self) -> Age:
        pod = self.pod
        return (pod.created, pod.arrived, pod.name, pod.uid)


Groups = dict[Shape, list[Waiter]]


class Application:
    __slots__ = ("account", "followers", "gang", "groups", "line", "members", "mends", "priority", "rank")
    line: "Line"

    def __init__(
        self,
        groups: Groups,
        *,
        gang: GangKey | None = None,
        followers: Sequence[Waiter] = (),
        mends: GangKey | None = None,
    ) -> None:
        self.groups = groups
        self.members = [member for group in groups.values() for member in group]
        self.gang = gang  # set where the members are a gang's minimum
        self.followers = followers  # elastic members, which wait for the minimum and share its reason
        self.mends = mends  # set where the one member is lacked by a short gang
        self.account = self.members[0].account
        self.priority = max([member.pod.priority for member in self.members])
        self.rank: Rank = (not mends, -self.priority, min([member.age for member in self.members]))

    @property
    def profile(self) -> str:
        return self.members[0].pod.profile


class Line:
    __slots__ = (
        "account",
        "applications",
        "asked",
        "cutoff",
        "key",
        "next_search",
        "overflow",
        "ready",
        "shapes",
        "wait",
    )

    def __init__(self, key: Hashable, first: Application) -> None:
        self.key = key
        self.account = first.account
        self.shapes = tuple(first.groups)
        totals: Totals = {}
        for shape, group in first.groups.items():
            add(totals, shape.requests, len(group))
        self.asked: Amounts = tuple(totals.items())  # by each application
        self.applications: list[Application] = []
        self.ready = False
        self.next_search = float("-inf")
        self.wait: Wait | None = None
        # From this rank on, a queue limit would stop the applications even if the nodes had room.
        self.cutoff: Rank | None = None
        self.overflow: Wait | None = None

    @property
    def rank(self) -> Rank:
        return self.applications[0].rank

    def position(self, rank: Rank | None) -> int:
        return len(self.applications) if rank is None else bisect_left(self.applications, rank, key=by_rank)


class Backlog:
    """Dicts with None values are sets that keep their order, which makes cycles repeatable."""

    def __init__(self) -> None:
        self.lines: dict[Hashable, Line] = {}
        self.ready: dict[str, list[Line]] = {}  # by account, in order
        # By the reason of their last try, whether or not they have been woken since.
        self.blocked: dict[Reason, dict[Line, None]] = {reason: {} for reason in Reason}
        self.outdated: dict[Line, None] = {}  # still blocked, but perhaps for another cause
        self.postponed: dict[Line, None] = {}  # owed a search, once their pause is over
        self.untold: dict[Line, dict[Application, None]] = {}

    def add(self, application: Application) -> None:
        asks = frozenset([(shape, len(group)) for shape, group in application.groups.items()])
        key = (application.account, application.mends, application.gang is None, asks)
        line = application.line = self.lines.get(key) or self.lines.setdefault(key, Line(key, application))
        for waiter in (*application.members, *application.followers):
            waiter.application = application
        self._step_aside(line)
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
        del line.applications[line.position(application.rank)]
        self.untold.get(line, {}).pop(application, None)
        if not line.applications:
            del self.lines[line.key]
            self.untold.pop(line, None)
            for index in (self.outdated, self.postponed, *self.blocked.values()):
                index.pop(line, None)
        elif was_ready:
            self.wake(line)

    def wake(self, line: Line) -> None:
        if not line.ready:
            line.ready = True
            insort(self.ready.setdefault(line.account, []), line, key=by_rank)

    def park(self, line: Line, wait: Wait) -> None:
        wait = wait.keeping_cause_of(line.wait)
        self._step_aside(line)
        self.outdated.pop(line, None)
        if line.wait:
            del self.blocked[line.wait.reason][line]
        if not wait.has_cause_of(line.wait):
            line.cutoff = line.overflow = None
            self.retell(line, line.applications)
        line.wait = wait
        self.blocked[wait.reason][line] = None

    def retell(self, line: Line, applications: Sequence[Application]) -> None:
        if applications:
            self.untold.setdefault(line, {}).update(dict.fromkeys(applications))

    def _step_aside(self, line: Line) -> None:
        if line.ready:
            line.ready = False
            ready = self.ready[line.account]
            del ready[bisect_left(ready, line.rank, key=by_rank)]
            if not ready:
                del self.ready[line.account]

"""The units of waiting work.

An *application* is what starts at once: a gang's minimum, or one pod. Applications of one account that ask for
exactly the same stand in one *line*.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine.cluster.holds import Hold
from scheduler.engine.cluster.queues import Queue, QueueTree
from scheduler.engine.cluster.quota import Excess, find_excesses, guarantor
from scheduler.engine.work.shapes import Shape
from scheduler.model.gangs import GangKey, Topology
from scheduler.model.pods import Age, Phase, Pod
from scheduler.model.resources import Amounts, Totals, add
from scheduler.model.storage import Choice
from scheduler.model.waits import Wait

PREEMPTOR, MENDER, ORDINARY = range(3)  # a mender is any application that `is_owed_room`
MOST_WASTED_ROUNDS = 3  # then a pod preempts no more. Whatever the cause, that ends a loop
LONGEST_CHAIN = 4  # of reclaims, each by the replacement of an earlier victim
Rank = tuple[int, int, Age]
by_rank = attrgetter("rank")


@dataclass(slots=True, eq=False)
class Waiter:
    """A pending pod, and what the engine has worked out about it."""

    pod: Pod
    account: str = ""
    age_in_queue: Age = (0, 0, 0, "", "")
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
    is_comeback: bool = False  # it replaces a pod that Berth evicted
    depth: int = 0  # the reclaims in the chain of evictions that led to it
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

    @property
    def nodes(self) -> set[str]:
        return {hold.pod.node for hold in self.holds.values()}


class Application:
    __slots__ = (
        "account",
        "age",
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
        self.age = min([member.age_in_queue for member in self.members])

    def find_place_in_order(self) -> None:
        """A promise holds only for exactly the members that it was made to."""
        promise = self.members[0].promise
        self.promise = promise if promise and set(promise.members) == set(self.everyone) else None
        tier = PREEMPTOR if self.promise and self.promise.is_firm else MENDER if self.is_owed_room else ORDINARY
        self.rank = (tier, -self.priority, self.age)

    @property
    def is_owed_room(self) -> bool:
        """Whether it belongs to a gang that has started, and that needs it."""
        return bool(self.mends or self.draws)

    @property
    def identity(self) -> str:
        """The same after a restart, and for a gang also after its members have been replaced."""
        gang = self.gang
        return f"{gang.namespace}/{gang.name}/{gang.controller}" if gang else f"pod {self.first.uid}"

    @property
    def preempts(self) -> bool:
        return all(member.preempts and member.wasted_rounds < MOST_WASTED_ROUNDS for member in self.members)

    @property
    def depth(self) -> int:
        return max([member.depth for member in self.members])

    @property
    def ends_chain(self) -> bool:
        return self.depth >= LONGEST_CHAIN

    @property
    def deadline(self) -> float:
        return max([member.pod.deadline for member in self.members])

    @property
    def first(self) -> Pod:
        """The pod that stands for it where any member would do."""
        return self.members[0].pod

    @property
    def profile(self) -> str:
        return self.first.profile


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
    # By tier of the order: the count of its queues' reliefs when it was last found outside their guarantees.
    outside_at: dict[int, int] = field(default_factory=dict)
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

    def excesses(self, tree: QueueTree, usage: Callable[[str], Totals] | None = None) -> list[Excess]:
        """The limits that stop its next application."""
        return find_excesses(tree, tree.path(self.account), self.asked, usage)

    def guarantor(self, tree: QueueTree) -> Queue | None:
        """The lowest queue whose guarantee covers its next application."""
        return guarantor(tree, tree.path(self.account), self.asked)


def total_of(groups: Groups) -> Amounts:
    totals: Totals = {}
    for shape, group in groups.items():
        add(totals, shape.requests, len(group))
    return tuple(totals.items())

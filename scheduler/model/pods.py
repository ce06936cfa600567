import math
from enum import Enum, auto

from msgspec import Struct

from scheduler.model.gangs import Membership
from scheduler.model.resources import Amounts
from scheduler.model.rules import NO_POD_RULES, Holding, NodeRules, PodQuery, PodRules, Term
from scheduler.model.waits import Wait


class Phase(Enum):
    PENDING = auto()
    GATED = auto()
    NOMINATED = auto()  # another scheduler's pending pod, which has been promised a node
    RUNNING = auto()  # bound, whether or not its containers have started
    TERMINATING = auto()  # still takes room, but is no longer a member of its gang
    SUCCEEDED = auto()  # takes no room, but still counts towards its gang's minimum
    FAILED = auto()  # only shows which run of a gang its replacement belongs to

    __hash__ = object.__hash__  # Enum's own is written in Python, and gangs count their members by phase


WAITING = (Phase.PENDING, Phase.GATED)
_TAKING_ROOM = (Phase.RUNNING, Phase.TERMINATING)
Age = tuple[float, float, float, str, str]  # the older is less. The third orders the pods of one Job


class Namespace(Struct, frozen=True):
    key: str
    labels: dict[str, str]


class Pod(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    requests: Amounts
    phase: Phase = Phase.PENDING
    node: str = ""
    labels: dict[str, str] = {}  # shared with like pods
    holdings: tuple[Holding, ...] = ()
    priority: int = 0
    ends_by: float = math.inf  # once bound: by its deadline or its grace period, on the API server's clock

    # Only pods that ask for Berth have the rest.
    profile: str = ""
    queue: str = ""  # while pending, the queue that it asks for; once bound, the one that admitted it
    membership: Membership | None = None
    job: str = ""  # the UID of the Job that controls it
    created: float = 0  # by the API server's clock, in whole seconds
    arrived: float = 0  # the same moment by the caller's clock, as finely as it is known
    started: float = 0  # when it was bound, by the API server's clock
    is_accepted: bool = True  # once bound: by a Binding or a kubelet, and not merely created with a nodeName
    own_priority: int = 0  # once bound: that of its spec, where `priority` may be its PodGroup's
    deadline: float = math.inf  # the most seconds that it may run
    preempts: bool = True
    nominated: str = ""  # the node that its status says was promised to it
    node_rules: NodeRules = NodeRules()
    pod_rules: PodRules = NO_POD_RULES
    fault: Wait | None = None  # why it cannot be scheduled as written

    @property
    def age(self) -> Age:
        return (self.created, self.arrived, 0, self.name, self.uid)

    @property
    def role(self) -> str:
        return self.membership.role if self.membership else ""

    @property
    def takes_room(self) -> bool:
        return self.phase in _TAKING_ROOM

    @property
    def held_queries(self) -> list[PodQuery]:
        """Those of its terms that newcomers must heed."""
        return [each.query for each in self.holdings if isinstance(each, Term)]

from enum import Enum, auto

from msgspec import Struct

from scheduler.model.gangs import Membership
from scheduler.model.resources import Amounts
from scheduler.model.rules import NO_POD_RULES, Holding, NodeRules, PodRules
from scheduler.model.waits import Wait


class Phase(Enum):
    PENDING = auto()
    GATED = auto()
    NOMINATED = auto()  # another scheduler's pending pod, which has been promised a node
    RUNNING = auto()  # bound, whether or not its containers have started
    TERMINATING = auto()  # still takes room, but is no longer a member of its gang
    SUCCEEDED = auto()  # takes no room, but still counts towards its gang's minimum
    FAILED = auto()  # only shows which run of a gang its replacement belongs to


WAITING = (Phase.PENDING, Phase.GATED)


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

    # Only pods that ask for Berth have the rest.
    profile: str = ""
    queue: str = ""  # while pending, the queue that it asks for; once bound, the one that admitted it
    membership: Membership | None = None
    created: float = 0  # by the API server's clock, in whole seconds
    arrived: float = 0  # the same moment by the caller's clock, as finely as it is known
    node_rules: NodeRules = NodeRules()
    pod_rules: PodRules = NO_POD_RULES
    fault: Wait | None = None  # why it cannot be scheduled as written

    @property
    def takes_room(self) -> bool:
        return self.phase is Phase.RUNNING or self.phase is Phase.TERMINATING

from enum import Enum, auto

from msgspec import Struct

from scheduler.model.gangs import Membership
from scheduler.model.nodes import Taint
from scheduler.model.resources import Amounts
from scheduler.model.selectors import Selector, matches
from scheduler.model.waits import Wait


class Phase(Enum):
    PENDING = auto()
    GATED = auto()
    RUNNING = auto()  # bound, whether or not its containers have started
    TERMINATING = auto()  # still takes room, but is no longer a member of its gang
    SUCCEEDED = auto()  # takes no room, but still counts towards its gang's minimum
    FAILED = auto()  # only shows which run of a gang its replacement belongs to


WAITING = (Phase.PENDING, Phase.GATED)


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value))
        )


class NodeTerm(Struct, frozen=True, rename={"labels": "matchExpressions", "fields": "matchFields"}):
    labels: Selector = ()
    fields: Selector = ()


class NodeRules(Struct, frozen=True, cache_hash=True):
    """The hard rules whose answer depends on the node alone."""

    selector: Selector = ()
    # Any one term must match. None is no required affinity.
    affinity: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()


class AntiAffinity(Struct, frozen=True, cache_hash=True):
    """A required term by which a bound pod keeps other pods out of its domain."""

    topology_key: str
    selector: Selector
    namespaces: frozenset[str] | None  # None is every namespace

    def repels(self, pod: "Pod") -> bool:
        in_scope = self.namespaces is None or pod.namespace in self.namespaces
        return in_scope and matches(self.selector, pod.labels or {})


class Pod(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    requests: Amounts
    phase: Phase = Phase.PENDING
    node: str = ""
    anti_affinity: tuple[AntiAffinity, ...] = ()

    # Only pods that ask for Berth have the rest.
    profile: str = ""
    queue: str = ""  # while pending, the queue that it asks for; once bound, the one that admitted it
    membership: Membership | None = None
    priority: int = 0
    created: float = 0  # by the API server's clock, in whole seconds
    arrived: float = 0  # the same moment by the caller's clock, as finely as it is known
    rules: NodeRules = NodeRules()
    labels: dict[str, str] | None = None
    fault: Wait | None = None  # why it cannot be scheduled as written

    @property
    def takes_room(self) -> bool:
        return self.phase is Phase.RUNNING or self.phase is Phase.TERMINATING

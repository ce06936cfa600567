"""What a gang asks for as a whole, in whichever dialect it was written."""

from msgspec import Struct

from scheduler.model.resources import Amounts
from scheduler.model.rules import NodeRules
from scheduler.model.waits import Reason, Wait, listing


class Expected(Struct, frozen=True):
    """Members of one role that need room from the start, but may be created only once others run."""

    role: str
    count: int
    requests: Amounts  # of each
    node_rules: NodeRules = NodeRules()


class Group(Struct, frozen=True, cache_hash=True):
    """A field that is zero or empty was not declared."""

    minimum: int = 0  # members that must exist, and start together
    role_minimums: tuple[tuple[str, int], ...] = ()
    queue: str = ""
    priority_class: str = ""
    total: Amounts = ()  # may be more than its pods will ever ask for, or less
    expected: tuple[Expected, ...] = ()  # how the total is divided, where that is known
    timeout: float = 0  # how long it may hold room that it does not use
    fault: Wait | None = None


class PodGroup(Struct, frozen=True):
    key: tuple[str, str, str]  # its API group, namespace and name
    group: Group


class PriorityClass(Struct, frozen=True):
    key: str
    value: int
    preempts: bool = True
    is_berths: bool = False  # the chart made it, for Berth's own pods


def disagreement(whose: str, subject: str, values: set[str]) -> Wait:
    cause = f"The declarations of {whose} disagree on {subject}: {listing(sorted(values))}"
    return Wait(Reason.INVALID_SPEC, cause, "keep one of them, or give them all the same")

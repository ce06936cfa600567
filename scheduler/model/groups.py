"""What a gang asks for as a whole, in whichever dialect it was written."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from scheduler.model.gangs import Membership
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


class Declaration(Struct, frozen=True, cache_hash=True):
    """All that one pod says about its gang and queue."""

    membership: Membership | None = None
    queue: str = ""
    refers_to: tuple[str, ...] = ()  # the API groups in which a PodGroup has its gang's name
    inline: Group | None = None  # the group, or as much of it as the pod carries itself
    fault: Wait | None = None


def settle(gang: str, declarations: Sequence[Declaration], objects: Mapping[str, Group]) -> Group:
    """One group from what members declare and from the PodGroups of the gang's name, given by API group.

    The first total wins, since KubeRay gives later pods other task groups as a cluster is scaled.
    """
    apis = sorted({api for each in declarations for api in each.refers_to})
    groups = [objects[api] for api in apis if api in objects]
    if apis and not groups:
        cause = f"The PodGroup {gang} of {' or '.join(apis)} does not exist"
        return Group(fault=Wait(Reason.WAITING_FOR_GANG, cause, "create it, and its CRD if the cluster has none"))
    groups += [each.inline for each in declarations if each.inline]
    groups += map(_own, declarations)
    roles = sorted({pair for each in groups for pair in each.role_minimums})
    stated: dict[str, set[str]] = {
        "its minimum": {str(each.minimum) for each in groups if each.minimum},
        "its queue": {each.queue for each in groups if each.queue},
    }
    for role, minimum in roles:
        stated.setdefault(f"the minimum of role {role}", set()).add(str(minimum))
    faults = [each.fault for each in groups if each.fault]
    faults += [disagreement(f"gang {gang}", subject, values) for subject, values in stated.items() if len(values) > 1]
    sized = next((each for each in groups if each.total), Group())
    return Group(
        max(1, sum(dict(roles).values()), *(each.minimum for each in groups)),
        tuple(roles),
        max(stated["its queue"], default=""),
        next((each.priority_class for each in groups if each.priority_class), ""),
        sized.total,
        sized.expected,
        next((each.timeout for each in groups if each.timeout), 0),
        faults[0] if faults else None,
    )


def disagreement(whose: str, subject: str, values: set[str]) -> Wait:
    cause = f"The declarations of {whose} disagree on {subject}: {listing(sorted(values))}"
    return Wait(Reason.INVALID_SPEC, cause, "keep one of them, or give them all the same")


def _own(declaration: Declaration) -> Group:
    own = declaration.membership
    roles = ((own.role, own.role_minimum),) if own and own.role_minimum else ()
    return Group(own.minimum if own else 0, roles, declaration.queue)

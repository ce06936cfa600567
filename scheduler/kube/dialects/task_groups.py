"""YuniKorn's task groups: JSON in an annotation, which the API server has not checked."""

from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from scheduler.kube.dialects.fields import (
    LONGEST_NAME,
    MOST_ROLES,
    Count,
    Name,
    ResourceList,
    decode_amounts,
    invalid,
    unsupported,
)
from scheduler.kube.objects import PodSpec
from scheduler.kube.pod_rules import decode_node_rules
from scheduler.kube.size_limits import find_oversize
from scheduler.model.groups import Expected, Group
from scheduler.model.resources import PODS, Totals, add
from scheduler.model.rules import NO_POD_RULES

MOST_MEMBERS = 10_000  # each costs memory before any pod of it exists


class _TaskGroup(PodSpec, frozen=True, kw_only=True):
    """Its placement rules are spelt as a pod's are."""

    name: Name
    min_member: Count
    min_resource: ResourceList


_TaskGroups = Annotated[list[_TaskGroup], msgspec.Meta(max_length=MOST_ROLES)]
_SPELLINGS = {name.lower(): name for name in _TaskGroup.__struct_encode_fields__}


def decode_task_groups(text: str, subject: str) -> Group:
    """They size the room to hold, and set no minimum: the pods may come only once the first one runs."""
    try:
        groups = msgspec.convert(_as_go_reads(msgspec.json.decode(text)), _TaskGroups)
        # KubeRay lists worker groups that may scale to nothing.
        expected = tuple(_expected(group) for group in groups if group.min_member)
        _check(expected)
    except (ValueError, RecursionError) as error:
        return Group(fault=invalid(subject, error))
    total: Totals = {}
    for each in expected:
        add(total, each.requests, each.count)
    # Room that was held without regard to these might be of no use to the pods.
    requirements = {
        "required pod affinity": any(each.affinity.pod_affinity.required for each in groups),
        "required pod anti-affinity": any(each.affinity.pod_anti_affinity.required for each in groups),
        "a hard topology spread": any(
            spread.when_unsatisfiable == "DoNotSchedule"
            for each in groups
            for spread in each.topology_spread_constraints
        ),
    }
    return Group(total=tuple(sorted(total.items())), expected=expected, fault=unsupported(subject, requirements))


def _as_go_reads(value: Any) -> Any:
    """To Go a null is an absent field, and `MinMember` is `minMember`."""
    if not isinstance(value, list):
        return value
    return [
        {_SPELLINGS.get(key.lower(), key): field for key, field in each.items()} if isinstance(each, dict) else each
        for each in _without_nulls(value)
    ]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _expected(group: _TaskGroup) -> Expected:
    requests = tuple(sorted((dict(decode_amounts(group.min_resource)) | {PODS: 1}).items()))
    return Expected(group.name, group.min_member, requests, replace(decode_node_rules(group), preferred=()))


def _check(expected: tuple[Expected, ...]) -> None:
    if len({each.role for each in expected} - {""}) < len(expected):
        raise ValueError("each task group needs a name of its own")
    if (members := sum(each.count for each in expected)) > MOST_MEMBERS:
        raise ValueError(f"it has {members} members, and Berth's limit is {MOST_MEMBERS}")
    for each in expected:
        terms = each.node_rules.affinity or ()
        values = [value for term in terms for rule in term.labels + term.fields for value in rule.values]
        if find_oversize(each.requests, each.node_rules, NO_POD_RULES) or any(len(v) > LONGEST_NAME for v in values):
            raise ValueError(f"the placement rules of task group {each.role} are larger than a pod's may be")

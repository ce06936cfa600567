"""A group may declare more than its existing pods ask for. Stand-ins take that room until the rest are created."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from scheduler.engine.placing.eligibility import matching_nodes
from scheduler.engine.plugins import resources
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Groups, Waiter
from scheduler.engine.work.gangs import Gang
from scheduler.engine.work.shapes import Shape
from scheduler.model.gangs import Membership
from scheduler.model.groups import Group
from scheduler.model.pods import Pod
from scheduler.model.resources import CPU, PODS, Amounts, Totals, add, is_device, shortfall
from scheduler.model.rules import NO_POD_RULES, NodeRules, Toleration

_MOST_PIECES, _MOST_DEVICE_PIECES = 1000, 10_000
_NODE_FAULTS = "node.kubernetes.io/"  # the taints of cordoned and failing nodes


def split_declared(group: Group, core: list[Waiter], others: list[Waiter]) -> tuple[list[Waiter], list[Waiter]]:
    """Add to a gang's minimum the other members that its group's total has room for. Returns that, and the rest."""
    left, declared = _absent_total(group, [each.pod for each in core]), dict(group.total)
    core, rest = list(core), []
    for waiter in others:
        asked = [request for request in waiter.pod.requests if request[0] in declared and request[0] != PODS]
        if asked and not group.expected and not shortfall(left, asked):
            add(left, asked, -1)
            core.append(waiter)
        else:
            rest.append(waiter)
    return core, rest


def stand_ins_for(run: Run, gang: Gang, present: list[Pod], account: str) -> Groups:
    """The same ones as last time if nothing has changed, so that a promise to them holds."""
    if (wanted := _wanted(run, gang, present)) != gang.stand_in_counts:
        gang.stand_ins, gang.stand_in_counts = {}, wanted
        for (shape, role), count in wanted.items():
            membership = Membership(gang.key, role=role)
            pod = Pod("", gang.key.namespace, "", shape.requests, profile=shape.profile, membership=membership)
            gang.stand_ins.setdefault(shape, []).extend(Waiter(pod) for _ in range(count))
    for waiter in (each for waiters in gang.stand_ins.values() for each in waiters):
        waiter.account = account
    return gang.stand_ins


def are_outdated(run: Run, gang: Gang) -> bool:
    if not (gang.stand_in_counts and gang.core and gang.group) or gang.group.expected:
        return False
    with run.guarding(gang.core.first):
        return _wanted(run, gang, [each.pod for each in gang.core.members]) != gang.stand_in_counts
    return True


def _wanted(run: Run, gang: Gang, present: list[Pod]) -> Counter[tuple[Shape, str]]:
    group, first, wanted = gang.group or Group(), present[0], Counter[tuple[Shape, str]]()
    absent = Counter(gang.essential().roles) - Counter(pod.role for pod in present)
    for each in group.expected:
        # A task group often leaves out where its pods may go, which one that exists shows.
        rules = next((pod.node_rules for pod in present if pod.role == each.role), each.node_rules)
        wanted[Shape(first.profile, each.requests, rules, NO_POD_RULES, frozenset()), each.role] = absent[each.role]
    if not group.expected and (total := _absent_total(group, present)):
        rules = _likely_rules(run, first, dict(group.total))

        def shape_of(requests: Amounts) -> Shape:
            return Shape(first.profile, requests, rules, NO_POD_RULES, frozenset(), gathers=True)

        def places(requests: Amounts) -> int:
            return int(resources.slots_when_empty(run.state.nodes, requests)[matching_nodes(run, shape_of(()))].sum())

        wanted.update({(shape_of(piece), ""): count for piece, count in _cut(total, dict(first.requests), places)})
    return +wanted


def _absent_total(group: Group, present: Iterable[Pod]) -> Totals:
    taken: Totals = {}
    for pod in present:
        add(taken, pod.requests)
    return shortfall(taken, [each for each in group.total if each[0] != PODS])


def _cut(total: Totals, member: Totals, places: Callable[[Amounts], int]) -> list[tuple[Amounts, int]]:
    """The sizes of the pods to come are unknown. Take them to be like the first, if the nodes could hold that."""

    def piece_of(amounts: Totals, count: int) -> Amounts:
        return tuple((name, amount // count) for name, amount in sorted(amounts.items()) if amount >= count)

    counts = {name: math.ceil(amount / member[name]) for name, amount in total.items() if name in member}
    if devices := {name: amount for name, amount in total.items() if is_device(name)}:  # these cannot be divided
        name = min(devices, key=devices.__getitem__)
        count = counts[name] if name in counts and total[name] % counts[name] == 0 else total[name]
        count = min(count, _MOST_DEVICE_PIECES)
        if places(piece_of(total, count)) >= count:
            return [(piece_of(total, count), count)]
        rest = {name: amount for name, amount in total.items() if name not in devices}
        return [(piece_of(devices, count), count), *(_cut(rest, member, places) if rest else ())]
    count = min(max(counts.values(), default=math.ceil(total.get(CPU, 1) / 1000)), _MOST_PIECES)
    for finer in (count << halvings for halvings in range(10) if count << halvings <= _MOST_PIECES):
        if (piece := piece_of(total, finer)) and places(piece) > finer:  # one more, for the member itself
            return [(piece, finer)]
    return [(piece_of(total, count), count)]


def _likely_rules(run: Run, member: Pod, total: Totals) -> NodeRules:
    """The first member's own nodes, unless those could never hold the total: then the rest are meant for others."""
    nodes = run.state.nodes
    matching = matching_nodes(run, Shape.of(member, run.state.neighbours))
    if all(nodes.allocatable(name)[matching].sum() >= amount for name, amount in total.items()):
        return member.node_rules
    keys = nodes.derived("taint keys", lambda: sorted({taint.key for node in nodes.rows for taint in node.taints}))
    return NodeRules(tolerations=tuple(Toleration(key, "Exists") for key in keys if not key.startswith(_NODE_FAULTS)))

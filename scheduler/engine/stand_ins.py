"""A group may declare more than its existing pods ask for. Stand-ins take that room until the rest are created."""

import math
from collections import Counter
from collections.abc import Iterable

from scheduler.engine.backlog import Groups, Shape, Waiter
from scheduler.engine.eligibility import matching_nodes
from scheduler.engine.gangs import Gang
from scheduler.engine.run import Run
from scheduler.model.gangs import Membership
from scheduler.model.groups import Group
from scheduler.model.pods import Pod
from scheduler.model.resources import CPU, PODS, Totals, add, shortfall
from scheduler.model.rules import NO_POD_RULES, NodeRules, Toleration

_MOST_PIECES = 1000
_NODE_FAULTS = "node.kubernetes.io/"  # the taints of cordoned and failing nodes


def split_declared(group: Group, core: list[Waiter], others: list[Waiter]) -> tuple[list[Waiter], list[Waiter]]:
    """Add to a gang's minimum the other members that its group has declared room for. Returns that, and the rest."""
    roles, left = _absent_roles(group, [each.pod for each in core]), _absent_total(group, [each.pod for each in core])
    core, rest = list(core), []
    for waiter in others:
        asked = [request for request in waiter.pod.requests if request[0] in dict(group.total)]
        if roles[waiter.role] > 0 if group.expected else asked and not shortfall(left, asked):
            roles[waiter.role] -= 1
            add(left, asked, -1)
            core.append(waiter)
        else:
            rest.append(waiter)
    return core, rest


def stand_ins_for(run: Run, gang: Gang, present: list[Pod], account: str) -> Groups:
    """The same ones as last time if nothing has changed, so that a promise to them holds."""
    assert gang.group
    first, wanted = present[0], Counter[tuple[Shape, str]]()
    absent = _absent_roles(gang.group, present)
    for each in gang.group.expected:
        shape = Shape(first.profile, each.requests, each.node_rules, NO_POD_RULES, frozenset())
        wanted[shape, each.role] = absent[each.role]
    if not gang.group.expected and (total := _absent_total(gang.group, present)):
        pieces = _count_pieces(total, dict(first.requests))
        requests = tuple((name, amount // pieces) for name, amount in sorted(total.items()) if amount >= pieces)
        rules = _likely_rules(run, first, dict(gang.group.total))
        wanted[Shape(first.profile, requests, rules, NO_POD_RULES, frozenset(), gathers=True), ""] = pieces
    last = Counter((shape, each.role) for shape, waiters in gang.stand_ins.items() for each in waiters)
    if last != +wanted:
        gang.stand_ins = {}
        for (shape, role), count in (+wanted).items():
            membership = Membership(gang.key, role=role)
            pod = Pod("", gang.key.namespace, "", shape.requests, profile=first.profile, membership=membership)
            gang.stand_ins.setdefault(shape, []).extend(Waiter(pod) for _ in range(count))
    for waiter in (each for waiters in gang.stand_ins.values() for each in waiters):
        waiter.account = account
    return gang.stand_ins


def _absent_roles(group: Group, present: Iterable[Pod]) -> Counter[str]:
    return Counter({each.role: each.count for each in group.expected}) - Counter(pod.role for pod in present)


def _absent_total(group: Group, present: Iterable[Pod]) -> Totals:
    taken: Totals = {}
    for pod in present:
        add(taken, pod.requests)
    return shortfall(taken, [each for each in group.total if each[0] != PODS])


def _count_pieces(total: Totals, member: Totals) -> int:
    """The sizes of the pods to come are unknown, so cut the total into pieces that fit wherever the first one does."""
    counts = {name: math.ceil(amount / member[name]) for name, amount in total.items() if name in member}
    if devices := [name for name in total if "/" in name]:  # these cannot be divided
        scarcest = min(devices, key=total.__getitem__)
        count = counts.get(scarcest, total[scarcest])
        return min(count if total[scarcest] % count == 0 else total[scarcest], _MOST_PIECES * 10)
    return min(max(counts.values(), default=math.ceil(total.get(CPU, 1) / 1000)), _MOST_PIECES)


def _likely_rules(run: Run, member: Pod, total: Totals) -> NodeRules:
    """The first member's own nodes, unless those could never hold the total: then the rest are meant for others."""
    nodes = run.state.nodes
    matching = matching_nodes(run, Shape.of(member, run.state.neighbours))
    if all(nodes.allocatable(name)[matching].sum() >= amount for name, amount in total.items()):
        return member.node_rules
    keys = nodes.derived("taint keys", lambda: sorted({taint.key for node in nodes.rows for taint in node.taints}))
    return NodeRules(tolerations=tuple(Toleration(key, "Exists") for key in keys if not key.startswith(_NODE_FAULTS)))

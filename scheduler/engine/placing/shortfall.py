"""Why the nodes cannot take an application, in its user's terms.

A line's message is shared by all its applications, whatever their namespace, so nothing here names a pod or a gang.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scheduler.engine.cluster.nodes import Mask, NodeTable
from scheduler.engine.cluster.queues import queue_of
from scheduler.engine.placing.eligibility import NODE_RULES, answer, matching_nodes, node_rules_of, pod_rules_of
from scheduler.engine.plugins import resources
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Application, Groups
from scheduler.engine.work.shapes import Shape
from scheduler.model.resources import PODS, describe, is_device, to_readable
from scheduler.model.waits import Reason, Wait, listing

# A resource stays a true cause while it rules out at least this part of what the worst one does.
_STILL_A_CAUSE = 0.25


class _Finding(NamedTuple):
    cause: str
    remedy: str
    fact: str = ""
    resource: str = ""
    is_lasting: bool = False


def subject(application: Application) -> str:
    return "gang" if application.gang else "pod"


def diagnose(run: Run, application: Application, left: Groups) -> Wait:
    """Explain the first shape that is left over, with the members that did fit still in place."""
    nodes, (shape, members) = run.state.nodes, next(iter(left.items()))
    ruled_out: Counter[str] = Counter()
    findings = _find(run, shape, len(application.groups[shape]), len(members), ruled_out)
    size, before = len(application.members), []
    if len(application.everyone) > size:
        asks = [describe(*request) for request in application.line.asked if request[0] != PODS]
        before.append(f"With the members that its group declares but are yet to come, it needs {listing(asks)} at once")
    elif application.gang:
        before.append(f"{size - sum(map(len, left.values()))} of {size} members fit")
    if len(application.groups) > 1 and not shape.gathers:
        asks = [describe(*request) for request in shape.requests if request[0] != PODS]
        before.append(f"The first left over asks for {listing(asks) or 'nothing'}")
    first, *others = (
        Wait(
            Reason.UNSCHEDULABLE,
            cause_for(application, each.cause),
            each.remedy,
            ". ".join(filter(None, [*before, each.fact, _census(nodes, ruled_out)])),
            resource=each.resource,
            is_lasting=each.is_lasting,
        )
        for each in findings
    )
    return first.with_others(others)


def gave_up(application: Application, greedy: Wait) -> Wait:
    cause = cause_for(application, "the search for a placement reached its bound")
    detail = f"One may exist. In the first try, {greedy.detail}"
    return Wait(Reason.UNSCHEDULABLE, cause, "wait for more room, or make the members more alike", detail)


def _find(run: Run, shape: Shape, wanted: int, unplaced: int, ruled_out: Counter[str]) -> list[_Finding]:
    state, nodes = run.state, run.state.nodes
    if not len(nodes):
        return [_Finding("the cluster has no nodes", "add a node", is_lasting=True)]
    slots = resources.slots_when_empty(nodes, shape.requests)
    large_enough = slots > 0
    ruled_out["too small"] = _count(~large_enough)
    if not large_enough.any():
        return [_too_large(nodes, shape)._replace(is_lasting=True)]

    left = np.ones(len(nodes), np.bool_)
    for rule in (*node_rules_of(shape), *pod_rules_of(shape)):
        allowed = answer(run, rule, shape)
        if (refused := left & large_enough & ~allowed).any():
            ruled_out.update(rule.count_refused(state, shape, refused))
        left &= allowed
        if not (left & large_enough).any():
            _, cause, remedy = rule.explain(state, shape)
            return [
                _Finding(
                    f"{cause}, of those large enough" if left.any() else cause, remedy, is_lasting=rule in NODE_RULES
                )
            ]

    findings = _lack_of_room(nodes, shape, unplaced, left & large_enough, ruled_out)
    if (most := int(slots[matching_nodes(run, shape)].sum())) < wanted:
        fact = f"They could hold {most} of {wanted} such members"
        return [
            _Finding(
                "the matching nodes are too few, even when empty", "add nodes, or ask for less", fact, is_lasting=True
            )
        ]
    return findings


def _too_large(nodes: NodeTable, shape: Shape) -> _Finding:
    for resource, amount in sorted(shape.requests, key=lambda request: not is_device(request[0])):
        if (largest := int(nodes.allocatable(resource).max())) < amount:
            return _Finding(
                f"no node has enough {resource}, even when empty",
                f"ask for less {resource} per pod, or add a node with {describe(resource, amount)}",
                f"A pod needs {describe(resource, amount)}, and the largest has {to_readable(resource, largest)}",
            )
    asks = listing([describe(*request) for request in shape.requests if request[0] != PODS])
    return _Finding("no node is large enough, even when empty", "ask for less per pod", f"A pod needs {asks} together")


def _lack_of_room(
    nodes: NodeTable, shape: Shape, unplaced: int, eligible: Mask, ruled_out: Counter[str]
) -> list[_Finding]:
    requests = dict(shape.requests)
    short = {name: eligible & (nodes.free(name) < amount) for name, amount in requests.items()}
    lacking = {name: _count(mask) for name, mask in short.items()}
    who = "1 pod needs" if unplaced == 1 else f"{unplaced} pods each need"
    findings, left = [], eligible.copy()
    for name in sorted(requests, key=lambda name: (-lacking[name], not is_device(name))):  # on a tie, a device first
        ruled_out["at their pod limit" if name == PODS else f"with too little {name}"] = _count(left & short[name])
        left &= ~short[name]
        if lacking[name] >= _STILL_A_CAUSE * max(lacking.values()):
            missing = requests[name] * unplaced - sum(np.sort(nodes.free(name)[short[name]])[-unplaced:].tolist())
            fact = (
                f"{who} {describe(name, requests[name])} on one node, and at least {describe(name, missing)} is missing"
            )
            findings.append(
                _Finding(
                    f"not enough free {name}", f"wait for running pods to end, or add nodes with {name}", fact, name
                )
            )
    return findings


def cause_for(application: Application, why: str) -> str:
    return f"This {subject(application)} in queue {queue_of(application.account)} cannot start: {why}"


def _census(nodes: NodeTable, ruled_out: Counter[str]) -> str:
    ordered = sorted((+ruled_out).items(), key=lambda item: (-item[1], item[0]))
    parts = listing([f"{count} {words}" for words, count in ordered], most=8)
    return f"Of {len(nodes)} node{'s' * (len(nodes) != 1)}: {parts}" if parts else ""


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))

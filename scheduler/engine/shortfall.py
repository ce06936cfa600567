"""Why the nodes cannot take an application, in its user's terms. Nothing here names another workload."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scheduler.engine import eligibility
from scheduler.engine.backlog import Application, Shape
from scheduler.engine.nodes import Mask, NodeTable
from scheduler.engine.plugins import anti_affinity, node_affinity, taints
from scheduler.engine.queues import queue_of
from scheduler.engine.run import Run
from scheduler.model.nodes import CORDON
from scheduler.model.resources import PODS, describe, to_readable
from scheduler.model.waits import Reason, Wait, listing


class _Words(NamedTuple):
    nodes: str  # follows a number of nodes
    cause: str  # where the rule leaves no node
    remedy: str


_RULES = {
    eligibility.PROFILE: _Words(
        "outside the scheduler profile's nodeSelector",
        "No node matches the scheduler profile's nodeSelector",
        "add a node that does, or use another schedulerName",
    ),
    node_affinity.NAME: _Words(
        "not matching the node selector or affinity",
        "No node matches the node selector and affinity",
        "correct them, or add a node that matches",
    ),
    taints.NAME: _Words(
        "",  # counted taint by taint
        "Every matching node is cordoned or has an untolerated taint",
        "add a toleration, uncordon a node, or add a node",
    ),
    anti_affinity.NAME: _Words(
        "ruled out by a running pod's anti-affinity",
        "Running pods' anti-affinity rules out every matching node",
        "wait for those pods to end, or add a node",
    ),
}


class Shortfall(NamedTuple):
    cause: str
    remedy: str
    facts: list[str]

    def wait_of(self, application: Application, unplaced: int) -> Wait:
        size = len(application.members)
        fit = [f"{size - unplaced} of {size} members fit"] if application.gang else []
        cause = f"{self.cause} for this {subject(application)} in queue {queue_of(application.account)}"
        return Wait(Reason.UNSCHEDULABLE, cause, self.remedy, ". ".join(fit + self.facts))


def subject(application: Application) -> str:
    return "gang" if application.gang else "pod"


def diagnose(run: Run, shape: Shape, unplaced: int) -> Shortfall:
    """Explain why no further pod of this shape fits, with those that did fit still in place."""
    nodes = run.state.nodes
    if not len(nodes):
        return Shortfall("The cluster has no nodes", "add a node", [])
    left = np.ones(len(nodes), np.bool_)
    ruled_out: Counter[str] = Counter()
    for rule, allowed in eligibility.each_rule(run, shape):
        words, refused = _RULES[rule], left & ~allowed
        ruled_out += _by_taint(nodes, shape, refused) if rule == taints.NAME else {words.nodes: _count(refused)}
        left &= allowed
        if not left.any():
            return Shortfall(words.cause, words.remedy, [_census(nodes, ruled_out)])
    return _lack_of_room(nodes, shape, unplaced, left, ruled_out)


def _lack_of_room(nodes: NodeTable, shape: Shape, unplaced: int, matching: Mask, ruled_out: Counter[str]) -> Shortfall:
    requests = dict(shape.requests)
    short = {name: matching & (nodes.free(name) < amount) for name, amount in requests.items()}
    largest = {name: int(nodes.allocatable(name)[matching].max()) for name in requests}
    # What no node could ever give comes first; then what most nodes lack, and on a tie a device.
    worst_first = sorted(
        requests, key=lambda name: (largest[name] >= requests[name], -_count(short[name]), "/" not in name)
    )
    left = matching.copy()
    for name in worst_first:
        ruled_out["at their pod limit" if name == PODS else f"with too little {name}"] = _count(left & short[name])
        left &= ~short[name]

    resource = worst_first[0]
    amount, census = requests[resource], _census(nodes, +ruled_out)
    who = "1 pod needs" if unplaced == 1 else f"{unplaced} pods each need"
    needs = f"{who} {describe(resource, amount)} on one node"
    if largest[resource] < amount:
        return Shortfall(
            f"No matching node has enough {resource}, even when empty,",
            f"ask for less {resource} per pod, or add a node with {describe(resource, amount)}",
            [f"{needs}, and the largest has {to_readable(resource, largest[resource])}", census],
        )
    nearest = np.sort(nodes.free(resource)[short[resource]])[-unplaced:]
    missing = amount * unplaced - sum(nearest.tolist())
    return Shortfall(
        f"Not enough free {resource}",
        f"wait for running pods to end, or add nodes with {resource}",
        [f"{needs}, and at least {describe(resource, missing)} is missing", census],
    )


def _by_taint(nodes: NodeTable, shape: Shape, refused: Mask) -> Counter[str]:
    column = taints.column(nodes)
    counts = np.bincount(column.codes[refused], minlength=len(column.code_of)).tolist()
    found: Counter[str] = Counter()
    for node_taints, count in zip(column.code_of, counts, strict=True):
        if count and (taint := taints.untolerated(node_taints, shape.rules)):
            found["cordoned" if taint == CORDON else f"with the untolerated taint {taint.key}"] += count
    return found


def _census(nodes: NodeTable, ruled_out: Counter[str]) -> str:
    ordered = sorted(ruled_out.items(), key=lambda item: (-item[1], item[0]))
    parts = listing([f"{count} {words}" for words, count in ordered], most=8)
    return f"Of {len(nodes)} node{'s' * (len(nodes) != 1)}: {parts}"


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))

"""Which nodes a pod may use: the hard rules, in the order in which they explain a refusal."""

from collections.abc import Hashable, Iterable
from functools import lru_cache, reduce
from operator import and_

import numpy as np

from scheduler.engine.cluster.nodes import EVERY_ROW, Mask, Rows
from scheduler.engine.plugins import resources
from scheduler.engine.plugins.anti_affinity import AntiAffinity
from scheduler.engine.plugins.attach_limits import AttachLimits
from scheduler.engine.plugins.base import Rule
from scheduler.engine.plugins.bound_volumes import BoundVolumes
from scheduler.engine.plugins.claims import Claims
from scheduler.engine.plugins.gang_domain import GangDomain
from scheduler.engine.plugins.node_affinity import NodeAffinity
from scheduler.engine.plugins.pod_affinity import PodAffinity
from scheduler.engine.plugins.ports_and_disks import PortsAndDisks
from scheduler.engine.plugins.profile import ProfileNodes
from scheduler.engine.plugins.taints import Taints
from scheduler.engine.plugins.topology_spread import TopologySpread
from scheduler.engine.plugins.unbound_claims import UnboundClaims
from scheduler.engine.run import Run
from scheduler.engine.work.shapes import Shape

# Their answers stand until a node changes.
NODE_RULES = (ProfileNodes(), NodeAffinity(), Taints(), GangDomain())
# Their answers move with pods and volumes.
POD_RULES = (
    Claims(),
    BoundVolumes(),
    UnboundClaims(),
    AttachLimits(),
    PortsAndDisks(),
    PodAffinity(),
    AntiAffinity(),
    TopologySpread(),
)


@lru_cache(maxsize=1024)
def pod_rules_of(shape: Shape) -> tuple[Rule, ...]:
    return tuple(rule for rule in POD_RULES if rule.applies(shape))


def node_rules_of(shape: Shape) -> list[Rule]:
    return [rule for rule in NODE_RULES if rule.applies(shape)]


def matching_key(shape: Shape) -> Hashable:
    """All that the node rules read."""
    return shape.profile, shape.node_rules, shape.home and shape.home.required


def matching_nodes(run: Run, shape: Shape) -> Mask:
    """By the node rules alone, and the run's confinement. The result may be shared: do not write to it."""
    mask = run.state.nodes.derived(
        ("matching", matching_key(shape)),
        lambda: reduce(and_, (answer(run, rule, shape) for rule in node_rules_of(shape))),
    )
    return mask if run.confinement is None else mask & run.confinement


def feasible_nodes(run: Run, shape: Shape, rules: Iterable[Rule] | None = None) -> Mask:
    """The nodes that can take one such pod now: by all rules, or by the node rules, room and these."""
    return with_room(run, shape, eligible_nodes(run, shape, rules))


def eligible_nodes(run: Run, shape: Shape, rules: Iterable[Rule] | None = None) -> Mask:
    """As `feasible_nodes`, whatever room they have. The result may be shared."""
    eligible = matching_nodes(run, shape)
    for rule in pod_rules_of(shape) if rules is None else rules:
        eligible = eligible & answer(run, rule, shape)
    run.steps += 1 + 3 * len(shape.pod_rules.claims)  # a claim costs about three times the rest
    return eligible


def with_room(run: Run, shape: Shape, eligible: Mask, rows: Rows | slice = EVERY_ROW) -> Mask:
    run.plan.nodes_tried[shape.profile, run.action] += int(np.count_nonzero(eligible[rows]))
    return run.plugin(resources.NAME, resources.with_room, run.state.nodes, shape.requests, eligible, rows)


def answer(run: Run, rule: Rule, shape: Shape) -> Mask:
    return run.plugin(rule.name, rule.allowed, run.state, shape)

"""Which nodes a pod may use at all, however full they are."""

from collections.abc import Iterator
from functools import reduce
from operator import and_

from scheduler.engine.backlog import Shape
from scheduler.engine.nodes import Mask
from scheduler.engine.plugins import anti_affinity, node_affinity, taints
from scheduler.engine.run import Run
from scheduler.model.selectors import selector_of

PROFILE = "profile"


def eligible_nodes(run: Run, shape: Shape) -> Mask:
    """The result may be shared: do not write to it."""
    key = ("eligible", shape.profile, shape.rules)
    mask = run.state.nodes.derived(key, lambda: reduce(and_, (mask for _, mask in _node_rules(run, shape))))
    for _, allowed in _pod_rules(run, shape):
        mask = mask & allowed
    return mask


def each_rule(run: Run, shape: Shape) -> Iterator[tuple[str, Mask]]:
    yield from _node_rules(run, shape)
    yield from _pod_rules(run, shape)


def _node_rules(run: Run, shape: Shape) -> Iterator[tuple[str, Mask]]:
    """Rules whose answers stand until a node changes."""
    nodes = run.state.nodes
    selector = selector_of(run.state.profiles[shape.profile].node_selector)
    yield PROFILE, node_affinity.selected(nodes, selector)
    for plugin in (node_affinity, taints):
        yield plugin.NAME, run.plugin(plugin.NAME, plugin.allowed, nodes, shape.rules)


def _pod_rules(run: Run, shape: Shape) -> Iterator[tuple[str, Mask]]:
    """Rules whose answers move with other pods."""
    if shape.repelled_by:
        allowed = run.state.anti_affinities.allowed
        yield anti_affinity.NAME, run.plugin(anti_affinity.NAME, allowed, run.state.nodes, shape.repelled_by)

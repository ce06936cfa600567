"""Clearing for a gang with a topology: in one domain, and not on scattered nodes."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine.cluster.nodes import Mask, Rows
from scheduler.engine.cluster.queues import Path
from scheduler.engine.eviction.candidates import Candidates
from scheduler.engine.eviction.clearing import Cleared, Clearing
from scheduler.engine.placing.search import BOUND
from scheduler.engine.placing.topology import is_one_to_a_node, main_shape, nested, places, sums_before
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Groups
from scheduler.model.gangs import Topology

_DOMAINS_COMPARED = 4


def clear(
    run: Run, groups: Groups, topology: Topology | None, candidates: Candidates, limits: Path = ()
) -> Cleared | None:
    if topology is None or not len(run.state.nodes):
        return Clearing(run, groups, candidates, limits).find()
    required = [topology.required] if topology.required else []
    if (least := _cheapest(run, groups, required, candidates, limits)) is None:
        return None
    for key in topology.preferred:
        found = _cheapest(run, groups, [*required, key], candidates, limits)
        if found and (not found.units or _cost(found) / candidates.premium <= _cost(least)):
            return found
    return least


def _cheapest(run: Run, groups: Groups, keys: list[str], candidates: Candidates, limits: Path) -> Cleared | None:
    """Among the sets of nodes that agree on all these keys."""
    found: list[Cleared] = []
    last_step = run.steps + 2 * BOUND
    for nodes in _by_estimate(run, groups, keys, candidates) if keys else [None]:
        with run.confined(nodes):
            found += filter(None, [Clearing(run, groups, candidates, limits).find()])
        if len(found) == _DOMAINS_COMPARED or run.steps > last_step:
            break
    return min(found, key=_cost, default=None)


def _by_estimate(run: Run, groups: Groups, keys: list[str], candidates: Candidates) -> Iterator[Mask]:
    nodes, main = run.state.nodes, main_shape(run, groups)
    codes: Rows = np.zeros(len(nodes), np.intp)
    most, cost = candidates.survey(main, count := len(groups[main]))
    most = np.minimum(most, 1 if is_one_to_a_node(run, main) else count)
    for key in keys:
        codes, most = nested(codes, nodes.label(key).codes), most * nodes.label(key).present
    free = np.minimum(places(run, main, groups), most)
    lacking, order = count - np.bincount(codes, free), np.lexsort((cost, codes))
    gains = (most - free)[order]
    taken = np.clip(lacking[codes[order]] - sums_before(codes[order], gains), 0, gains)
    ranking = np.argsort(np.bincount(codes[order], taken * cost[order]), kind="stable")
    run.steps += len(nodes) // 200
    return (codes == code for code in ranking[np.bincount(codes, most)[ranking] >= count])


def _cost(cleared: Cleared) -> float:
    return sum(unit.cost for unit in cleared.units)

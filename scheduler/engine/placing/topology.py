"""Which domains a gang should go in. Each answer is a set of nodes to confine the usual placement to.

Room is counted in places for the gang's main shape. That is exact for like members, and otherwise a first guess.
"""

from collections import Counter
from collections.abc import Container, Iterator

import numpy as np

from scheduler.engine.cluster.nodes import Counts, Mask, NodeTable, Rows, Scores
from scheduler.engine.cluster.quota import dominant_share
from scheduler.engine.placing.bounds import slots_for
from scheduler.engine.placing.eligibility import pod_rules_of
from scheduler.engine.placing.search import BOUND
from scheduler.engine.plugins.packing import unasked_devices
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Groups
from scheduler.engine.work.gangs import Gang
from scheduler.engine.work.shapes import Shape
from scheduler.model.gangs import Home, Topology

_NAME = "topology"


def confinements(run: Run, groups: Groups, topology: Topology | None) -> Iterator[Mask | None]:
    """What to try, best first. None is the whole cluster. It gives up once the tries have taken too many steps."""
    if topology is None or not len(run.state.nodes):
        yield None
        return
    nodes, main = run.state.nodes, main_shape(run, groups)
    slots = {shape: places(run, shape, groups) for shape in groups}
    levels, count = topology.preferred[::-1], len(groups[main])
    unasked = unasked_devices(run.state, main)
    last_step = run.steps + BOUND + 8 * sum(map(len, groups.values()))
    domains: Iterator[Mask | None] = iter([None])
    if topology.required:
        column = nodes.label(topology.required)
        fitting = np.logical_and.reduce([column.totals(slots[each]) >= len(groups[each]) for each in groups])
        order = run.plugin(
            _NAME, _best_first, nodes, column.codes, slots[main] * column.present, count, levels, unasked
        )
        domains = (column.codes == code for code in order[fitting[order]])
    for domain in domains:
        inside, tried = slots[main] if domain is None else slots[main] * domain, np.zeros(len(nodes), np.bool_)
        for extra in (0, 1, 2, 4, count // 2, count) if levels else ():  # for the other members, or what rules forbid
            narrowed = run.plugin(_NAME, _fewest_domains, nodes, inside, count + extra, levels, unasked)
            if narrowed is None or run.steps > last_step:
                break
            if ((narrowed := narrowed if domain is None else narrowed & domain) != tried).any():
                yield (tried := narrowed)
        yield domain
        if run.steps > last_step:
            return


def main_shape(run: Run, groups: Groups) -> Shape:
    offered = run.state.nodes.offered
    return max(groups, key=lambda shape: len(groups[shape]) * dominant_share(dict(shape.requests), offered))


def places(run: Run, shape: Shape, groups: Groups) -> Counts:
    """An upper bound on how many such members each node could take."""
    remaining = {each: len(members) for each, members in groups.items()}
    slots = slots_for(run, shape, remaining)
    return np.minimum(slots, 1) if is_one_to_a_node(run, shape) else slots


def is_one_to_a_node(run: Run, shape: Shape) -> bool:
    return any(rule.is_one_to_a_node(run.state, shape) for rule in pod_rules_of(shape))


def is_in_one_domain(nodes: NodeTable, key: str, names: set[str]) -> bool:
    values = {node and node.labels.get(key) for node in map(nodes.get, names)}
    return len(values) == 1 and None not in values


def home_of(state: State, gang: Gang, leaving_out: Container[str] = ()) -> Home | None:
    if gang.topology is None:
        return None
    run, pods = gang.run, (state.bound[uid] for uid in gang.running if uid not in leaving_out)
    nodes = [
        node for pod in pods if pod.membership and pod.membership.run == run and (node := state.nodes.get(pod.node))
    ]

    def values(key: str) -> Counter[str]:
        return Counter(node.labels[key] for node in nodes if key in node.labels)

    key = gang.topology.required
    required = (key, frozenset(value for value, _ in values(key).most_common(1))) if key else None
    return Home(required, tuple((each, frozenset(values(each))) for each in gang.topology.preferred))


def is_at_home(state: State, home: Home, name: str) -> bool:
    labels = state.nodes.rows[state.nodes.row_of[name]].labels
    return all(
        key not in labels or labels[key] in values for key, values in (home.required or ("", ()), *home.preferred)
    )


def _fewest_domains(
    nodes: NodeTable, slots: Counts, count: int, levels: tuple[str, ...], unasked: Counts
) -> Mask | None:
    """Level by level from the widest: the roomiest domains, and for the last part the one that suits it best."""
    mask, codes = None, np.zeros(len(nodes), np.intp)
    for level, key in enumerate(levels):
        if (labelled := slots * nodes.label(key).present).sum() < count:
            continue
        codes = nested(codes, nodes.label(key).codes)
        totals = np.bincount(codes, labelled).astype(np.int64)
        roomiest = np.lexsort((_first_names(nodes, codes), -totals))
        whole = roomiest[: np.searchsorted(totals[roomiest].cumsum(), count)]
        chosen = np.isin(codes, whole)
        rest = count - int(totals[whole].sum())
        last = _best_first(nodes, codes, labelled * ~chosen, rest, levels[level + 1 :], unasked)[0]
        chosen = (chosen | (codes == last)) & nodes.label(key).present
        mask, slots = chosen if mask is None else mask & chosen, labelled * chosen
    return mask


def _best_first(
    nodes: NodeTable, codes: Rows, slots: Counts, count: int, narrower: tuple[str, ...], unasked: Counts
) -> Rows:
    """The domains that hold so many: by how few narrower ones that takes, then clear of devices, then the tightest."""
    totals = np.bincount(codes, slots)
    spans, inner = [], codes
    for key in narrower:
        inner = nested(inner, nodes.label(key).codes)
        spans.append(_domains_needed(codes, inner, slots * nodes.label(key).present, count))
    devices = np.round(np.bincount(codes, slots * unasked) / np.maximum(totals, 1))
    order = np.lexsort((_first_names(nodes, codes), totals, devices, *reversed(spans)))
    return order[totals[order] >= count]


def _domains_needed(outer: Rows, inner: Rows, slots: Counts, count: int) -> Counts:
    """For each outer domain, the fewest of its inner ones that hold so many."""
    totals = np.bincount(inner, slots).astype(np.float64)
    parent = np.zeros(len(totals), np.intp)
    parent[inner] = outer
    order = np.lexsort((-totals, parent))
    needed = np.bincount(parent[order], sums_before(parent[order], totals[order]) < count).astype(np.int64)
    return np.where(np.bincount(outer, slots) < count, len(totals) + 1, needed)


def sums_before(codes: Rows, amounts: Scores) -> Scores:
    """For each entry, the sum of the earlier ones with its code. The codes are sorted."""
    before: Scores = amounts.cumsum() - amounts
    before -= before[np.searchsorted(codes, codes)]
    return before


def nested(outer: Rows, inner: Rows) -> Rows:
    """Two blocks may each have a rack of the same name."""
    return np.unique(outer * (int(inner.max(initial=0)) + 1) + inner, return_inverse=True)[1]


def _first_names(nodes: NodeTable, codes: Rows) -> Rows:
    first = np.full(int(codes.max(initial=-1)) + 1, len(nodes), np.intp)
    np.minimum.at(first, codes, nodes.name_order())
    return first

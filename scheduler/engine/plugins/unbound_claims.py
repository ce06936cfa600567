"""Claims that wait for their first consumer: an existing volume on the node, or else a new one for it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import Mask, NodeTable, Rows, Scores
from scheduler.engine.cluster.volume_pools import Pool, capacity_of, pool_of
from scheduler.engine.placing.node_selection import matching_any
from scheduler.engine.plugins.base import Remaining, Rule, Score, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.storage import Choice, Claim

_FOR_MANY_NODES = {"ReadWriteMany", "ReadOnlyMany"}


class _Options(NamedTuple):
    claim: Claim
    allowed: Mask
    agreed: Choice | None = None  # where it has been decided already
    existing: tuple[Pool, Rows] | None = None  # the volume that each node would take


class UnboundClaims(Rule):
    name = "unbound_claims"
    words = Words(
        "where no volume can be had for its claims",
        "no matching node can have a volume for every claim",
        "add volumes or storage capacity, or check the storage class's allowedTopologies",
    )

    def applies(self, shape: Shape) -> bool:
        return bool(shape.pod_rules.claims)

    def allowed(self, state: State, shape: Shape) -> Mask:
        mask = np.ones(len(state.nodes), np.bool_)
        for options in _each_claim(state, shape):
            mask &= options.allowed
        return mask

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        for claim in _unbound(state, shape):
            yield Happening.SUPPLY_CHANGED, claim.storage_class

    def depends_on_order(self, state: State, shape: Shape) -> bool:
        """Whoever comes first has the pick of the volumes, and decides where a shared claim goes."""
        return any(
            claim.storage_class in state.storage.offered or _is_shareable(claim) for claim in _unbound(state, shape)
        )

    def is_final(self, state: State, shape: Shape, remaining: Remaining) -> bool:
        """Once a shared claim has a node, others may follow to nodes that could not have had it made."""
        return not any(_is_shareable(claim) and not state.storage.choice_for(claim) for claim in _unbound(state, shape))


class Provisioning(Score):
    """Away from nodes where making the volume has failed, or where other new volumes will use up the capacity."""

    name = "provisioning"
    weight = 10

    def applies(self, state: State, shape: Shape) -> bool:
        return bool(shape.pod_rules.claims and _unbound(state, shape))

    def scores(self, state: State, shape: Shape) -> Scores:
        storage, nodes = state.storage, state.nodes
        doubts = np.zeros(len(nodes))
        asked: Counter[str] = Counter()
        for claim in _unbound(state, shape):
            doubts += nodes.per_node(storage.turned_down.get(claim.key, {}))
            if _has_reported_capacity(state, claim):
                asked[claim.storage_class] += claim.size
        for storage_class, size in asked.items():
            promised: Counter[str] = Counter()
            for choice in storage.provisions():
                if (other := storage.claims[choice.claim]).storage_class == storage_class:
                    promised[choice.node] += other.size
            room = capacity_of(state, storage_class)[1].astype(np.float64)
            room[nodes.rows_of(promised)] -= [float(size) for node, size in promised.items() if node in nodes.row_of]
            doubts += room < size
        return -doubts


def choose_volumes(state: State, shape: Shape, row: int) -> tuple[Choice, ...]:
    choices = []
    for claim, _, agreed, existing in _each_claim(state, shape):
        volume = ""
        if existing and (index := existing[1][row]) != existing[0].none:
            volume = existing[0].volumes[index].key
        choices.append(agreed or Choice(claim.key, state.nodes.rows[row].name, volume))
    return tuple(choices)


def _unbound(state: State, shape: Shape) -> list[Claim]:
    claims = state.storage.claims
    return [claim for key, _ in shape.pod_rules.claims if (claim := claims.get(key)) and not claim.volume]


def _each_claim(state: State, shape: Shape) -> Iterator[_Options]:
    storage, nodes = state.storage, state.nodes
    earlier: defaultdict[Pool, list[Rows]] = defaultdict(list)
    for claim in sorted(_unbound(state, shape), key=lambda claim: claim.size):  # so each gets the smallest that will do
        if agreed := storage.choice_for(claim):
            yield _Options(claim, _following(state, claim, agreed), agreed)
        elif claim.selected_node:
            allowed = _only(nodes, claim.selected_node) & _provisionable(state, claim)
            yield _Options(claim, allowed, Choice(claim.key, claim.selected_node))
        elif (reserved := storage.reserved_for(claim)) or claim.storage_class in storage.offered:
            pool = Pool(nodes, reserved) if reserved else pool_of(state, claim.storage_class)
            usable = np.ones(pool.none, np.bool_) if reserved else pool.suiting(claim, storage.chosen_volumes)
            earlier[pool].append(best := pool.smallest(usable, earlier[pool]))
            yield _Options(claim, (best != pool.none) | _provisionable(state, claim), existing=(pool, best))
        else:
            yield _Options(claim, _provisionable(state, claim))


def _provisionable(state: State, claim: Claim) -> Mask:
    storage_class = state.storage.classes.get(claim.storage_class)
    if storage_class is None or not storage_class.provisioner:
        return np.zeros(len(state.nodes), np.bool_)
    mask = matching_any(state.nodes, storage_class.topologies)
    if _has_reported_capacity(state, claim):
        mask &= capacity_of(state, claim.storage_class)[0] >= claim.size
    return mask


def _has_reported_capacity(state: State, claim: Claim) -> bool:
    storage_class = state.storage.classes.get(claim.storage_class)
    driver = state.storage.drivers.get(storage_class.provisioner) if storage_class else None
    return driver is not None and driver.reports_capacity


def _following(state: State, claim: Claim, agreed: Choice) -> Mask:
    """The nodes that will reach a claim's volume, once it is where another pod has put it."""
    storage, nodes = state.storage, state.nodes
    if agreed.volume:
        return matching_any(nodes, storage.volumes[agreed.volume].affinity)
    node, storage_class = nodes.get(agreed.node), storage.classes.get(claim.storage_class)
    if node is None or storage_class is None or not _is_shareable(claim):
        return _only(nodes, agreed.node)
    # The volume does not exist yet, so its reach is a forecast. It is checked before any pod is bound.
    drivers = storage.node_drivers.get(agreed.node)
    mask = matching_any(nodes, storage_class.topologies)
    for key in drivers.topology_keys.get(storage_class.provisioner, ()) if drivers else ():
        mask &= nodes.label(key).among([node.labels.get(key)])
    return mask


def _is_shareable(claim: Claim) -> bool:
    return not claim.access_modes.isdisjoint(_FOR_MANY_NODES)


def _only(nodes: NodeTable, name: str) -> Mask:
    mask = np.zeros(len(nodes), np.bool_)
    mask[nodes.rows_of([name])] = True
    return mask

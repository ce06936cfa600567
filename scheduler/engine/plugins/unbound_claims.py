"""Claims that wait for their first consumer: an existing volume on the node, or else a new one for it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.engine.backlog import Shape
from scheduler.engine.node_selection import matching_any, selected
from scheduler.engine.nodes import Mask, NodeTable, Rows
from scheduler.engine.plugins.base import Rule, Words
from scheduler.engine.state import State
from scheduler.engine.storage import Storage
from scheduler.model.selectors import NodeTerm, Selector, matches
from scheduler.model.storage import Choice, Claim, Volume

_NONE = ""


class _Options(NamedTuple):
    claim: Claim
    allowed: Mask
    agreed: Choice | None  # where it has been decided already
    volumes: NDArray[np.object_] | None = None  # the existing volume that each node would take, by name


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


def choose_volumes(state: State, shape: Shape, row: int) -> tuple[Choice, ...]:
    node = state.nodes.rows[row].name
    return tuple(
        agreed or Choice(claim.key, node, _NONE if volumes is None else volumes[row])
        for claim, _, agreed, volumes in _each_claim(state, shape)
    )


def _each_claim(state: State, shape: Shape) -> Iterator[_Options]:
    storage, nodes = state.storage, state.nodes
    claims = [claim for key, _ in shape.pod_rules.claims if (claim := storage.claims.get(key)) and not claim.volume]
    earlier: list[NDArray[np.object_]] = []
    for claim in sorted(claims, key=lambda claim: claim.size):  # so that each gets the smallest volume that will do
        if agreed := storage.choice_for(claim.key):
            yield _Options(claim, _following(state, claim, agreed), agreed)
        elif claim.selected_node:
            allowed = _only(nodes, claim.selected_node) & _provisionable(state, claim)
            yield _Options(claim, allowed, Choice(claim.key, claim.selected_node))
        elif candidates := _candidates(storage, claim):
            volumes = np.full(len(nodes), _NONE, np.object_)
            for volume in candidates:  # the smallest comes last, and so prevails
                rows = _rows_reaching(nodes, volume.affinity)
                for taken in earlier:
                    rows = rows[taken[rows] != volume.key]
                volumes[rows] = volume.key
            earlier.append(volumes)
            yield _Options(claim, (volumes != _NONE) | _provisionable(state, claim), None, volumes)
        else:
            yield _Options(claim, _provisionable(state, claim), None)


def _candidates(storage: Storage, claim: Claim) -> list[Volume]:
    def fitting(names: Iterable[str]) -> Iterator[Volume]:
        for volume in map(storage.volumes.__getitem__, names):
            if (
                volume.size >= claim.size
                and volume.traits == claim.traits
                and volume.storage_class == claim.storage_class
            ):
                yield volume

    reserved = [volume for volume in fitting(storage.offered.get(claim.key, ())) if volume.claim_uid in ("", claim.uid)]
    found = reserved or [
        volume
        for volume in fitting(storage.offered.get(claim.storage_class, ()))
        if volume.key not in storage.chosen_volumes
        and claim.access_modes <= volume.access_modes
        and matches(claim.selector, volume.labels)
    ]
    return sorted(found, key=lambda volume: (volume.size, volume.key), reverse=True)


def _provisionable(state: State, claim: Claim) -> Mask:
    storage, nodes = state.storage, state.nodes
    storage_class = storage.classes.get(claim.storage_class)
    if storage_class is None or not storage_class.provisioner:
        return np.zeros(len(nodes), np.bool_)
    mask = matching_any(nodes, storage_class.topologies)
    if (driver := storage.drivers.get(storage_class.provisioner)) and driver.reports_capacity:
        has_capacity = np.zeros(len(nodes), np.bool_)
        for capacity in storage.capacities.values():
            if capacity.storage_class == claim.storage_class and capacity.largest_volume >= claim.size:
                has_capacity[_rows_selected(nodes, capacity.nodes)] = True
        mask &= has_capacity
    return mask


def _following(state: State, claim: Claim, agreed: Choice) -> Mask:
    """The nodes that will reach a claim's volume, once it is where another pod has put it."""
    storage, nodes = state.storage, state.nodes
    if agreed.volume:
        volume = storage.volumes.get(agreed.volume)
        return matching_any(nodes, volume.affinity if volume else ())
    node, storage_class = nodes.get(agreed.node), storage.classes.get(claim.storage_class)
    if node is None or storage_class is None or claim.access_modes.isdisjoint({"ReadWriteMany", "ReadOnlyMany"}):
        return _only(nodes, agreed.node)
    # The volume does not exist yet, so its reach is a forecast. It is checked before any pod is bound.
    drivers = storage.node_drivers.get(agreed.node)
    mask = matching_any(nodes, storage_class.topologies)
    for key in drivers.topology_keys.get(storage_class.provisioner, ()) if drivers else ():
        mask &= nodes.label(key).among([node.labels.get(key)])
    return mask


def _only(nodes: NodeTable, name: str) -> Mask:
    mask = np.zeros(len(nodes), np.bool_)
    mask[nodes.rows_of([name])] = True
    return mask


def _rows_reaching(nodes: NodeTable, affinity: tuple[NodeTerm, ...] | None) -> Rows:
    return _remembered(nodes, affinity, partial(matching_any, nodes, affinity))


def _rows_selected(nodes: NodeTable, selector: Selector) -> Rows:
    return _remembered(nodes, ("selector", selector), partial(selected, nodes, selector))


def _remembered(nodes: NodeTable, key: Hashable, mask: Callable[[], Mask]) -> Rows:
    """As rows and in a cache of their own: there may be one for each node, of one row each."""
    cache: dict[Hashable, Rows] = nodes.derived("storage rows", dict)
    if key not in cache:
        cache[key] = np.flatnonzero(mask())
    return cache[key]

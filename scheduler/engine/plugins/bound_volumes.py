"""Where bound claims' volumes can be reached: their node affinity and their zone labels."""

import numpy as np

from scheduler.engine.cluster.nodes import Mask, NodeTable
from scheduler.engine.placing.node_selection import matching_any
from scheduler.engine.plugins.base import Rule, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.storage import Volume

# Each label, and the one that a node may have in its place.
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class BoundVolumes(Rule):
    name = "bound_volumes"
    words = Words(
        "out of reach of its volumes",
        "no matching node can reach the volumes",
        "add a node where the volumes are, or loosen the pod's other rules",
    )

    def applies(self, shape: Shape) -> bool:
        return bool(shape.pod_rules.claims)

    def allowed(self, state: State, shape: Shape) -> Mask:
        storage, mask = state.storage, np.ones(len(state.nodes), np.bool_)
        for key, _ in shape.pod_rules.claims:
            if (claim := storage.claims.get(key)) and (volume := storage.volumes.get(claim.volume)):
                mask &= matching_any(state.nodes, volume.affinity) & _in_zones(state.nodes, volume)
        return mask


def _in_zones(nodes: NodeTable, volume: Volume) -> Mask:
    """A node with no zone or region at all is taken to be in a cluster of one zone."""
    mask = np.ones(len(nodes), np.bool_)
    for key, stand_in in _ZONE_LABELS.items():
        zones = [zone.strip() for zone in volume.labels.get(key, "").split("__")]
        if all(zones):
            label = nodes.label(key)
            mask &= np.where(label.present, label.among(zones), nodes.label(stand_in).among(zones))
    return mask | ~np.array([nodes.label(key).present for key in _ZONE_LABELS]).any(axis=0)

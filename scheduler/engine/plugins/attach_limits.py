"""How many volumes each CSI driver can attach to a node."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import LARGEST_AMOUNT, Counts, Mask
from scheduler.engine.plugins.base import OWN_NODE, Obstacle, Rule, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.storage import Attachment, ClaimKey


class AttachLimits(Rule):
    name = "attach_limits"
    words = Words(
        "at their limit of attached volumes",
        "every matching node is at its limit of attached volumes",
        "wait for pods with volumes to end, or add a node",
    )

    def applies(self, shape: Shape) -> bool:
        return shape.pod_rules.uses_volumes

    def allowed(self, state: State, shape: Shape) -> Mask:
        storage, nodes = state.storage, state.nodes
        needed: defaultdict[str, set[Attachment]] = defaultdict(set)
        for attachment in filter(None, map(storage.attachment_of, _uses(shape))):
            needed[attachment.driver].add(attachment)
        mask = np.ones(len(nodes), np.bool_)
        for driver, attachments in needed.items():
            new = np.full(len(nodes), len(attachments))
            for attachment in attachments:
                new[nodes.rows_of(storage.mounted_on(attachment))] -= 1
            mask &= (new == 0) | (nodes.per_node(storage.attached_by(driver)) + new <= _limits(state, driver))
        return mask

    def obstacles(self, state: State, shape: Shape) -> Iterator[Obstacle]:
        yield Obstacle(OWN_NODE, (), lambda pod: any(isinstance(each, ClaimKey | Attachment) for each in pod.holdings))

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        yield Happening.SUPPLY_CHANGED, None


def _uses(shape: Shape) -> list[ClaimKey | Attachment]:
    return [each for each in shape.pod_rules.holdings if isinstance(each, ClaimKey | Attachment)]


def _limits(state: State, driver: str) -> Counts:
    def compute() -> Counts:
        found = (state.storage.node_drivers.get(node.name) for node in state.nodes.rows)
        return np.array(
            [each.limits.get(driver, LARGEST_AMOUNT) if each else LARGEST_AMOUNT for each in found], np.int64
        )

    return state.nodes.derived(("attach limits", driver), compute)

"""Claims that no node could use as they are: missing, unbound, or taken by another pod."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import Counts, Mask
from scheduler.engine.cluster.storage import Storage
from scheduler.engine.plugins.base import EVERYWHERE, Obstacle, Remaining, Rule, Words, holding
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.storage import ClaimKey

_SINGLE_POD = "ReadWriteOncePod"


class Claims(Rule):
    name = "claims"

    def applies(self, shape: Shape) -> bool:
        return bool(shape.pod_rules.claims)

    def allowed(self, state: State, shape: Shape) -> Mask:
        return np.full(len(state.nodes), not any(_problem(state.storage, *use) for use in shape.pod_rules.claims))

    def explain(self, state: State, shape: Shape) -> Words:
        for key, owner in shape.pod_rules.claims:
            if problem := _problem(state.storage, key, owner):
                return Words("unable to use the claim", f"claim {key.name} {problem[0]}", problem[1])
        return Words("", "", "")

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        for key, _ in shape.pod_rules.claims:
            yield Happening.CLAIM_CHANGED, key
        yield Happening.SUPPLY_CHANGED, None

    def obstacles(self, state: State, shape: Shape) -> Iterator[Obstacle]:
        for key, _ in shape.pod_rules.claims:
            if (claim := state.storage.claims.get(key)) and _SINGLE_POD in claim.access_modes:
                yield Obstacle(EVERYWHERE, state.storage.nodes_using(key), holding(key))

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        claims = filter(None, (state.storage.claims.get(key) for key, _ in shape.pod_rules.claims))
        return 1 if any(_SINGLE_POD in claim.access_modes for claim in claims) else int(slots.sum())


def _problem(storage: Storage, key: ClaimKey, owner: str) -> tuple[str, str] | None:
    claim = storage.claims.get(key)
    if claim is None:
        return "does not exist", "wait for it to be created" if owner else "create it"
    if claim.defect:
        return claim.defect, "replace it"
    if owner and claim.owner != owner:
        return "belongs to something else", "delete it, or rename the ephemeral volume"
    if _SINGLE_POD in claim.access_modes and storage.nodes_using(key):
        return f"is {_SINGLE_POD} and is used by another pod", "wait for that pod to end, or give each its own claim"
    if claim.is_bound:
        return None if claim.volume in storage.volumes else ("has lost its volume", "restore the volume")
    storage_class = storage.classes.get(claim.storage_class)
    if claim.volume or not (storage_class and storage_class.waits_for_consumer):
        return "is not bound to a volume", "see the claim's Events"
    return None

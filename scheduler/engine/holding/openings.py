"""Opens contested nodes for harmless pods that have nowhere else to go, so that no job can close a whole pool."""

from collections.abc import Mapping, Set

import numpy as np

from scheduler.engine.holding.competition import Competition, HeldRoom, eligible_nodes
from scheduler.engine.plugins import resources
from scheduler.engine.state import State
from scheduler.model.foreign import ForeignShape

OPEN_EVERY = 3.0  # seconds for which such a pod waits for each node


class Openings:
    def __init__(self, state: State) -> None:
        self._state = state
        self._shut_out_since: dict[ForeignShape, float] = {}

    def choose(self, rooms: Mapping[str, HeldRoom], found: Competition, closed: Set[str], now: float) -> set[str]:
        """Which of the closed nodes to open. Those with least at stake go first, and a pod's last one stays closed."""
        before, self._shut_out_since = self._shut_out_since, {}
        if len(closed) < 2 or not found.fits_beside:
            return set()
        nodes, names = self._state.nodes, np.array(list(rooms))
        is_closed = np.array([name in closed for name in rooms])
        is_open = np.ones(len(nodes), np.bool_)
        is_open[[nodes.row_of[name] for name in closed]] = False
        is_for_preemptor = np.array([room.is_for_preemptor for room in rooms.values()])
        by_stake = np.lexsort((names, is_for_preemptor, found.is_at_risk))
        is_opened = np.zeros_like(is_closed)
        for shape, fits in found.fits_beside.items():
            rows = by_stake[(fits & is_closed)[by_stake]][:-1]
            if (
                len(rows)
                and not resources.with_room(nodes, shape.requests, eligible_nodes(self._state, shape) & is_open).any()
            ):
                since = self._shut_out_since[shape] = before.get(shape, now)
                is_opened[rows[: int((now - since) / OPEN_EVERY)]] = True
        return set(names[is_opened].tolist())

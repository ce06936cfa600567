"""Decides which nodes are closed to other schedulers, and limits how long each can be.

The limit is the node's own, so no series of jobs can add to it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress

from scheduler.engine.holding.competition import HeldRoom, held_rooms, weigh
from scheduler.engine.holding.openings import Openings
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.model.foreign import ForeignShape
from scheduler.model.pods import Pod

LONGEST_CLOSED = 120.0
# While victims are still on a node and no pending pod could run there, closing it costs nothing. So its time is spent
# slowly enough to last this long, which outlasts a grace period for checkpointing.
LONGEST_DRAINING = 900.0
OPEN_PER_CLOSED = 3  # seconds for which a node must be open to earn back one
# A node opens this long after the need has passed. So the other scheduler sees the bind first, and pods that are only
# on their way to other nodes cause no writes.
LINGER = 0.5
_TAKEOVER = 2.0  # for a new leader's first cycles to hold the room again


@dataclass(slots=True)
class _Closure:
    counted_at: float
    spent: float = 0  # seconds closed, less those earned back
    needed_until: float = 0
    is_closed: bool = False
    is_resting: bool = False  # all its time was spent, so it stays open until all is earned back

    def advance(self, now: float, *, is_draining: bool) -> None:
        rate = LONGEST_CLOSED / LONGEST_DRAINING if is_draining else 1
        change = (now - self.counted_at) * (rate if self.is_closed else -1 / OPEN_PER_CLOSED)
        self.spent, self.counted_at = min(max(self.spent + change, 0), LONGEST_CLOSED), now
        self.is_resting = self.spent == LONGEST_CLOSED or (self.is_resting and self.spent > 0)
        self.is_closed = now < self.needed_until and not self.is_resting


class Closures:
    def __init__(self, state: State, pending: Mapping[ForeignShape, int]) -> None:
        self.closed: set[str] = set()
        self.contested: set[str] = set()  # they are closed, unless their time is spent
        self.is_active = False  # whether another review could change anything
        self._state, self._pending = state, pending
        self._by_node: dict[str, _Closure] = {}
        self._openings = Openings(state)
        self._awaits_volumes: dict[str, bool] = {}  # by UID, for the pods whose room is guarded until they are bound

    def await_volumes(self, pods: Iterable[Pod]) -> None:
        """Guard the room of pods that have been placed, and will be bound once their volumes are ready."""
        self._awaits_volumes |= {pod.uid: True for pod in pods}

    def take_over(self, closed_for: Mapping[str, float], now: float) -> None:
        """Begin a term with the nodes that the last leader left closed, and the seconds that each has been so."""
        self.contested = set()
        for name, seconds in closed_for.items():
            self._by_node[name] = _Closure(now - max(seconds, 0), needed_until=now + _TAKEOVER, is_closed=True)

    def forget(self, node: str) -> None:
        """The node has gone. A new one of its name starts afresh."""
        self._by_node.pop(node, None)
        self.contested.discard(node)

    def review(self, now: float) -> None:
        before, self.contested = self.contested, set()
        draining: set[str] = set()
        try:
            rooms = self._held_rooms(run := Run(self._state, now, float, 0))
            found = weigh(run, rooms, self._pending)
            draining = {name for name in compress(rooms, ~found.is_in_demand) if rooms[name].leaving}
            contested = set(compress(rooms, found.is_contested))
            resting = {name for name, each in self._by_node.items() if each.is_resting}
            self.contested = contested - self._openings.choose(rooms, found, contested - resting, now)
        finally:  # whatever goes wrong, nodes open in time
            self._advance(before | self.contested, draining, now)  # the need may have lasted until just now
        self.is_active = bool(rooms or self.closed)

    def _held_rooms(self, run: Run) -> dict[str, HeldRoom]:
        state = run.state
        starting = {uid: awaits for uid, awaits in self._awaits_volumes.items() if uid in state.assumed}
        preemptors = (member.pod.uid for each in state.promises if each.is_firm for member in each.members)
        self._awaits_volumes = dict.fromkeys(preemptors, False) | starting
        return held_rooms(run, starting)

    def _advance(self, needed: set[str], draining: set[str], now: float) -> None:
        for name in needed:
            closure = self._by_node.setdefault(name, _Closure(now))
            closure.needed_until = max(closure.needed_until, now + LINGER)
        for name, closure in self._by_node.items():
            closure.advance(now, is_draining=name in draining)
        self._by_node = {name: each for name, each in self._by_node.items() if each.is_closed or each.spent}
        self.closed = {name for name, each in self._by_node.items() if each.is_closed}

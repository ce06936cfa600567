"""Finds the nodes on which other schedulers' pods could take room that Berth holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from scheduler.engine.cluster.nodes import Mask
from scheduler.engine.eviction.leaving import leaving_pods
from scheduler.engine.plugins import resources
from scheduler.engine.plugins.node_affinity import NodeAffinity
from scheduler.engine.plugins.taints import Taints
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.foreign import UNWEIGHED, ForeignShape
from scheduler.model.resources import Totals, add, shortfall
from scheduler.model.rules import NO_POD_RULES


@dataclass(slots=True)
class HeldRoom:
    """What one node keeps for preemptors, and for pods that wait for volumes."""

    held: Totals = field(default_factory=dict)
    free: Totals = field(default_factory=dict)  # as other schedulers see it, which is without the holds
    leaving: Totals = field(default_factory=dict)
    will_wait: bool = False  # false if all that remains is to bind the pods
    is_for_preemptor: bool = False

    @property
    def without_victims(self) -> Totals:
        free = dict(self.free)
        add(free, self.leaving.items())
        return free

    @property
    def unheld(self) -> Totals:
        """What will be left of each held resource, once the victims have gone and the held pods are bound."""
        free = self.without_victims
        return {name: max(0, free.get(name, 0) - held) for name, held in self.held.items()}

    @property
    def unheld_now(self) -> Totals:
        """What others can take at once, and do no harm."""
        return self.free | {name: min(amount, self.free.get(name, 0)) for name, amount in self.unheld.items()}

    @property
    def is_exposed(self) -> bool:
        """Whether a new pod could take some at once: no victim is left, or part of what the node lacks is free."""
        lacking = shortfall(self.free, self.held.items())
        return self.will_wait and (not lacking or any(self.leaving.get(name, 0) < self.held[name] for name in lacking))


def held_rooms(run: Run, starting: Mapping[str, bool]) -> dict[str, HeldRoom]:
    """By node. `starting` has the assumed pods whose room counts too, and whether each waits for volumes."""
    state = run.state
    pods = [(state.bound[uid], will_wait) for uid, will_wait in starting.items()]
    rooms: dict[str, HeldRoom] = {}
    for pod, _ in pods:
        add(rooms.setdefault(pod.node, HeldRoom()).free, pod.requests)
    for promise in (each for each in state.promises if each.is_firm):
        will_wait = any(uid in state.bound and state.bound[uid].takes_room for uid in promise.awaited)
        pods += [(hold.pod, will_wait) for hold in promise.holds.values()]
    for pod, will_wait in pods:
        room = rooms.setdefault(pod.node, HeldRoom())
        add(room.held, pod.requests)
        room.will_wait |= will_wait
        room.is_for_preemptor |= not starting.get(pod.uid)
    if rooms:
        state.nominations.view_as(math.inf)  # nominated pods are weighed with the other pending ones
        for pod in leaving_pods(run):
            if pod.node in rooms:
                add(rooms[pod.node].leaving, pod.requests)
    for name, room in rooms.items():
        add(room.free, state.nodes.spare(name).items())
        for hold in state.holds.on([name]):
            add(room.free, hold.pod.requests)
    return {name: room for name, room in rooms.items() if name in state.nodes.row_of}


@dataclass(slots=True)
class Competition:
    """What the pending pods could do on the nodes with held room. Each mask has a row for each, in the rooms' order."""

    is_contested: Mask  # it should be closed
    is_in_demand: Mask  # a pod could run there now
    is_at_risk: Mask  # and that one pod would take held room
    fits_beside: dict[ForeignShape, Mask] = field(default_factory=dict)  # where each could run now, and do no harm


def weigh(run: Run, rooms: Mapping[str, HeldRoom], pending: Mapping[ForeignShape, int]) -> Competition:
    """Find the nodes to close to other schedulers.

    One is closed if the pending pods that could go there would, together, leave too little for the held pods. One with
    exposed room is also closed while no pod waits for it, since Berth would hear of a new pod too late.
    """
    is_exposed = np.array([room.is_exposed for room in rooms.values()], np.bool_)
    found = Competition(is_exposed, np.zeros_like(is_exposed), np.zeros_like(is_exposed))
    if not (rooms and pending):
        return found
    present = _resized(run.state, {name: room.free for name, room in rooms.items()})
    future = _resized(run.state, {name: room.without_victims for name, room in rooms.items()}).nodes
    beside = _resized(run.state, {name: room.unheld_now for name, room in rooms.items()}).nodes
    real_rows = [run.state.nodes.row_of[name] for name in rooms]
    taken = {name: np.zeros(len(rooms)) for room in rooms.values() for name in room.held}
    is_wanted, is_urgent = np.zeros_like(is_exposed), np.zeros_like(is_exposed)
    for shape, pods in pending.items():
        eligible = eligible_nodes(present, shape)
        if run.wall < shape.urgent_until:  # whatever is free, since it can preempt
            is_urgent |= eligible & (resources.slots_when_empty(run.state.nodes, shape.requests)[real_rows] > 0)
        fits = resources.with_room(present.nodes, shape.requests, eligible)
        fits_beside = found.fits_beside[shape] = resources.with_room(beside, shape.requests, eligible)
        found.is_in_demand |= fits
        found.is_at_risk |= fits & ~fits_beside

        # The pods spread over the unheld room that is free now. Any other node could get them all when its victims go.
        arriving, rows = np.full(len(rooms), float(pods)), np.flatnonzero(fits_beside)
        slots = resources.slots(beside, shape.requests, rows)
        arriving[rows] = pods * slots / slots.sum()
        rows = np.flatnonzero(resources.with_room(future, shape.requests, eligible))
        is_wanted[rows] = True
        fitting = np.minimum(resources.slots(future, shape.requests, rows), arriving[rows])
        for name, amount in shape.requests:
            if name in taken:
                taken[name][rows] += fitting * float(amount)

    is_overrun = [
        UNWEIGHED in pending or any(taken[name][row] > amount for name, amount in room.unheld.items())
        for row, room in enumerate(rooms.values())
    ]
    found.is_contested = (np.array(is_overrun) | (is_exposed & ~is_wanted)) & ~is_urgent
    return found


def eligible_nodes(state: State, foreign: ForeignShape) -> Mask:
    shape = Shape("", foreign.requests, foreign.node_rules, NO_POD_RULES, frozenset())
    return NodeAffinity().allowed(state, shape) & Taints().allowed(state, shape)


def _resized(state: State, sizes: Mapping[str, Totals]) -> State:
    """An empty cluster of just these nodes, in this order and of these sizes."""
    cluster = State(state.config)
    for name, size in sizes.items():
        allocatable = {resource: amount for resource, amount in size.items() if amount > 0}
        cluster.nodes.put(replace(state.nodes.rows[state.nodes.row_of[name]], allocatable=allocatable))
    return cluster

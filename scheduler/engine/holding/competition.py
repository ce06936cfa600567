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


def contested_nodes(run: Run, rooms: Mapping[str, HeldRoom], pending: Mapping[ForeignShape, int]) -> set[str]:
    """The nodes to close to other schedulers.

    One is closed if the pending pods that could go there would, together, leave too little for the held pods. One with
    exposed room is also closed while no pod waits for it, since Berth would hear of a new pod too late.
    """
    if not (rooms and pending):
        return {name for name, room in rooms.items() if room.is_exposed}
    future = _without_victims(run.state, rooms)
    nodes = future.nodes
    taken = {name: np.zeros(len(nodes)) for room in rooms.values() for name in room.held}
    is_wanted, is_urgent = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
    for shape, pods in pending.items():
        eligible = _eligible(future, shape)
        if run.wall < shape.urgent_until:  # whatever the room, since it can preempt
            is_urgent |= eligible
        rows = np.flatnonzero(resources.with_room(nodes, shape.requests, eligible))
        is_wanted[rows] = True
        fitting = np.minimum(resources.slots(nodes, shape.requests, rows), pods)
        for name, amount in shape.requests:
            if name in taken:
                taken[name][rows] += fitting * float(amount)

    def is_contested(row: int, room: HeldRoom) -> bool:
        there = nodes.rows[row].allocatable
        if UNWEIGHED in pending or any(
            taken[name][row] > max(0, there.get(name, 0) - held) for name, held in room.held.items()
        ):
            return True
        return room.is_exposed and not is_wanted[row]

    return {name for row, (name, room) in enumerate(rooms.items()) if not is_urgent[row] and is_contested(row, room)}


def _without_victims(state: State, rooms: Mapping[str, HeldRoom]) -> State:
    """A cluster of just these nodes, in this order, each as large as what will be free on it."""
    future = State(state.config)
    for name, room in rooms.items():
        free = dict(room.free)
        add(free, room.leaving.items())
        allocatable = {resource: amount for resource, amount in free.items() if amount > 0}
        future.nodes.put(replace(state.nodes.rows[state.nodes.row_of[name]], allocatable=allocatable))
    return future


def _eligible(state: State, foreign: ForeignShape) -> Mask:
    shape = Shape("", foreign.requests, foreign.node_rules, NO_POD_RULES, frozenset())
    return NodeAffinity().allowed(state, shape) & Taints().allowed(state, shape)

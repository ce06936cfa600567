"""The profile's placement: `spread` prefers the node left emptiest, and `pack` the one left fullest.

Where nodes have devices, `pack` first counts those that a placement would cost other pods: the ones that it strands,
and the ones that it takes from pods with less choice.
"""

import numpy as np

from scheduler.engine.cluster.demand import devices_in
from scheduler.engine.cluster.nodes import EVERY_ROW, Counts, NodeTable, Rows, Scores
from scheduler.engine.placing.scarcity import pressure
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.resources import CPU, is_device

NAME = "packing"
# Too small to outweigh a real difference in room.
_TIE_BREAK = 1e-12
# Against the parts that a node has left, of which each is at most 1.
_LOSS_WEIGHT, _IDLE_WEIGHT = 1000, 10
_MOST_DEVICES = 4
_COMPANIONS = (CPU, "memory")


def costs(run: Run, shape: Shape, rows: Rows) -> Scores:
    """These nodes' costs for one such pod, lowest best."""
    state, nodes = run.state, run.state.nodes
    placement = state.profiles[shape.profile].placement
    # Picking many rows out of each column costs more than working on all and picking once.
    before, after = (rows, EVERY_ROW) if 3 * len(rows) < len(nodes) else (EVERY_ROW, rows)
    cost = _tie_break(nodes, 1)[before].copy()
    for resource, amount in shape.requests:
        left = nodes.room(resource)[before] - float(amount)
        left *= _part_per_unit(nodes, resource, placement)[before]
        cost += left
    if devices := _devices(state, shape):
        cost += _tie_break(nodes, _LOSS_WEIGHT)[before]  # or the larger sums would round it away
    cost = cost[after]
    for device in devices:
        cost += _device_costs(run, device, shape, rows, None)
    return cost


def steps(run: Run, shape: Shape, rows: Rows, most: int) -> Scores:
    """For each of these nodes, how far its cost has moved after 0, 1, ... such pods. Scarcity is taken to stay."""
    state, earlier = run.state, np.arange(float(most))[:, None]
    placement = state.profiles[shape.profile].placement
    step = np.zeros(len(rows))
    for resource, amount in shape.requests:
        step -= float(amount) * _part_per_unit(state.nodes, resource, placement)[rows]
    moves: Scores = earlier * step
    for device in _devices(state, shape) if most > 1 else ():
        each = _device_costs(run, device, shape, rows, earlier)
        moves += each - each[0]
    return moves.T


def most_for_room(shape: Shape) -> float:
    """By how much two nodes' costs can differ when devices play no part."""
    return len(shape.requests)


def most_without_loss(run: Run, shape: Shape) -> float:
    """A cost above this means that devices are stranded, scarce, or idle beside a pod that has no use for them."""
    nodes, demand, most = run.state.nodes, run.state.demand, most_for_room(shape)
    for device, asked in devices_in(shape.requests):
        if together := demand.requests.get(device):
            most += (asked * _LOSS_WEIGHT + _largest(nodes, device)) * demand.pods[device] / together[device]
    return most


def unasked_devices(state: State, shape: Shape) -> Counts:
    """How many kinds of device each node has free that such a pod has no use for, and so might strand."""
    kinds, own = np.zeros(len(state.nodes), np.int64), dict(shape.requests)
    for device in _devices(state, shape):
        if device not in own:
            kinds += state.nodes.free(device) > 0
    return kinds


def _tie_break(nodes: NodeTable, weight: int) -> Scores:
    return nodes.derived(("tie break", weight), lambda: nodes.name_order().astype(np.float64) * _TIE_BREAK * weight)


def _part_per_unit(nodes: NodeTable, resource: str, placement: str) -> Scores:
    sign = 1 if placement == "pack" else -1
    return nodes.derived(("part", resource, sign), lambda: sign / np.maximum(nodes.allocatable(resource), 1))


def _largest(nodes: NodeTable, device: str) -> float:
    return nodes.derived(("largest", device), lambda: float(nodes.allocatable(device).max()))


def _rarities(nodes: NodeTable) -> dict[str, float]:
    """For each device, the part of the nodes that lack it. The rarest comes first."""

    def compute() -> dict[str, float]:
        lacking = {each: float(np.mean(nodes.allocatable(each) == 0)) for each in filter(is_device, nodes.offered)}
        return dict(sorted(lacking.items(), key=lambda item: (-item[1], item[0])))

    return nodes.derived("rarities", compute)


def _devices(state: State, shape: Shape) -> list[str]:
    """Those worth weighing: the pod's own, and then the ones that most pods ask for, and then the rarest."""
    offered = list(_rarities(state.nodes)) if state.profiles[shape.profile].placement == "pack" else []
    if len(offered) <= _MOST_DEVICES:
        return offered
    own = dict(devices_in(shape.requests))
    return sorted(offered, key=lambda device: (device not in own, -state.demand.pods[device]))[:_MOST_DEVICES]


def _device_costs(run: Run, device: str, shape: Shape, rows: Rows, earlier: Scores | None) -> Scores:
    """For the next pod. Given a column of how many like it come earlier to the node, a row of costs for each."""
    nodes, demand, requests = run.state.nodes, run.state.demand, dict(shape.requests)
    asked = float(requests.get(device, 0))

    def room(resource: str) -> Scores:
        now = nodes.room(resource).take(rows, mode="wrap")  # the quickest mode
        return now if earlier is None else now - float(requests.get(resource, 0)) * earlier

    free = room(device)
    if not (together := demand.requests.get(device)):  # no pod has shown what goes with it, so just keep clear
        return free * _part_per_unit(nodes, device, "pack")[rows] * (_IDLE_WEIGHT * (1 + _rarities(nodes)[device]))
    # A free device is usable if the node also has what pods ask for with one, on average.
    usable, still_usable = free, free - asked
    for resource in _COMPANIONS:
        if resource in together:
            per_unit, taken = together[device] / together[resource], float(requests.get(resource, 0))
            supported = room(resource)
            supported *= per_unit
            usable = np.minimum(usable, supported)
            supported -= taken * per_unit
            np.minimum(still_usable, supported, out=still_usable)
    cost = usable - still_usable  # the pod's own devices, which are the same anywhere, and those that it strands
    if asked and earlier is None:
        cost += asked * pressure(run, device, shape.profile, rows)
    cost *= _LOSS_WEIGHT
    cost += free  # the tightest fit, which keeps other nodes whole
    cost *= demand.pods[device] / together[device]  # in average pods' worth, since a unit can be a card or a MiB
    return cost

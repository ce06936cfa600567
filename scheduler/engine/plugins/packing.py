"""The profile's placement: `spread` prefers the node left emptiest, and `pack` the one left fullest.

Where nodes have devices, `pack` first counts those that a placement would cost other pods: the ones that it strands,
and the ones that it takes from pods with less choice.
"""

import numpy as np

from scheduler.engine.backlog import Shape
from scheduler.engine.demand import devices_in, is_device
from scheduler.engine.nodes import NodeTable, Rows, Scores
from scheduler.engine.plugins import resources
from scheduler.engine.run import Run
from scheduler.engine.scarcity import pressure
from scheduler.engine.state import State
from scheduler.model.resources import CPU, Amounts, Totals

NAME = "packing"
# Too small to outweigh a real difference in room.
_TIE_BREAK = 1e-12
# Against the parts that a node has left, of which each is at most 1.
_LOSS_WEIGHT, _IDLE_WEIGHT = 1000, 10
_MOST_DEVICES = 4
_COMPANIONS = (CPU, "memory")


def costs(run: Run, shape: Shape, rows: Rows, pods: int) -> Scores:
    """These nodes' costs for each such pod, lowest best. A node is to take as many of the pods as it can."""
    state, nodes = run.state, run.state.nodes
    placement = state.profiles[shape.profile].placement
    tie_break = nodes.derived("tie break", lambda: nodes.name_order().astype(np.float64) * _TIE_BREAK)
    cost = tie_break.copy()
    for resource, amount in shape.requests:
        left = nodes.free(resource) - float(amount)
        left *= _part_per_unit(nodes, resource, placement)
        cost += left
    if placement != "pack" or not (devices := _devices(state, shape.requests)):
        return cost[rows]
    cost += tie_break * _LOSS_WEIGHT  # or the larger sums would round it away
    cost, requests = cost[rows], dict(shape.requests)
    taken = np.minimum(resources.slots(nodes, shape.requests, rows), pods).astype(np.float64) if pods > 1 else 1.0
    for device in devices:
        cost += _device_costs(run, device, requests, rows, taken)
    return cost


def steps(nodes: NodeTable, requests: Amounts, placement: str, rows: Rows) -> Scores:
    """How the parts that these nodes have left move their costs with each further pod."""
    step = np.zeros(len(rows))
    for resource, amount in requests:
        step -= float(amount) * _part_per_unit(nodes, resource, placement)[rows]
    return step


def _part_per_unit(nodes: NodeTable, resource: str, placement: str) -> Scores:
    sign = 1 if placement == "pack" else -1
    return nodes.derived(("part", resource, sign), lambda: sign / np.maximum(nodes.allocatable(resource), 1))


def _devices(state: State, requests: Amounts) -> list[str]:
    """Those worth weighing: the pod's own, and then the ones that most pods ask for."""
    offered = state.nodes.derived("devices", lambda: sorted(filter(is_device, state.nodes.offered)))
    if len(offered) <= _MOST_DEVICES:
        return offered
    own = dict(devices_in(requests))
    return sorted(offered, key=lambda device: (device not in own, -state.demand.pods[device]))[:_MOST_DEVICES]


def _device_costs(run: Run, device: str, requests: Totals, rows: Rows, taken: Scores | float) -> Scores:
    nodes, demand = run.state.nodes, run.state.demand
    free = nodes.free(device)[rows].astype(np.float64)
    if not (together := demand.requests.get(device)):  # no pod has shown what goes with it, so just keep clear
        return free * _part_per_unit(nodes, device, "pack")[rows] * _IDLE_WEIGHT
    asked = float(requests.get(device, 0))
    # A free device is usable if the node also has what pods ask for with one, on average.
    usable, still_usable = free.copy(), free - asked * taken
    for resource in _COMPANIONS:
        if resource in together:
            per_unit = together[device] / together[resource]
            supported = nodes.free(resource)[rows] * per_unit
            np.minimum(usable, supported, out=usable)
            supported -= requests.get(resource, 0) * per_unit * taken
            np.minimum(still_usable, supported, out=still_usable)
    cost = usable - still_usable  # the pods' own devices, which are the same anywhere, and those that they strand
    cost *= _LOSS_WEIGHT / taken
    if asked:
        cost += pressure(run, device, rows) * (asked * _LOSS_WEIGHT)
    cost += free  # the tightest fit, which keeps other nodes whole
    cost *= demand.pods[device] / together[device]  # in average pods' worth, since a unit can be a card or a MiB
    return cost

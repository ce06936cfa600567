"""The engine alone, with no API server: what it costs to take in a backlog and to place all of it, in CPU time."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import NamedTuple

from scheduler.engine.cycle import cycle
from scheduler.engine.state import State
from scheduler.model.config import Config, Profile
from scheduler.model.errors import BerthError
from scheduler.model.gangs import GangKey, Membership, Topology
from scheduler.model.nodes import Node
from scheduler.model.pods import Pod
from scheduler.model.queues import QueueSpec
from scheduler.model.resources import CPU, PODS, Amounts
from scheduler.operator.main import GC_THRESHOLDS

_GPU, _MEMORY = "nvidia.com/gpu", "memory"
_GIB = 2**30
_NODE = {CPU: 96_000, _MEMORY: 768 * _GIB, PODS: 110}
_NODES_PER_DOMAIN = {"rack": 16, "block": 128, "zone": 1024}
_DIVISIONS, _DEPARTMENTS, _TEAMS = 10, 90, 900
_GPU_SHARE = 0.25  # of gangs and of lone pods. Half of the nodes have eight GPUs
_TOPOLOGY_GANG = 1024


class Cost(NamedTuple):
    """In CPU seconds."""

    intake: float
    cycles: list[float]


def measure_engine(nodes: int, pods: int, seed: int) -> dict[str, float]:
    figures = {}
    backlogs: dict[str, Callable[[Random], list[Pod]]] = {
        "Like gangs of 20": lambda random: like_gangs(pods, 20, random),
        "Like gangs of 500": lambda random: like_gangs(pods, 500, random),
        "Every pod differs": lambda random: differing_pods(pods, random),
    }
    for label, backlog in backlogs.items():
        random = Random(seed)
        cost = place_all(cluster(nodes, pods, random), backlog(random))
        figures[f"{label}: pods placed per second"] = pods / sum(cost.cycles)
        figures[f"{label}: pods taken in per second"] = pods / cost.intake
        figures[f"{label}: longest cycle, ms"] = 1000 * max(cost.cycles)
    gang = topology_gang(min(_TOPOLOGY_GANG, nodes))
    cost = place_all(cluster(nodes, pods, Random(seed)), gang)
    figures[f"A gang of {len(gang):,} on three topology levels: ms to decide"] = 1000 * sum(cost.cycles)
    return figures


def place_all(state: State, pods: list[Pod]) -> Cost:
    with _collecting_as_the_operator_does():
        began = time.process_time()
        for pod in pods:
            state.put_pod(pod)
        cost, is_due = Cost(time.process_time() - began, []), True
        while is_due:
            began = time.process_time()
            is_due = cycle(state, 0, time.monotonic).wake_at == 0
            cost.cycles.append(time.process_time() - began)
    if state.waiting:
        raise BerthError(f"{len(state.waiting):,} of {len(pods):,} pods found no room: use more nodes or fewer pods")
    return cost


def cluster(nodes: int, pods: int, random: Random) -> State:
    state = State(Config())
    for index in range(nodes):
        labels = {level: f"{level}-{index // size}" for level, size in _NODES_PER_DOMAIN.items()}
        state.put_node(Node(f"node-{index}", _NODE | ({} if index % 2 else {_GPU: 8}), labels))
    for spec in _queues(pods, random):
        state.put_queue(spec)
    return state


def like_gangs(pods: int, size: int, random: Random) -> list[Pod]:
    backlog: list[Pod] = []
    while members := min(size, pods - len(backlog)):
        team, requests = _any_team(random), _requests(random, random.randint(1, 32) * _GIB)
        membership = Membership(GangKey(team, f"gang-{len(backlog)}"), members)
        backlog += [_pod(len(backlog) + index, team, requests, membership) for index in range(members)]
    return backlog


def differing_pods(pods: int, random: Random) -> list[Pod]:
    """The serial number in each pod's memory makes it unlike any other."""
    return [
        _pod(serial, _any_team(random), _requests(random, random.randint(1, 32) * _GIB + serial), None)
        for serial in range(pods)
    ]


def topology_gang(members: int) -> list[Pod]:
    membership = Membership(GangKey("team-0", "training"), members, topology=Topology("zone", ("rack", "block")))
    requests = ((CPU, 8000), (_MEMORY, 64 * _GIB), (_GPU, 1), (PODS, 1))
    return [_pod(serial, "team-0", requests, membership) for serial in range(members)]


def _queues(pods: int, random: Random) -> Iterator[QueueSpec]:
    """Three levels. Guarantees cover part of a team's work, and limits are checked but are too high to stop any."""
    levels = (("division", _DIVISIONS), ("department", _DEPARTMENTS), ("team", _TEAMS))
    parents = [""]
    for level, size in levels:
        names = [f"{level}-{index}" for index in range(size)]
        for index, name in enumerate(names):
            is_guaranteed = level == "team" and random.random() < 0.2
            guaranteed = {CPU: 2000 * pods // _TEAMS, _GPU: pods // _TEAMS // 4} if is_guaranteed else {}
            limit = {CPU: 8000 * max(pods, _TOPOLOGY_GANG)} if random.random() < 0.2 else {}
            yield QueueSpec(name, parents[index % len(parents)], random.choice((1, 1, 2, 4)), guaranteed, limit)
        parents = names


def _any_team(random: Random) -> str:
    return f"team-{random.randrange(_TEAMS)}"


def _requests(random: Random, memory: int) -> Amounts:
    gpus = ((_GPU, 1),) if random.random() < _GPU_SHARE else ()
    return ((CPU, 250 * random.randint(1, 32)), (_MEMORY, memory), *gpus, (PODS, 1))


def _pod(serial: int, team: str, requests: Amounts, membership: Membership | None) -> Pod:
    name, profile = f"pod-{serial}", Profile().scheduler_name
    return Pod(name, team, name, requests, profile=profile, queue=team, membership=membership, created=serial)


@contextmanager
def _collecting_as_the_operator_does() -> Iterator[None]:
    before = gc.get_threshold()
    gc.collect()
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)

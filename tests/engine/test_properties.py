"""Seeded random histories. After every cycle the world itself checks capacity, limits and whole gangs."""

import copy
import time

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from scheduler.engine.cycle import cycle
from scheduler.engine.holding.lost_members import HOLD_SECONDS
from scheduler.engine.placing.placement import place
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.model.config import Config, Profile
from scheduler.model.pods import Phase
from tests.support.engine_world import EngineWorld, RecreatingWorld
from tests.support.histories import History


@st.composite
def worlds(draw, reserve_after=300, kind=EngineWorld):
    config = Config(
        profiles=(Profile(placement=draw(st.sampled_from(["pack", "spread"]))),), reserve_after=reserve_after
    )
    world = kind(config=config, budget=draw(st.sampled_from([1, 128])))
    history = History(world, draw(st.integers(0, 2**32)))
    for _ in range(draw(st.integers(8, 25))):
        with world.paused():
            for _ in range(history.random.choice([1, 1, 5])):
                history.step()
        world.wait(history.random.choice([1, 1, 1, 200]))
    world.wait(HOLD_SECONDS + 1)  # a fresh scheduler knows of no hold or back-off
    while world.state.vacancies or world.state.released or any(each.is_firm for each in world.state.promises):
        world.wait(HOLD_SECONDS)
    return world


def ledgers(state):
    nodes, neighbours = state.nodes, state.neighbours
    state.nominations.view_as(0)
    return copy.deepcopy(
        {
            "free": {
                (node.name, resource): int(nodes.free(resource)[row])
                for row, node in enumerate(nodes.rows)
                for resource in nodes.offered
            },
            "used": nodes.used,
            "capacity": (nodes.capacity, nodes.offered),
            "neighbours": (neighbours.holders, {query: neighbours.tally(query) for query in neighbours.queries.users}),
            "demand": (state.demand.requests, {key: each.amounts for key, each in state.demand.wants.items()}),
            "allocated": state.queues.allocated,
            "gangs": {key: (gang.census, set(gang.waiting), gang.running) for key, gang in state.gangs.items()},
            "pods": (set(state.bound), set(state.waiting), set(state.assumed)),
        }
    )


def causes(state):
    return {each.pod.name: each.wait and each.wait.reason for each in state.waiting.values()}


@settings(max_examples=120)
@given(worlds(reserve_after=10**6))
def test_incremental_state_equals_state_rebuilt_from_scratch(world):
    """So does what it decides: a fresh scheduler finds nothing that the running one overlooked."""
    rebuilt = world.rebuilt_state()
    plan = cycle(rebuilt, world.now, time.perf_counter, budget=10**6)
    assume(not rebuilt.doubted)  # only a running replica can know that a pod was in a Queue that has been deleted
    assert (plan.starts, plan.preemptions) == ([], [])
    assert ledgers(rebuilt) == ledgers(world.state)
    assert causes(rebuilt) == causes(world.state)


@settings(max_examples=40)
@given(worlds())
def test_every_waiting_pod_has_a_reason_and_rest_is_silent(world):
    pods = world.pods()
    for waiter in world.state.waiting.values():
        assert waiter.pod.phase is Phase.GATED or pods[waiter.pod.name].reason
    world.check_at_rest()


@settings(max_examples=40)
@given(worlds())
def test_rollback_restores_the_state_exactly(world):
    state = world.state
    for name, manifest in world.objects["Pod"].items():  # make room, so that trials place something
        if "nodeName" in manifest["spec"] and name.endswith(("1", "2", "3", "4", "5")):
            state.remove_pod(manifest["metadata"]["uid"])
    before, changes = ledgers(state), copy.deepcopy(state.changes)
    run = Run(state, world.now, time.perf_counter, 1)
    with Transaction(state) as transaction:
        for line in state.backlog.lines.values():
            place(run, transaction, line.applications[0])
            transaction.take_quota(line.account, line.asked)
        assert not state.backlog.lines or ledgers(state) != before
    assert (ledgers(state), state.changes) == (before, changes)


@settings(max_examples=40)
@given(worlds())
def test_an_emptied_cluster_leaves_nothing_behind(world):
    world.is_up = False
    for kind, objects in world.objects.items():
        for name in list(objects):
            world.delete(kind, name)
    world.cycle()
    state, backlog = world.state, world.state.backlog
    assert ledgers(state) == ledgers(EngineWorld().state)
    assert not any([backlog.lines, backlog.ready, backlog.untold, backlog.outdated, *backlog.blocked.values()])
    assert not any(
        [state.changes, state.promises, state.holds.by_node, state.tenants.pods, backlog.hopeful, backlog.turns]
    )


@settings(max_examples=40)
@given(worlds(reserve_after=10**6, kind=RecreatingWorld))
def test_with_victims_recreated_and_no_arrivals_evictions_stop(world):
    world.wait(1000)
    before = len(world.evicted)
    world.wait(10_000)
    assert len(world.evicted) == before

"""Preemption comes to rest, although every victim is created again."""

import random

import pytest

from scheduler.model.config import Config
from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import HIGH, expect, on, team
from tests.support.engine_world import RecreatingWorld
from tests.support.objects import gang, node, pod, queue
from tests.support.steps import BOUND, NO_ROOM, Create, Delete

TEAMS = ["a", "b", "c"]


def guaranteed(gpus, *names):
    return [queue(name, guaranteed={GPU: gpus}) for name in names]


def evictions_at_rest(world):
    world.wait(900)
    before = len(world.evicted)
    world.wait(900)
    assert len(world.evicted) == before
    return before


def test_two_queues_do_not_fight_over_the_one_large_node():
    world = RecreatingWorld(guaranteed(8, "a", "b"), node("n8", 8), node("n4a", 4), node("n4b", 4))
    Create([pod(f"{each}-low", 4, namespace=each) for each in "ab"]).run(world)
    Create([pod(f"{each}-high", 8, namespace=each, **HIGH) for each in "ab"]).run(world)
    assert evictions_at_rest(world) == 0
    expect(world, {"a-high": BOUND, "b-high": NO_ROOM, "?-low": BOUND})


# Guarantees, nodes, and pods by queue, size and priority. Each eviction is rightful, and they lead back to the start.
CIRCLES = [
    ({"a": 6, "b": 7}, [4, 7], [("a", 5, 1), ("a", 5, 0), ("b", 4, 0), ("b", 5, 1), ("a", 7, 2)]),
    (
        {"a": 4, "b": 5, "c": 6},
        [5, 3, 8],
        [("b", 4, 2), ("c", 7, 2), ("a", 2, 0), ("a", 4, 1), ("c", 5, 0), ("a", 5, 2), ("b", 6, 0)],
    ),
]


@pytest.mark.parametrize(("guarantees", "sizes", "work"), CIRCLES)
def test_rights_that_form_a_circle_are_not_used_again_while_other_queues_are_busy(guarantees, sizes, work):
    queues = [guaranteed(gpus, name) for name, gpus in guarantees.items()]
    world = RecreatingWorld(queues, [node(f"n{n}", size) for n, size in enumerate(sizes)])
    for serial, (name, gpus, priority) in enumerate(work):
        world.create(pod(f"p{serial}", gpus, namespace=name, priority=priority))
    before = evictions_at_rest(world)
    for serial in range(10):
        world.create(pod(f"busy{serial}", cpu=1, runs=5))
        world.wait(10)
    assert len(world.evicted) == before <= len(work)


@pytest.mark.parametrize("is_backlog", [False, True], ids=["new work", "work that was waiting"])
def test_a_queue_that_reclaimed_and_then_borrows_is_reclaimed_from(is_backlog):
    world = RecreatingWorld(guaranteed(4, "a", "b"), node("n1", 8), pod("large", 8, namespace="a"))
    later = pod("later", 4, namespace="b", **on("n2"))
    Create(pod("first", 4, namespace="b"), [later] * is_backlog).run(world)
    Create(team("a", 1, **on("n2")), node("n2", 4, unschedulable=True)).run(world)
    Delete("a-0").run(world)
    world.patch("Node", "n2", {"spec": {"unschedulable": False}})
    Create([later] * (not is_backlog)).run(world)
    expect(world, {"first": BOUND, "later": BOUND})
    world.create(pod("owed", 4, namespace="a", **on("n2")))
    expect(world, {"first": BOUND, "owed": BOUND, "later*": NO_ROOM})


def random_queues(draw):
    def guarantee():
        gpus, cpus = {GPU: draw.choice([3, 4, 5, 8, 8, 12])}, {"cpu": draw.choice([4, 8])}
        return draw.choice([gpus] * 5 + [gpus | cpus, cpus, {}])

    parents = [{}, {}, {}, {"parent": "org"}]
    return [queue(name, guaranteed=guarantee(), **draw.choice(parents)) for name in TEAMS] + [
        queue("org", guaranteed=guarantee())
    ]


def random_job(draw, name):
    gpus, size = draw.choice([1, 2, 4, 4, 5, 8, 8]), draw.choice([1, 1, 1, 1, 2, 3])
    priority = draw.choice([0, 0, 1, 2] if gpus < 8 else [0, 2, 3])
    options = {"namespace": draw.choice(TEAMS), "priority": priority, "cpu": draw.choice([1, 1, 5])}
    options |= {"stops": draw.choice([0, 30])}
    return gang(name, size, gpus, minimum=draw.randint(1, size), **options) if size > 1 else pod(name, gpus, **options)


@pytest.mark.parametrize("seed", range(60))
def test_whenever_jobs_stop_coming_and_going_evictions_stop(seed):
    draw = random.Random(seed)
    nodes = [node(f"n{n}", draw.choice([4, 4, 8]), cpu=16) for n in range(draw.randint(2, 5))]
    # A reservation can delay a preemptor until it lapses.
    world = RecreatingWorld(random_queues(draw), nodes, config=Config(reserve_for=20))
    for serial in range(16):
        if serial > 6 and draw.random() < 0.5:
            job = draw.choice(list(world.objects["Pod"])).partition("-")[0].partition(".")[0]
            with world.paused():
                Delete(f"{job}*").run(world)
        Create(random_job(draw, f"j{serial:02}")).run(world)
        evictions_at_rest(world)


def test_a_guarantee_of_cpus_takes_no_gpus_from_a_guarantee_of_gpus():
    queues = [guaranteed(8, "a"), queue("b", guaranteed={"cpu": 4})]
    world = RecreatingWorld(queues, node("n1", 8), node("n2", 4))
    Create(pod("a-low", 4, namespace="a"), pod("a-high", 8, namespace="a", **HIGH)).run(world)
    world.create(pod("b", 8, cpu=1, namespace="b"))
    assert evictions_at_rest(world) == 0

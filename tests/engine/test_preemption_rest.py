"""Preemption comes to rest, although every victim is created again."""

import random

import pytest

from scheduler.engine.work.applications import LONGEST_CHAIN
from scheduler.model.config import Config
from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import HIGH, expect, team
from tests.support.engine_world import RecreatingWorld
from tests.support.objects import foreign, gang, node, pod, queue, taint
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


class RestartingWorld(RecreatingWorld):
    """When a worker is evicted, its controller also deletes its launcher and creates that again."""

    def _evict(self, name):
        super()._evict(name)
        for old in [each for each in self.objects["Pod"] if each.startswith(f"launcher-{name[:2]}")]:
            namespace = self.objects["Pod"][old]["metadata"]["namespace"]
            self.delete("Pod", old)
            self.create(pod(f"launcher-{name[:2]}.{len(self.evicted)}", cpu=1, namespace=namespace))


def circle(guarantees, sizes, work, kind=RecreatingWorld):
    queues = [guaranteed(gpus, name) for name, gpus in guarantees.items()]
    world = kind(queues, [node(f"n{n}", size) for n, size in enumerate(sizes)])
    for serial, (name, gpus, priority) in enumerate(work):
        world.create(pod(f"launcher-p{serial}", cpu=1, namespace=name))
        world.create(pod(f"p{serial}", gpus, namespace=name, priority=priority))
    return world


@pytest.mark.parametrize("kind", [RecreatingWorld, RestartingWorld])
@pytest.mark.parametrize("case", CIRCLES)
def test_rights_that_form_a_circle_stop_although_the_queues_stay_busy(case, kind):
    world = circle(*case, kind)
    before = evictions_at_rest(world)
    for serial in range(12):
        Create([pod(f"{name}-cron{serial}", cpu=1, runs=30, namespace=name) for name in case[0]]).run(world)
        world.wait(300)
    assert len(world.evicted) == before <= LONGEST_CHAIN * len(case[2])


def test_the_end_of_a_chain_is_told_why_and_may_reclaim_again_after_a_day_of_new_work():
    world = circle(*CIRCLES[0])
    before = evictions_at_rest(world)
    assert any("evicting each other's pods in turn" in seen.message for seen in world.pods().values())
    world.wait(90_000)
    assert len(world.evicted) == before
    world.create(pod("new", cpu=1))
    assert before < evictions_at_rest(world) <= before + len(CIRCLES[0][2])


def test_a_victim_takes_back_its_guarantee_once_it_is_within_it():
    world = RecreatingWorld(guaranteed(4, "a", "b"), node("n1", 8), team("a", 2, 4))
    Create(team("b", 2, 4)).run(world)
    expect(world, {"a-*": {BOUND: 1, NO_ROOM: 1}, "b-*": {BOUND: 1, NO_ROOM: 1}})
    Create(node("n2", 4, taints=[taint("b")])).run(world)
    world.create(pod("borrower", 4, namespace="b", tolerations=[{"operator": "Exists"}]))
    with world.paused():
        Delete("a-0").run(world)
        world.create(foreign("other", "n1", 4))
    world.wait(1)
    expect(world, {"a-*": BOUND})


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

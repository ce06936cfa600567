"""Topology against a brute-force search, and over time. Single cases are in `tests/scenarios/topology.py`."""

import itertools
import random

import pytest

from tests.scenarios.shorthand import on
from tests.scenarios.topology import racks
from tests.support.engine_world import EngineWorld
from tests.support.objects import foreign, gang, pod, pods
from tests.support.operators import owned
from tests.support.steps import BOUND, NO_ROOM, Create, Expect, Says


def cages(world, prefix):
    return {seen.node[:2] for name, seen in world.pods().items() if name.startswith(prefix) and seen.node}


def fewest(room, count):
    sizes = range(1, len(room) + 1)
    return next(n for n in sizes if any(sum(each) >= count for each in itertools.combinations(room, n)))


@pytest.mark.parametrize("seed", range(60))
def test_a_gang_spans_the_fewest_blocks_and_in_them_the_fewest_racks(seed):
    draw = random.Random(seed)
    nodes = racks(**{block + rack: draw.randint(1, 3) for block in "abc" for rack in "123"})
    taken = {each["metadata"]["name"]: draw.choice([0, 0, 4, 8]) for each in nodes}
    room = {
        cage: sum((8 - gpus) // 4 for name, gpus in taken.items() if name[:2] == cage)
        for cage in {name[:2] for name in taken}
    }
    count = draw.randint(1, sum(room.values()))
    others = [foreign(f"on-{name}", name, gpus) for name, gpus in taken.items()]
    world = EngineWorld(nodes, others, gang("g", count, 4, preferred="rack,block"))
    used = cages(world, "g-")
    blocks = {cage[0] for cage in used}
    assert len(blocks) == fewest([sum(n for cage, n in room.items() if cage[0] == block) for block in "abc"], count)
    within = (
        room if len(blocks) == 1 and max(room.values()) >= count else {c: n for c, n in room.items() if c[0] in blocks}
    )
    assert len(used) == fewest(list(within.values()), count)


@pytest.mark.parametrize("kind", ["required", "preferred"])
def test_a_reservation_drains_one_domain(kind):
    counts = {"a1-0": 1, "a1-1": 8, "a2-0": 2, "a2-1": 3}
    world = EngineWorld(racks(a1=2, a2=2), [pods(f"p{name}", count, 1, **on(name)) for name, count in counts.items()])
    Create(gang("g", 2, 8, **{kind: "cage"})).run(world)
    world.wait(301)
    Expect({"g-*": Says(NO_ROOM, "The nodes are a2-0, a2-1.")}).run(world)


def test_a_preference_decides_between_equal_sets_of_victims():
    names = ["a1-0", "a2-0", "a1-1", "a2-1"]
    world = EngineWorld(racks(a1=2, a2=2), [pod(f"p{name}", 8, **on(name)) for name in names])
    Create(gang("g", 2, 8, preferred="cage", priority=10)).run(world)
    assert len(cages(world, "g-")) == 1


def test_a_promise_is_not_kept_across_domains_when_a_node_is_relabelled():
    world = EngineWorld(racks(a1=2), pods("low", 2, 8, stops=30))
    Create(gang("g", 2, 8, required="cage", priority=10)).run(world)
    world.patch("Node", "a1-1", {"metadata": {"labels": {"cage": "other"}}})
    world.wait(40)
    Expect({"g-*": NO_ROOM}).run(world)


def test_members_that_follow_a_finished_minimum_stay_together():
    world = EngineWorld(racks(a1=1, a2=1))
    members = owned("batch/v1", "Job", "job", gang("g", 3, 8, minimum=1, required="cage"))
    world.create(members[0])
    world.patch("Pod", "g-0", {"status": {"phase": "Succeeded"}})
    with world.paused():
        Create(members[1:]).run(world)
    world.wait(1)
    Expect({"g-[12]": {BOUND: 1, NO_ROOM: 1}}).run(world)


def test_the_domain_outlasts_the_member_that_declared_it():
    world = EngineWorld(
        racks(a1=3), pods("lead", 1, 8, gang="g", minimum=3, required="cage"), pods("w", 2, 8, gang="g")
    )
    Create(racks(b1=3)).run(world)
    world.delete("Pod", "lead-0", grace=30)
    world.start()
    world.create(pod("spare", 8, gang="g"))
    Expect({"spare": NO_ROOM}).run(world)


def test_like_gangs_that_borrow_reserved_room_leave_nothing_postponed():
    world = EngineWorld(racks(a1=1), pod("running", 1, priority=5), pod("large", 8))
    world.wait(400)
    with world.paused():
        for name in "gh":
            options = {"gang": name, "minimum": 2, "required": "cage", "priority": 5}
            Create(pod(f"{name}-0", 1, cpu=1, **options), pod(f"{name}-1", 1, cpu=2, **options)).run(world)
    world.wait(10)
    Expect({"[gh]-*": BOUND}).run(world)
    assert not world.state.backlog.postponed

"""Groups in the engine's own time. What needs no clock is in `tests/scenarios/dialects.py`."""

import random

import pytest

from tests.scenarios.dialects import driver, members, task
from tests.support.engine_world import EngineWorld
from tests.support.objects import node, pod
from tests.support.operators import PLUGINS, VOLCANO, member, pod_group, task_groups
from tests.support.steps import BOUND, NO_ROOM, NOT_ITS_TURN, Create, Expect


def expect(world, outcomes):
    Expect(outcomes).run(world)


@pytest.mark.parametrize(("own", "lasts"), [(0, 300), (60, 60), (9000, 300)])
def test_room_for_members_that_never_come_is_held_for_the_shorter_timeout_through_restarts(own, lasts):
    group, first = driver("a")
    group["spec"]["scheduleTimeoutSeconds"] = own
    world = EngineWorld(node("n1", cpu=5), group, first, pod("next", cpu=4))
    world.wait(lasts / 2)
    world.start()
    world.wait(lasts - 3 - world.now)
    expect(world, {"next": NOT_ITS_TURN})
    world.wait(5)
    world.start()
    expect(world, {"next": BOUND, "driver-a": BOUND})


@pytest.mark.parametrize("change", [{"minMember": 4}, None])
def test_a_running_gang_is_not_made_short_by_a_change_to_its_group(change):
    world = EngineWorld(node("n1", cpu=2), pod_group(VOLCANO, "g", minMember=2), members("g", 2, VOLCANO))
    if change:
        world.patch("PodGroup", "g", {"spec": change})
    else:
        world.delete("PodGroup", "g")
    Create(members("g", 2, VOLCANO, prefix="more"), pod("other", cpu=2)).run(world)
    world.start()
    world.wait(1000)
    assert not world.evicted


def test_a_gang_in_a_group_is_mended_and_released_like_any_other():
    world = EngineWorld(node("n1", cpu=1), node("n2", cpu=1), pod_group(PLUGINS, "g", minMember=2), members("g", 2))
    world.create(pod("older", cpu=1))
    world.delete("Pod", "g-0")
    world.create(member("spare", PLUGINS, "g"))
    expect(world, {"spare": BOUND, "older": NO_ROOM})
    world.delete("Node", world.pods()["spare"].node)
    world.delete("Pod", "spare")
    world.wait(310)
    expect(world, {"older": BOUND})


@pytest.mark.parametrize("seed", range(20))
def test_many_spark_applications_on_a_small_cluster_all_finish(seed):
    """Executors come a while after their driver, and an application ends once they have all run together."""
    draw = random.Random(seed)
    world = EngineWorld([node(f"n{n}", cpu=draw.choice([3, 4, 8])) for n in range(3)])
    executors = {}
    for name in (f"app{n:02}" for n in range(12)):
        count = draw.randint(1, 7)
        if draw.random() < 0.5:
            Create(driver(name, count + 1)).run(world)
            executors[name] = members(name, count)
        else:
            world.create(task(f"driver-{name}", name, "driver", task_groups(driver=1, worker=count)))
            executors[name] = [task(f"{name}-{n}", name, "worker") for n in range(count)]
    while executors:
        name = draw.choice([name for name in executors if world.pods()[f"driver-{name}"].node])
        if draw.random() < 0.2:
            world.start()
        Create(executors.pop(name)).run(world)
        expect(world, {f"{name}-*": BOUND})
        with world.paused():
            for each in [each for each in world.pods() if name in each]:
                world.delete("Pod", each)
        world.wait(5)
    assert not world.state.holds.by_node and not world.state.queues.allocated


def test_each_member_of_a_large_task_group_is_tried_once():
    groups = task_groups(worker=200)
    world = EngineWorld([node(f"n{n}", cpu=1) for n in range(200)], task("first", "g", "worker", groups))
    with world.paused():
        Create([task(f"w-{n}", "g", "worker", groups) for n in range(199)]).run(world)
    world.wait(1)
    expect(world, {"*": BOUND})
    assert sum(len(plan.plugin_seconds) for plan in world.plans) < 3 * 200

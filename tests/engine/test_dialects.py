"""Groups in the engine's own time. What needs no clock is in `tests/scenarios/dialects.py`."""

import random

import pytest

from scheduler.sandbox.manifests import GPU
from tests.scenarios.dialects import driver, members, task
from tests.scenarios.shorthand import expect
from tests.support.engine_world import EngineWorld
from tests.support.objects import node, pod, pods, taint
from tests.support.operators import PLUGINS, VOLCANO, member, owned, pod_group, task_groups
from tests.support.steps import BOUND, INCOMPLETE, NO_ROOM, NOT_ITS_TURN, Create, Delete, End, Says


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


def test_a_driver_that_is_relabelled_keeps_the_room_that_it_preempted():
    world = EngineWorld(node("n1", cpu=5), node("n2", cpu=5), pods("low", 2, cpu=5, stops=60))
    world.create(driver("a")[0])
    world.create(member("driver", PLUGINS, "a", priority=10))
    (promise,) = world.state.promises
    world.patch("Pod", "driver", {"metadata": {"labels": {"new": "label"}}})
    assert list(world.state.promises) == [promise]
    world.wait(61)
    expect(world, {"driver": BOUND})
    assert len(world.evicted) == 1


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


def workers(*numbers, **options):
    return [task(f"w-{n}", "app", "worker", task_groups(worker=4), **options) for n in numbers]


def test_a_task_groups_lost_member_is_replaced_first_and_the_gang_released_if_it_cannot_be():
    world = EngineWorld(node("n1", cpu=3), node("n2", cpu=1), workers(0, 1, 2, 3), pod("older", cpu=1))
    world.delete("Pod", "w-0")
    Create(workers(4)).run(world)
    expect(world, {"w-*": BOUND, "older": NO_ROOM})
    (lost,) = (name for name, seen in world.pods().items() if seen.node == "n2")
    world.delete("Node", "n2")
    world.delete("Pod", lost)
    Create(workers(5)).run(world)
    world.wait(310)
    expect(world, {"w-5": INCOMPLETE, "older": BOUND})


def test_executors_that_their_driver_lets_go_do_not_make_it_short():
    world = EngineWorld(node("n1", cpu=4), workers(0, 1, 2, 3), pod("other", cpu=4))
    Delete("w-[123]").run(world)
    world.wait(1000)
    assert not world.evicted


def test_a_task_groups_retries_start_together():
    world = EngineWorld(node("n1", cpu=4), owned("batch/v1", "Job", "job", workers(0, 1, 2, 3)))
    End("w-0").run(world)
    End("w-[123]", "Failed").run(world)
    Create(pod("other", cpu=3), owned("batch/v1", "Job", "job", workers(4, 5, 6))).run(world)
    expect(world, {"w-[456]": NO_ROOM})
    world.delete("Pod", "other")
    expect(world, {"w-[456]": BOUND})


def test_room_is_held_where_the_members_that_exist_may_go():
    world = EngineWorld(node("special", cpu=2, labels={"pool": "x"}), node("plain", cpu=8))
    Create(workers(0, 1, 2, 3, nodeSelector={"pool": "x"})).run(world)
    expect(world, {"w-*": NO_ROOM})


def test_held_room_stays_in_its_pool_through_a_restart():
    options = {"nodeSelector": {"pool": "x"}, "tolerations": [{"operator": "Exists"}]}
    world = EngineWorld(node("special", cpu=8, labels={"pool": "x"}, taints=[taint("x")]), node("plain"))
    for name in "ab":
        Create(driver(name, 6)[0], member(f"driver-{name}", PLUGINS, name, **options)).run(world)
    world.start()
    expect(world, {"driver-a": BOUND, "driver-b": NOT_ITS_TURN})


def test_a_job_that_is_created_again_leaves_no_hold_behind():
    old, new = owned("batch/v1", "Job", "job", workers(0, 1))
    new["metadata"]["ownerReferences"] = [old["metadata"]["ownerReferences"][0] | {"uid": "another"}]
    world = EngineWorld(node("n1", cpu=8), old)
    world.create(new)
    Delete("w-*").run(world)
    assert not world.state.holds.by_node


@pytest.mark.parametrize(
    "objects",
    [
        [node("gpu", 1, cpu=8), [node(f"n{n}", cpu=8) for n in range(3)], driver("a", 17, **{GPU: 1})],
        [
            [node("large", cpu=8), node("n1", cpu=4), node("n2", cpu=4), driver("a", 16)[0]],
            pod("driver-a", cpu=8, labels={"scheduling.x-k8s.io/pod-group": "a"}),
        ],
    ],
    ids=["one GPU among CPUs", "a large driver"],
)
def test_a_total_is_cut_into_pieces_that_the_nodes_can_hold(objects):
    expect(EngineWorld(objects), {"driver-a": BOUND})


def replica_set(revision, count, **options):
    members = pods(revision, count, cpu=1, labels={"pod-template-hash": revision}, **options)
    return owned("apps/v1", "ReplicaSet", f"web-{revision}", members)


def test_a_deployment_that_never_started_starts_as_its_newest_replica_set():
    world = EngineWorld(node("n1"), replica_set("old", 3, minimum=5, nodeSelector={"no": "such"}))
    *first, third, fourth = replica_set("new", 4, minimum=4)
    Create(first).run(world)
    expect(world, {"*": Says(INCOMPLETE, "delete the older ReplicaSets")})
    Create(third, fourth).run(world)
    expect(world, {"new-*": BOUND, "old-*": NO_ROOM})


def test_a_bad_update_does_not_take_a_deployment_down():
    world = EngineWorld(node("n1", cpu=4), replica_set("old", 4, minimum=4))
    world.delete("Pod", "old-3")
    Create(replica_set("new", 2, minimum=4, nodeSelector={"no": "such"}), pod("other", cpu=2)).run(world)
    world.wait(1000)
    assert not world.evicted

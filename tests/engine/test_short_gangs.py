"""Holds, releases and back-offs, in the engine's own time. `gangTimeout` is its default of 300 s."""

import pytest

from scheduler.kube.writes import binding_annotations
from scheduler.model.config import Config
from scheduler.model.waits import Reason, Wait
from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import expect
from tests.support.engine_world import EngineWorld, merge
from tests.support.objects import affinity, foreign, gang, node, pod, pods, queue, taint
from tests.support.steps import (
    AT_LIMIT,
    BOUND,
    INCOMPLETE,
    NO_ROOM,
    NOT_ITS_TURN,
    Create,
    Delete,
    End,
    On,
    Patch,
    Says,
)


def releases(world):
    return [release for plan in world.plans for release in plan.releases]


def spare(name="spare", gpus=4):
    return pod(name, gpus, gang="g", minimum=2)


@pytest.mark.parametrize("loss", [Delete("g-0"), End("g-0", "Failed")], ids=["deleted", "failed"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_lost_members_room_is_kept_for_its_replacement(loss, restarts):
    world = EngineWorld(node("n1", 8), gang("g", 2, 4))
    Create(pod("older", 4, priority=10, namespace="other")).run(world)
    loss.run(world)
    world.wait(10)
    if restarts:
        world.start()
    expect(world, {"older": NOT_ITS_TURN})
    world.create(spare())
    expect(world, {"spare": On("n1"), "older": NO_ROOM})
    assert not world.state.holds.by_node


def test_a_replacement_that_came_first_gets_the_room_when_the_member_has_ended():
    world = EngineWorld(node("n1", 8), gang("g", 2, 4), pod("older", 4))
    world.delete("Pod", "g-0", grace=30)
    world.create(spare())
    expect(world, {"spare": NO_ROOM})
    world.delete("Pod", "g-0")
    expect(world, {"spare": BOUND, "older": NO_ROOM})


def test_a_change_to_the_last_running_member_does_not_hide_the_loss():
    world = EngineWorld(node("n1", 8), gang("g", 2, 4))
    world.delete("Pod", "g-1")
    world.wait(60)
    world.patch("Pod", "g-0", {"metadata": {"labels": {"new": "label"}}})
    world.create(pod("large", 8, namespace="other"))
    world.wait(239)
    expect(world, {"large": NO_ROOM})
    world.wait(10)
    expect(world, {"large": BOUND})


def test_quota_is_held_too_and_a_hold_ends_after_30_s():
    world = EngineWorld(queue("default", limit={GPU: 8}), node("n1", 16), gang("g", 2, 4), pod("older", 4))
    world.delete("Pod", "g-0")
    world.wait(28)
    expect(world, {"older": AT_LIMIT})
    world.wait(3)
    expect(world, {"older": BOUND})


@pytest.mark.parametrize(
    "steps", [[Delete("g-*")], [End("g-0")], [Delete("g-2")]], ids=["all lost", "succeeded", "elastic"]
)
def test_nothing_is_held_for_a_gang_that_is_not_short(steps):
    world = EngineWorld(node("n1", 12), gang("g", 3, 4, minimum=2), pod("next", 4))
    for step in steps:
        step.run(world)
    expect(world, {"next": BOUND})


def crashed_after_three_binds(*meanwhile):
    world = EngineWorld(node("n1", 8))
    world.is_up = False
    Create(gang("g", 8, 1)).run(world)
    for placed in world.decide().starts[0].pods[:3]:
        merge(
            world.objects["Pod"][placed.name],
            {"spec": {"nodeName": "n1"}, "metadata": {"annotations": binding_annotations(placed)}},
        )
    world.stop()
    Create(meanwhile).run(world)
    world.start()
    return world


def test_after_a_crash_the_rest_bind_first():
    expect(
        crashed_after_three_binds(pods("lone", 5, 1, priority=10, preemptionPolicy="Never")),
        {"g-*": BOUND, "lone-*": NO_ROOM},
    )


def test_a_gang_that_never_started_whole_is_released_backs_off_and_is_all_or_nothing_again():
    world = crashed_after_three_binds(foreign("other", "n1", 5))
    world.wait(298)
    assert not releases(world)
    world.wait(3)
    (release,) = releases(world)
    assert len(release.victims) == 3 and "never started whole: 5 of its minimum of 8" in release.victims[0].message
    Create(pods("again", 3, 1, gang="g", minimum=8)).run(world)
    world.delete("Pod", "other")
    world.wait(50)
    expect(world, {"*": Says(INCOMPLETE, "backing off")})
    world.create(foreign("small", "n1", 1))
    world.wait(10)
    expect(world, {"[ga]*": Says(NO_ROOM, "7 of 8 members fit")})


def test_a_back_off_outlasts_slow_evictions():
    world = crashed_after_three_binds(foreign("other", "n1", 5))
    world.now += 301
    world.state.remove_pod(world.decide().releases[0].victims[0].pod.uid)
    world.now += 1000
    assert not world.decide().starts


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_that_ran_whole_is_released_only_once_waiting_work_can_use_its_room(restarts):
    world = EngineWorld(node("n1", 4), node("n2", 4), gang("g", 2, 4))
    world.delete("Node", "n1")
    world.delete("Pod", "g-0")
    Create(spare(), pod("too-large", 5)).run(world)
    if restarts:
        world.start()
    world.wait(1000)
    assert not releases(world)
    world.create(pod("fits", 4))
    world.wait(6)
    expect(world, {"fits": On("n2"), "spare": INCOMPLETE})
    assert "waiting work can use its room" in releases(world)[0].victims[0].message


def test_timeouts_and_back_offs_run_on_through_restarts():
    world = crashed_after_three_binds(foreign("other", "n1", 5))
    world.wait(200)
    world.start()
    world.wait(101)
    assert len(releases(world)) == 1
    Create(pods("again", 3, 1, gang="g", minimum=8)).run(world)
    world.delete("Pod", "other")
    world.wait(30)
    world.start()
    world.wait(25)
    expect(world, {"*": Says(INCOMPLETE, "backing off")})
    world.wait(10)
    expect(world, {"*": BOUND})


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("loss", [Delete("g-0"), End("g-0", "Failed")], ids=["deleted", "failed"])
def test_a_gang_whose_lost_member_is_never_replaced_gives_way_to_waiting_work(loss, restarts):
    world = EngineWorld(node("n1", 8), gang("g", 2, 4))
    loss.run(world)
    world.wait(1000)
    if restarts:
        world.start()
    assert not releases(world)
    world.create(pod("next", 8))
    world.wait(6)
    expect(world, {"next": BOUND})
    assert "1 of its minimum of 2 went unreplaced" in releases(world)[0].victims[0].message


def test_a_gang_that_is_winding_down_is_left_alone():
    world = EngineWorld(node("n1", 8), gang("g", 2, 4), pod("next", 8))
    End("g-0").run(world)
    world.delete("Pod", "g-0")
    world.wait(1000)
    expect(world, {"g-1": BOUND, "next": NO_ROOM})


def test_a_member_that_is_always_refused_releases_its_gang_and_each_back_off_is_longer():
    world, times = EngineWorld(node("n1", 8)), []
    world.is_up = False
    Create(spare("denied"), spare("mate")).run(world)
    while len(times) < 3:
        plan = world.decide()
        for placed in (placed for start in plan.starts for placed in start.pods):
            if placed.name == "denied":
                world.state.refuse(placed.uid, Wait(Reason.SCHEDULER_ERROR, "No", ""), world.now)
        for release in plan.releases:
            times.append(world.now)
            assert "never started whole" in release.victims[0].message
            world.state.remove_pod(release.victims[0].pod.uid)
            world.create(spare(f"mate-{len(times)}"))
        world.now = world.now if world.state.changes else plan.wake_at
    assert times[0] == 300 and times[1] - times[0] >= 360 and times[2] - times[1] >= 420


def test_a_refused_member_can_preempt_while_its_first_room_is_still_held():
    world = EngineWorld(node("n1", 8), node("n2", 4), pod("low", 4, stops=60))
    with world.paused():
        Create(gang("g", 2, 4, priority=10)).run(world)
        bound, refused = world.decide().starts[0].pods
        world._bind(bound)
        world.state.refuse(refused.uid, None, world.now)
        world.create(foreign("other", "n1", 4))
    world.wait(100)
    expect(world, {refused.name: On("n2")})


def short_gangs(*names):
    """Each has one member running on a node of its own, and a replacement with nowhere to go."""
    world = EngineWorld(
        [node(f"{name}{n}", 4) for name in names for n in range(2)], [gang(name, 2, 4) for name in names]
    )
    for name in names:
        world.delete("Node", f"{name}0")
        world.delete("Pod", f"{name}-0")
    return world


def test_one_waiting_pod_releases_one_gang_however_slowly_that_ends():
    world = short_gangs(*"abc")
    Create([pod(f"{name}-spare", 5, gang=name, minimum=2) for name in "abc"], pod("waiting", 1)).run(world)
    world.now += 301
    found = []
    for _ in range(10):
        found += world.decide().releases
        world.now += 5
    assert len(found) == 1


def test_of_two_short_gangs_one_is_released_to_mend_the_other():
    world = short_gangs("a", "b")
    Create([pod(f"{name}-spare", 4, gang=name, minimum=2) for name in "ab"]).run(world)
    world.wait(1000)
    assert len(releases(world)) == 1
    expect(world, {"*": {BOUND: 2, INCOMPLETE: 1}})


def test_each_spell_of_being_short_has_its_own_timeout():
    world = EngineWorld(node("n1", 8), gang("g", 2, 4), pod("odd", gang="g", queue="nowhere"), pod("waiting", 4))
    for lost, replacement in (("g-0", "first"), ("g-1", "second")):
        world.delete("Pod", lost, grace=30)
        world.create(spare(replacement))
        world.wait(20)
        world.delete("Pod", lost)
        world.wait(1000)
    assert not releases(world)


def test_a_gang_that_never_started_whole_is_released_although_its_members_have_changed():
    world = EngineWorld(node("n1", 8))
    world.is_up = False
    Create(gang("g", 2, 4)).run(world)
    first, second = world.decide().starts[0].pods
    world.state.put_pod(first)
    world.state.remove_pod(second.uid)
    world.create(spare(gpus=8))
    world.decide()
    world.now += 301
    assert "never started whole" in world.decide().releases[0].victims[0].message


LOSSES = {
    "silent": Patch("Node", "n1", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    "tainted": Patch("Node", "n1", {"spec": {"taints": [taint("node.kubernetes.io/unreachable")]}}),
    "deleted": Delete("n1", "Node"),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_pod_past_its_grace_period_on_a_lost_node_takes_no_quota(loss, restarts):
    world = EngineWorld(queue("default", limit={GPU: 16}), node("n1", 8), node("n2", 8), gang("g", 2, 8))
    (stuck,) = (name for name, seen in world.pods().items() if seen.node == "n1")
    Create(node("n3", 8)).run(world)
    loss.run(world)
    world.delete("Pod", stuck, grace=30)
    world.create(spare(gpus=8))
    world.wait(25)
    expect(world, {"spare": AT_LIMIT})
    if restarts:
        world.start()
    world.wait(10)
    expect(world, {"spare": On("n3")})
    world.patch("Pod", stuck, {"metadata": {"labels": {"changed": "yes"}}})
    assert world.state.queues.running("default")[GPU] == 16
    world.delete("Pod", stuck)
    assert world.state.queues.running("default")[GPU] == 16


def test_a_pod_that_is_stuck_on_a_working_node_keeps_its_quota_until_the_node_is_lost():
    world = EngineWorld(queue("default", limit={GPU: 8}), node("n1", 8), pod("stuck", 8))
    world.delete("Pod", "stuck", grace=30)
    Create(node("n2", 8), pod("next", 8)).run(world)
    world.wait(1000)
    expect(world, {"next": AT_LIMIT})
    LOSSES["silent"].run(world)
    expect(world, {"next": On("n2")})


def overdue_gangs(count):
    """Each has lost a member, whose replacement is too large for any room that a release would free."""
    nodes = [node(f"n{n}", 8) for n in range(count)]
    others = [foreign(f"other{n}", f"n{n}", 4) for n in range(count)]
    world = EngineWorld(nodes, others, [gang(f"g{n}", 2, 2) for n in range(count)])
    with world.paused():
        for n in range(count):
            world.delete("Pod", f"g{n}-1")
            world.create(pod(f"g{n}-2", 2, cpu=n + 1, gang=f"g{n}", minimum=2, affinity=affinity({"app": "none"})))
    world.wait(400)
    assert len(world.state.short_gangs) == count and not releases(world)
    return world


def test_short_gangs_past_their_timeout_cost_nothing_while_nothing_changes():
    world = overdue_gangs(20)
    world.plans.clear()
    world.wait(3600)
    assert len(world.plans) == 1 and not world.plans[0].applications_tried


def test_a_release_counts_room_that_is_nominated_to_a_lower_priority():
    nominee = pod("nominee", 4, schedulerName="other") | {"status": {"nominatedNodeName": "n2"}}
    world = EngineWorld(node("n1", 4), node("n2", 4), gang("g", 2, 4), config=Config(reserve_after=10**6))
    world.delete("Node", "n1")
    world.delete("Pod", "g-0")
    Create(nominee, pod("wanted", 4, priority=10, namespace="other"), spare()).run(world)
    world.wait(100)
    world.create(pod("last-tried", 99))
    world.wait(400)
    expect(world, {"wanted": On("n2")})

"""Berth's own defence, where it turns on time or on what a running leader remembers."""

import pytest

from scheduler.model import names
from scheduler.model.moments import moment
from tests.scenarios.shorthand import HIGH, expect, team
from tests.scenarios.trust import priority_class
from tests.support.engine_world import EngineWorld
from tests.support.objects import GPU, budget, gang, node, pod, queue
from tests.support.operators import VOLCANO, member, pod_group
from tests.support.steps import AT_LIMIT, BOUND, GONE, NO_ROOM, Says


def charges(world):
    return {pod.name: pod.queue for pod in world.state.bound.values()}


def test_a_running_leader_keeps_a_charge_whatever_becomes_of_the_queue():
    world = EngineWorld(node("n1", 8), [queue(name) for name in "abc"], [team(name, 1) for name in "abcd"])
    world.patch("Queue", "a", {"spec": {"namespaces": ["other"]}})
    world.delete("Queue", "b")
    world.create(queue("child", parent="c"))
    world.create(queue("d"))
    for name in "abcd":
        world.patch("Pod", f"{name}-0", {"status": {"phase": "Running"}, "metadata": {"labels": {"new": "label"}}})
    assert charges(world) == {"a-0": "a", "b-0": "b", "c-0": "c", "d-0": "default"}


def test_a_running_leader_ignores_edits_to_what_it_wrote():
    group = pod_group(VOLCANO, "g", minMember=1)
    world = EngineWorld(node("n1", 8), priority_class("top", 100), group, member("low", VOLCANO, "g", gpus=8))
    before = next(iter(world.state.bound.values())).membership
    forged = {names.RUN_PRIORITY: "100", names.GANG_RUN: "other", names.ELASTIC: "true", names.RUN_MINIMUM: "9"}
    world.patch("Pod", "low", {"metadata": {"annotations": forged, "labels": {"new": "label"}}})
    assert next(iter(world.state.bound.values())).membership == before
    world.create(pod("high", 8, **HIGH))
    expect(world, {"high": BOUND, "low": GONE})


def test_a_forged_pod_that_changes_before_a_cycle_is_checked_all_the_same():
    world = EngineWorld(node("n1", 8), queue("b"))
    with world.paused():
        world.create(pod("forged", 1, nodeName="n1", annotations={names.ADMITTED_QUEUE: "b"}))
        world.patch("Pod", "forged", {"metadata": {"labels": {"new": "label"}}})
    world.settle()
    assert charges(world) == {"forged": "default"}


def test_a_forged_member_that_goes_before_a_cycle_leaves_no_hold():
    world = EngineWorld(node("n1", 8), queue("b"), gang("g", 1))
    with world.paused():
        world.create(pod("waits", 9, gang="g", minimum=3))
        world.create(pod("forged", 100, gang="g", nodeName="nosuch", annotations={names.ADMITTED_QUEUE: "b"}))
        world.delete("Pod", "forged")
    world.settle()
    assert "b" not in world.state.queues.allocated


def test_a_pre_bound_pod_is_charged_once_a_kubelet_has_it():
    world = EngineWorld(queue("a", limit={GPU: 1}), pod("early", 1, namespace="a", nodeName="n1"))
    assert charges(world) == {"early": ""}
    world.create(node("n1", 8))
    world.patch("Pod", "early", {"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}})
    world.create(pod("more", 1, namespace="a"))
    expect(world, {"more": AT_LIMIT})


def test_a_pre_bound_pod_is_charged_although_its_namespace_has_no_one_queue():
    queues = queue("x", namespaces=["a"]), queue("y", namespaces=["a"]), queue("org", namespaces=["b"])
    placed = [pod(name, namespace=name[0], nodeName="n1") for name in ("a", "b")]
    asks = pod("asks", namespace="a", queue="y", nodeName="n1")
    world = EngineWorld(node("n1"), queues, queue("leaf", parent="org", namespaces=["c"]), placed, asks)
    assert charges(world) == {"a": "x", "b": "org", "asks": "y"}


def test_new_members_do_not_renew_a_gangs_min_runtime():
    queues = queue("a", minRuntime="10m"), queue("b", guaranteed={GPU: 8})
    world = EngineWorld(node("n1", 8), queues, gang("g", 2, 4, namespace="a"))
    world.wait(540)
    world.create(pod("g-new", namespace="a", gang="g"))
    world.create(pod("owed", 8, namespace="b"))
    expect(world, {"g-*": BOUND, "owed": Says(NO_ROOM, f"wait until {moment(600)}")})
    world.wait(62)
    expect(world, {"g-*": GONE, "owed": BOUND})


def test_a_shared_queue_names_no_disruption_budget():
    low = pod("low", 8, namespace="a", labels={"app": "x"})
    kept = budget("secret", {"app": "x"}, keeps=1, of=1, namespace="a")
    world = EngineWorld(node("n1", 8), queue("shared", namespaces=["a", "b"]), low, kept)
    world.create(pod("high", 8, namespace="b", **HIGH))
    expect(world, {"high": Says(NO_ROOM, "a disruption budget on this queue's pods")})


@pytest.mark.parametrize(("value", "expected"), [(2000, 1000), (500, 500), (None, 1000)])
def test_a_gang_keeps_its_priority_through_a_restart_when_its_class_is_replaced(value, expected):
    group = pod_group(VOLCANO, "g", minMember=1, priorityClassName="prod")
    world = EngineWorld(node("n1", 8), priority_class("prod", 1000), group, member("honest", VOLCANO, "g"))
    world.delete("PriorityClass", "prod")
    world.create(priority_class("prod", value) if value else priority_class("top", 5000))
    world.start()
    assert [each.priority for each in world.state.bound.values()] == [expected]


def test_an_administrators_class_is_not_taken_for_the_charts():
    urgent = pod("urgent", priority=10**9)
    expect(EngineWorld(node("n1"), priority_class("berth-urgent", 10**9), urgent), {"urgent": BOUND})

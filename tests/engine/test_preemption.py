"""Preemption in the engine's own time. What needs no clock is in `tests/scenarios/preemption.py`."""

import pytest

from scheduler.model.waits import Reason, Wait
from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import HIGH, expect
from tests.support.engine_world import EngineWorld, RecreatingWorld
from tests.support.objects import affinity, anti_affinity, budget, foreign, gang, node, pod, pods, queue, spread, taint
from tests.support.steps import AT_LIMIT, BOUND, INCOMPLETE, NO_ROOM, Create, On, Says


def evicted(world):
    return [each["metadata"]["name"] for each in world.evicted]


def nomination(world, name):
    return world.objects["Pod"][name].get("status", {}).get("nominatedNodeName")


def searches(world):
    return sum(len(plan.victim_searches) for plan in world.plans)


@pytest.mark.parametrize("is_down_at_the_end", [False, True])
def test_a_restart_while_the_victim_ends_costs_no_second_eviction(is_down_at_the_end):
    world = EngineWorld(node("n1", 8), node("n2", 8), pods("low", 2, 8, stops=60))
    world.create(pod("high", 8, **HIGH))
    promised = nomination(world, "high")
    world.create(pod("rival", 8, namespace="other"))
    world.wait(30)
    world.stop()
    world.now += 100 * is_down_at_the_end
    world.start()
    world.wait(31)
    expect(world, {"high": On(promised), "rival": NO_ROOM})
    assert len(world.evicted) == 1


def test_preemptors_share_one_large_victim():
    world = EngineWorld(node("n1", 8), node("n2", 8), pods("low", 2, 8, stops=30))
    Create(pods("high", 8, 1, **HIGH)).run(world)
    world.wait(31)
    expect(world, {"high-*": BOUND})
    assert len(world.evicted) == 1


def test_a_preemptor_does_not_wait_for_its_neighbours_victim():
    world = EngineWorld(
        queue("default", limit={GPU: 8}), node("n1", 8), pod("slow", 4, stops=600), pod("quick", 4, stops=5)
    )
    Create(pods("high", 2, 4, **HIGH)).run(world)
    world.wait(6)
    expect(world, {"high-*": {BOUND: 1, NO_ROOM: 1}})


def test_room_that_is_being_freed_anyway_costs_no_eviction():
    world = EngineWorld(node("n1", 8), node("n2", 8), pods("low", 2, 8))
    world.delete("Pod", "low-0", grace=30)
    world.create(pod("high", 8, **HIGH))
    world.delete("Pod", "low-0")
    expect(world, {"high": BOUND})
    assert not world.evicted


def test_room_that_another_queue_frees_goes_by_the_usual_order():
    world = EngineWorld(node("n1", 8), node("n2", 8), pod("low", 8), pod("theirs", 8, namespace="other"))
    world.delete("Pod", "theirs", grace=30)
    Create(pod("next", 8, namespace="other"), pod("high", 8, **HIGH)).run(world)
    world.delete("Pod", "theirs")
    expect(world, {"high": BOUND, "next": BOUND})


def test_a_victim_that_is_stuck_is_given_up_on():
    world = EngineWorld(node("n1", 8), node("n2", 8), pod("older", 8), pod("stuck", 8, stops=30))
    world.create(pod("high", 8, **HIGH))
    world._ends.clear()
    world.wait(80)
    assert evicted(world) == ["stuck"]
    world.wait(30)
    expect(world, {"high": BOUND})


@pytest.mark.parametrize(
    "blow",
    [
        lambda world: world.patch("Node", "n1", {"spec": {"unschedulable": True}}),
        lambda world: world.delete("Node", "n1"),
        lambda world: world.create(foreign("other", "n1", 1)),
        lambda world: world.create(queue("default", limit={GPU: 4})),
    ],
    ids=["cordon", "node lost", "taken", "limit"],
)
def test_a_preemptor_that_can_no_longer_run_drops_its_claim(blow):
    world = EngineWorld(node("n1", 8), pod("low", 8, stops=600))
    world.create(pod("high", 8, **HIGH))
    assert nomination(world, "high") == "n1"
    blow(world)
    world.wait(11)
    assert not nomination(world, "high") and not world.state.holds.by_node


def test_a_victim_that_comes_back_cannot_close_the_node_again():
    hostile = {"affinity": anti_affinity({"app": "x"}), "stops": 30}
    world = EngineWorld(node("n1", 8), pod("low", 1, **hostile))
    Create(pod("high", 1, labels={"app": "x"}, **HIGH), pod("again", 1, **hostile)).run(world)
    world.wait(31)
    expect(world, {"high": BOUND, "again": NO_ROOM})
    assert evicted(world) == ["low"]


def test_a_pod_is_preempted_as_soon_as_its_min_runtime_is_over():
    world = EngineWorld(queue("default", minRuntime="2m"), node("n1", 8), pod("low", 8))
    world.create(pod("high", 8, **HIGH))
    expect(world, {"high": Says(NO_ROOM, "wait until 1970-01-01 00:02:00 UTC")})
    world.wait(119 - world.now)
    assert not world.evicted
    world.wait(2)
    expect(world, {"high": BOUND})


def test_a_min_runtime_may_end_beyond_the_calendar():
    world = EngineWorld(queue("default", minRuntime="999999999h"), node("n1", 8), pod("low", 8))
    world.create(pod("high", 8, **HIGH))
    expect(world, {"high": Says(NO_ROOM, "wait until 9999-12-31")})


def test_a_budget_is_counted_across_preemptors_and_looked_at_again_when_it_changes():
    labels = {"app": "x"}
    world = EngineWorld(node("n1", 4), pods("low", 4, 1, labels=labels), budget("keep", labels, keeps=3, of=4))
    with world.paused():
        Create(pods("high", 2, 1, **HIGH)).run(world)
    world.cycle()
    world.patch("PodDisruptionBudget", "keep", {"status": {"disruptionsAllowed": 0}})
    expect(world, {"high-0": BOUND, "high-1": Says(NO_ROOM, "disruption budget default/keep")})
    world.wait(400)
    expect(world, {"high-1": Says(NO_ROOM, "as they drain, and disruption budget default/keep")})
    world.delete("PodDisruptionBudget", "keep")
    expect(world, {"high-*": BOUND})


def test_a_pod_under_two_budgets_is_never_chosen():
    labels = {"app": "x"}
    world = EngineWorld(
        node("n1", 1), pod("low", 1, labels=labels), [budget(each, labels, keeps=0, of=5) for each in "ab"]
    )
    world.create(pod("high", 1, **HIGH))
    expect(world, {"high": Says(NO_ROOM, "disruption budget"), "low": BOUND})


def test_after_a_refusal_midway_the_freed_room_is_kept_and_another_victim_found():
    world = EngineWorld(node("n1", 12), pods("low", 3, 4))
    with world.paused():
        world.create(pod("high", 8, **HIGH))
        first, refused = (each.pod for each in world.decide().preemptions[0].victims)
        world.delete("Pod", first.name)
        world.state.spare(refused.uid, world.now + 30)
        world.create(pod("again", 4))
    world.wait(1)
    expect(world, {"high": BOUND, refused.name: BOUND, "again": NO_ROOM})


def test_a_preemptor_whose_binding_is_refused_evicts_no_more():
    world = EngineWorld(node("n1", 8), pod("low", 8, stops=5))
    world.create(pod("high", 8, **HIGH))
    with world.paused():
        world.delete("Pod", "low")
        world.state.refuse(world.decide().starts[0].pods[0].uid, Wait(Reason.SCHEDULER_ERROR, "No", ""), world.now)
        world.create(pod("again", 8))
    world.wait(100)
    assert evicted(world) == ["low"]


def test_an_evicted_gang_starts_again_only_as_a_whole():
    world = EngineWorld(node("n1", 8), gang("g", 2, 4))
    with world.paused():
        world.create(pod("high", 4, **HIGH))
        first, second = (each.pod.name for each in world.decide().preemptions[0].victims)
        world.delete("Pod", first)
        Create(pod("again", 4, gang="g", minimum=2), node("n2", 4)).run(world)
    world.wait(1)
    expect(world, {"high": BOUND, "again": Says(INCOMPLETE, "being evicted")})
    world.delete("Pod", second)
    expect(world, {"again": Says(INCOMPLETE, "needs 2 members")})


def test_a_short_gang_preempts_only_for_all_that_it_lacks():
    world = EngineWorld(node("n1", 4), node("n2", 8), gang("g", 3, 4, **HIGH))
    Create(node("n3", 4), pod("low-0", 4)).run(world)
    with world.paused():
        world.delete("Node", "n2")
        for name in [name for name, seen in world.pods().items() if seen.node == "n2"]:
            world.delete("Pod", name)
    Create(pods("spare", 2, 4, gang="g", minimum=3, **HIGH)).run(world)
    assert not world.evicted
    world.create(node("n4", 8, unschedulable=True))
    Create(pod("low-1", 8, tolerations=[{"operator": "Exists"}])).run(world)
    world.patch("Node", "n4", {"spec": {"unschedulable": False}})
    expect(world, {"spare-*": On("n4"), "low-0": BOUND})


def test_a_replacement_waits_for_its_own_members_room():
    world = EngineWorld(node("n1", 12), gang("g", 2, 4, **HIGH), pod("low", 4))
    world.delete("Pod", "g-0", grace=30)
    Create(pod("spare", 4, gang="g", minimum=2, **HIGH)).run(world)
    world.delete("Pod", "g-0")
    expect(world, {"spare": BOUND, "low": BOUND})


def test_lower_priority_does_not_take_the_free_part_of_a_preemptors_room():
    world = EngineWorld(node("n1", 8), pod("low", 4, stops=5))
    with world.paused():
        Create(pod("high", 8, **HIGH), pod("small", 4)).run(world)
    world.wait(6)
    assert evicted(world) == ["low"]


def test_a_victims_event_names_the_queue_but_no_other_namespaces_workload():
    world = EngineWorld(queue("a", guaranteed={GPU: 4}), node("n1", 8), pods("low", 2, 4))
    Create(pod("secret", 4, namespace="a"), pod("urgent", 4, **HIGH)).run(world)
    assert [each.victims[0].message for plan in world.plans for each in plan.preemptions] == [
        "Evicted to make room for a pod in queue a. "
        "Queue a is taking back its guarantee of 4 nvidia.com/gpu, and queue default has no guarantee.",
        "Evicted to make room for pod urgent in queue default. Its priority of 10 is above this pod's 0.",
    ]


def test_work_that_cannot_preempt_is_not_searched_for_again_as_pods_come_and_go():
    world = EngineWorld(queue("a", limit={GPU: 8}), node("n1", 8), foreign("other", "n1", 4), pod("low", 4))
    Create([pod(f"high-{n}", 8, cpu=n + 1, **HIGH) for n in range(20)], pod("past", 9, namespace="a")).run(world)
    before = searches(world)
    for _ in range(5):
        world.create(pod("brief"))
        world.delete("Pod", "brief")
    assert searches(world) == before == 20
    expect(world, {"high-*": NO_ROOM, "past": AT_LIMIT})


def test_priority_and_reclaim_do_not_take_turns_for_ever():
    world = RecreatingWorld(node("n1", 8), [queue(name, guaranteed={GPU: 4}) for name in "ab"])
    for name in "ab":
        world.create(pod(f"{name}-low", 4, cpu=40, namespace=name, stops=30))
        world.create(pod(f"{name}-high", 8, cpu=40, namespace=name, stops=30, **HIGH))
    world.wait(3600)
    assert len(world.evicted) <= 2


def test_a_pod_does_not_evict_its_way_to_being_the_first_of_its_group():
    labels, zones = {"app": "x"}, [node(f"n{n}", 8, labels={"zone": str(n)}) for n in range(2)]
    world = RecreatingWorld(zones, foreign("other", "n0", 4), pod("low", 1, labels=labels, stops=30))
    world.create(pod("high", 8, labels=labels, affinity=affinity(labels, "zone"), **HIGH))
    assert not world.evicted


def test_a_preemptor_whose_victims_keep_undoing_its_plan_gives_up():
    labels, zones = {"app": "x"}, [node(f"n{n}", 8, labels={"zone": str(n)}) for n in range(2)]
    low = pod("low", 1, labels=labels, stops=30, nodeSelector={"zone": "0"})
    world = RecreatingWorld(zones, foreign("other", "n1", 8), low, foreign("port", "n0", 3))
    world.create(pod("high", 4, labels=labels, topologySpreadConstraints=spread(labels, "zone"), **HIGH))
    world.wait(3600)
    assert 1 <= len(world.evicted) <= 3


def test_a_pod_that_is_stuck_on_a_lost_node_does_not_make_its_queue_a_borrower():
    world = EngineWorld(
        [queue(name, guaranteed={GPU: 8}) for name in "ab"], node("n1", 8), pod("old", 8, namespace="b")
    )
    world.delete("Pod", "old", grace=30)
    world.patch("Node", "n1", {"spec": {"taints": [taint("node.kubernetes.io/unreachable")]}})
    Create(node("n2", 8), pod("new", 8, namespace="b")).run(world)
    world.wait(200)
    world.create(pod("a", 8, namespace="a"))
    expect(world, {"new": BOUND, "a": NO_ROOM})


def test_a_member_that_is_spared_before_its_bind_is_seen_is_one_tenant():
    world = EngineWorld(node("n1", 8))
    with world.paused():
        world.create(pod("p", 1))
        (placed,) = world.decide().starts[0].pods
        world.state.begin_evicting([placed])
        world.state.spare(placed.uid)
        world.state.put_pod(placed)
    assert world.state.tenants.pods == [placed]


@pytest.mark.parametrize(
    ("guaranteed", "victim", "why"),
    [
        ({GPU: 32}, {"cpu": 8}, "the guarantee of queue b does not cover this pod's cpu"),
        ({"cpu": 32}, {"cpu": 1, "gpus": 8}, "the guarantee of queue b does not cover this pod's nvidia.com/gpu"),
        ({GPU: 4}, {"gpus": 8}, "queue b was borrowing beyond its own of 4 nvidia.com/gpu"),
    ],
)
def test_a_victim_is_told_why_its_guarantee_did_not_protect_it(guaranteed, victim, why):
    queues = [queue("a", guaranteed={GPU: 8}), queue("b", guaranteed=guaranteed)]
    world = EngineWorld(queues, node("n1", 8, cpu=8), pod("low", namespace="b", **victim))
    Create(gang("g", 2, 4, cpu=1, namespace="a")).run(world)
    (message,) = (each.victims[0].message for plan in world.plans for each in plan.preemptions)
    assert message.endswith(f", and {why}.")

"""Reservation and backfill, in the engine's own time. `reserveAfter` is 300 s and `reserveFor` 1,800 s."""

import itertools

import pytest

from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import expect, on
from tests.support.engine_world import EngineWorld
from tests.support.objects import foreign, gang, node, pod, pods, queue
from tests.support.steps import AT_LIMIT, BOUND, NO_ROOM, NOT_ITS_TURN, Create, On, Says

HELD = Says(NO_ROOM, "nodes are held for it")


def events(world):
    return [event for plan in world.plans for _, event in plan.reservations]


def start_time_under_a_stream(world, *, restarts=False, teams=("default",), backlog=4):
    """Each team's one-GPU pods of 100 s or so keep coming. The gang is the first team's."""
    serials = itertools.count()
    while world.now < 1500:
        with world.paused():
            for team in teams:
                while (
                    sum(name.startswith(f"{team}-") and not seen.node for name, seen in world.pods().items()) < backlog
                ):
                    world.create(pod(f"{team}-{(n := next(serials))}", 1, runs=80 + n * 7 % 40, namespace=team))
            if world.now > 30 and "large-0" not in world.objects["Pod"]:
                Create(gang("large", 2, 8, namespace=teams[0])).run(world)
                created = world.now
        if restarts:
            world.start()
        world.wait(5)
        if "large-0" in world.objects["Pod"] and world.pods()["large-0"].node:
            return world.now - created
    raise AssertionError("the gang never starts")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "cluster",
    [
        [node("n1", 8), node("n2", 8)],
        [node(f"n{n}", 8) for n in range(8)] + [queue("default", limit={GPU: 16})],
        [node("n1", 8), node("n2", 8), queue("default", guaranteed={GPU: 16})],
    ],
    ids=["nodes", "limit", "guarantee"],
)
def test_a_large_gang_starts_once_the_pods_running_at_reserve_after_have_ended(cluster, restarts):
    world = EngineWorld(cluster)
    assert 300 < start_time_under_a_stream(world, restarts=restarts) <= 300 + 120 + 10
    assert not world.evicted and events(world)[-1] == "started"


def test_a_gang_that_needs_both_quota_and_nodes_gets_one_and_then_the_other():
    limited = queue("default", limit={GPU: 16})
    world = EngineWorld(limited, queue("b"), node("n1", 8), node("n2", 8), node("n3", 8))
    Create([pod(f"b-{n}", 1, namespace="b", runs=600, **on(f"n{n}")) for n in (1, 2, 3)]).run(world)
    assert start_time_under_a_stream(world) < 600


def test_a_small_queue_with_a_backlog_does_not_keep_the_one_hold():
    world = EngineWorld([node(f"n{n}", 8) for n in range(3)], queue("a"), queue("b", limit={GPU: 1}))
    assert start_time_under_a_stream(world, teams="ab", backlog=8) < 700


def test_a_gang_the_size_of_its_guarantee_is_not_starved_by_its_own_queues_pods():
    world = EngineWorld([node(f"n{n}", 8) for n in range(4)], [queue(name, guaranteed={GPU: 16}) for name in "ab"])
    assert start_time_under_a_stream(world, teams="ab") < 700


def test_a_pod_that_never_ends_idles_the_cluster_once_and_not_for_each_gang():
    world = EngineWorld([node(f"n{n}", 8) for n in range(3)], pod("for-ever", 1))
    Create([gang(f"large{n}", 3, 8, cpu=n + 1) for n in range(5)]).run(world)
    world.wait(400)
    world.create(pod("small", 1))
    world.wait(3400)
    expect(world, {"small": BOUND})
    assert events(world) == ["made", "lapsed"]


@pytest.mark.parametrize(
    "options", [{"namespace": "b", "priority": 10}, {"namespace": "c"}], ids=["priority", "reclaim"]
)
def test_a_preemptor_on_a_reserved_node_evicts_only_for_itself(options):
    queues = [queue("a", guaranteed={GPU: 12}), queue("c", guaranteed={GPU: 4})]
    world = EngineWorld(queues, node("n1", 8), node("n2", 8), pods("low", 16, 1, namespace="b"))
    Create(gang("large", 2, 6, namespace="a", preemptionPolicy="Never")).run(world)
    world.wait(400)
    world.create(pod("urgent", 1, **options))
    expect(world, {"urgent": BOUND, "large-*": HELD, "low-*": {BOUND: 15}})


def test_a_hold_without_progress_lapses_and_backs_off_for_longer_each_time():
    world = EngineWorld([node(f"n{n}", 8) for n in range(10)], pod("for-ever", 1))
    Create(gang("large", 10, 8)).run(world)
    world.wait(301)
    world.create(pod("small", 8, runs=1))
    expect(world, {"large-*": HELD, "small": NOT_ITS_TURN})
    world.wait(1000)
    world.start()
    world.wait(700)
    expect(world, {"small": NOT_ITS_TURN})
    world.wait(100)
    assert "small" not in world.pods() or world.pods()["small"].node
    expect(world, {"large-*": Says(NO_ROOM, "9 of 10 members fit")})
    for seconds, holds in ((1700, False), (200, True), (1800, False), (3400, False), (200, True)):
        world.start()
        world.wait(seconds)
        assert bool(world.state.reservations.current) == holds


def test_progress_keeps_a_hold_alive():
    world = EngineWorld(node("n1", 8), [pod(f"p{n}", 2, runs=1500 * (n + 1)) for n in range(4)])
    Create(pod("large", 8), pod("small", 2)).run(world)
    world.wait(6010)
    expect(world, {"large": BOUND, "small": NO_ROOM})
    assert "lapsed" not in events(world)


def test_the_nodes_nearest_to_ready_are_held():
    world = EngineWorld(
        [(node(f"n{n}", 8), pods(f"p{n}", count, 1, **on(f"n{n}"))) for n, count in enumerate([5, 1, 7])]
    )
    world.create(pod("large", 8))
    world.wait(301)
    expect(world, {"large": Says(NO_ROOM, "The nodes are n1.")})


def test_nothing_is_held_for_a_gang_that_would_not_fit_if_berths_pods_ended():
    world = EngineWorld(
        queue("a", limit={GPU: 4}), node("n1", 8), node("n2", 8), foreign("other", "n2", 1), pod("p", 1)
    )
    Create(gang("large", 2, 8), pod("past-limit", 8, namespace="a")).run(world)
    world.wait(1000)
    assert not events(world)
    world.delete("Pod", "other")
    world.wait(61)
    expect(world, {"large-*": HELD, "past-limit": AT_LIMIT})


def draining(*objects, **options):
    """A hold on the one node, of which half is free."""
    world = EngineWorld(objects, node("n1", 8), pod("running", 4, **options))
    world.create(pod("large", 8))
    world.wait(301)
    expect(world, {"large": HELD})
    return world


def test_held_room_is_lent_to_pods_that_end_before_the_start_time():
    world = draining(activeDeadlineSeconds=1000, runs=1000)
    expect(world, {"large": Says(NO_ROOM, "It starts by 1970-01-01 00:16:40 UTC, unless")})
    Create(
        pod("open-ended", 1),
        pod("too-long", 1, activeDeadlineSeconds=800),
        pods("brief", 5, 1, activeDeadlineSeconds=400, runs=400),
    ).run(world)
    waits = Says(NO_ROOM, "not enough free")
    expect(world, {"brief-*": {BOUND: 4, NO_ROOM: 1}, "open-ended": waits, "too-long": waits})
    world.wait(500)
    expect(world, {"[bot]*": Says(NOT_ITS_TURN, "starts by 1970-01-01 00:16:40 UTC")})
    world.wait(1001 - world.now)
    expect(world, {"large": BOUND})
    assert sum(plan.backfilled.total() for plan in world.plans) == 4


def test_nothing_is_lent_until_every_pod_in_the_way_has_a_deadline():
    world = draining()
    world.create(pod("brief", 1, activeDeadlineSeconds=10))
    expect(world, {"brief": NOT_ITS_TURN})
    world.patch("Pod", "running", {"spec": {"activeDeadlineSeconds": 1000}})
    expect(world, {"brief": BOUND})


def test_held_quota_is_lent_too_and_open_to_higher_priority():
    world = EngineWorld(queue("default", limit={GPU: 8}), node("n1", 64), pod("running", 4, activeDeadlineSeconds=1000))
    world.create(pod("large", 8))
    world.wait(301)
    Create(pod("younger", 1), pod("brief", 1, activeDeadlineSeconds=10), pod("urgent", 1, priority=5)).run(world)
    expect(world, {"large": Says(AT_LIMIT, "quota is held"), "younger": Says(AT_LIMIT, "work waiting ahead needs 8")})
    expect(world, {"brief": BOUND, "urgent": BOUND})
    world.delete("Pod", "large")
    expect(world, {"younger": BOUND})


def test_a_guarantee_and_a_higher_priority_go_before_the_reservation_and_evict_nothing():
    world = draining(queue("a", guaranteed={GPU: 2}))
    Create(
        pods("a", 3, 1, namespace="a"), pod("urgent", 1, priority=5), pod("rival", 1, priority=5, namespace="b")
    ).run(world)
    expect(world, {"a-*": {BOUND: 2, NOT_ITS_TURN: 1}, "urgent": BOUND, "rival": NOT_ITS_TURN})
    assert not world.evicted


def test_the_reserved_gang_takes_other_room_and_the_hold_ends():
    world = draining()
    Create(pod("small", 4), node("n2", 8)).run(world)
    expect(world, {"large": On("n2"), "small": On("n1")})


def test_a_hold_moves_when_its_node_is_cordoned():
    world = draining(node("n2", 8, unschedulable=True))
    world.create(pod("there", 7, tolerations=[{"operator": "Exists"}]))
    world.patch("Node", "n1", {"spec": {"unschedulable": True}})
    assert not world.state.reservations.current
    world.patch("Node", "n2", {"spec": {"unschedulable": False}})
    world.wait(61)
    expect(world, {"large": Says(NO_ROOM, "The nodes are n2.")})


def test_namespaces_that_had_a_turn_are_forgotten_once_they_have_no_pods():
    world = EngineWorld(node("n1", 8))
    for team in "abc":
        world.create(pod("small", 1, namespace=team))
        world.create(pod("large", 8, namespace=team))
        world.wait(400)
        expect(world, {"large": HELD})
        world.delete("Pod", "large")
        world.delete("Pod", "small")
    assert world.state.reservations.served == {"default/c"}

import time

from scheduler.sandbox.manifests import GPU
from scheduler.telemetry.catalogue import CATALOGUE
from tests.support.live_world import eventually, sample
from tests.support.objects import gang, node, pod, pods, queue
from tests.support.steps import AT_LIMIT, BOUND, INVALID, NO_ROOM


def read(world, name, **labels):
    return sample(world.berth, f"scheduler_{name}", **labels)


def check_values(world, expected):
    """By a metric's name and its label values, in the catalogue's order."""
    order = {metric.name: metric.labels for metric in CATALOGUE}

    def check():
        found = {}
        for each in world.berth.samples("scheduler_"):
            labels = order.get(each.name) or order.get(each.name.rpartition("_")[0], ())
            found[each.name.removeprefix("scheduler_"), *(each.labels[label] for label in labels)] = each.value
        assert {key: found.get(key) for key in expected} == expected

    eventually(check)


def test_attempts_and_their_times_by_profile_and_result(world, with_config):
    world.create(node("n1", 4), node("n2", 4), gang("fits", 3, 1), gang("large", 2, 8), pod("p", schedulerName="wide"))
    world.start(*with_config("profiles: [{schedulerName: berth}, {schedulerName: wide}]"))
    check_values(
        world,
        {
            ("schedule_attempts_total", "berth", "scheduled"): 3,
            ("schedule_attempts_total", "berth", "unschedulable"): 2,
            ("schedule_attempts_total", "berth", "error"): 0,
            ("schedule_attempts_total", "wide", "scheduled"): 1,
            ("e2e_scheduling_duration_seconds_count", "berth", "scheduled"): 3,
            ("e2e_scheduling_duration_seconds_count", "berth", "unschedulable"): 2,
            ("scheduling_algorithm_duration_seconds_count", "berth"): 5,
            ("binding_duration_seconds_count", "berth"): 3,
            ("binding_duration_seconds_count", "wide"): 1,
            ("pod_scheduling_duration_seconds_count", "berth", "default"): 3,
            ("gang_scheduling_duration_seconds_count", "berth", "default"): 1,
            ("cycle_applications_tried_sum", "berth", "allocate"): 2,
            ("cycle_nodes_tried_sum", "berth", "allocate"): 4,
            ("cycle_nodes_tried_sum", "wide", "allocate"): 2,
            ("action_duration_seconds_count", "allocate"): 1,
            ("plugin_execution_duration_seconds_count", "resources"): 3,
        },
    )
    parts = read(world, "scheduling_algorithm_duration_seconds_sum") + read(world, "binding_duration_seconds_sum")
    assert abs(read(world, "e2e_scheduling_duration_seconds_sum") - parts) < 1e-9
    exported = {each.name for each in world.berth.samples("scheduler_")}
    missing = [each.name for each in CATALOGUE if not exported & {each.name, f"{each.name}_count"}]
    assert missing == ["scheduler_queue_limit"]  # no queue sets one


def test_latency_starts_at_creation_and_survives_a_restart(world):
    world.stop()
    before = time.monotonic()
    world.create(node("n1"), gang("g", 2))
    time.sleep(2)
    world.start()
    check_values(world, {("gang_scheduling_duration_seconds_count", "berth", "default"): 1})
    at_most = time.monotonic() - before + 1  # creationTimestamp is rounded down to the second
    assert 2 <= read(world, "gang_scheduling_duration_seconds_sum") <= at_most
    assert 2 <= read(world, "pod_scheduling_duration_seconds_sum") / 2 <= at_most


def test_a_pod_seen_arriving_is_timed_finer_than_its_timestamp(world):
    world.create(queue("fine"), node("n1"))
    world.ensure_namespace("fine")
    world.wait_until_quiet(0.2)
    time.sleep((0.8 - time.time()) % 1)  # so that the timestamp is 0.8 s early
    before = time.monotonic()
    world.client.create(pod("p", namespace="fine"))
    check_values(world, {("pod_scheduling_duration_seconds_count", "berth", "fine"): 1})
    assert 0 < read(world, "pod_scheduling_duration_seconds_sum", queue="fine") <= time.monotonic() - before


def test_gauges_follow_the_cluster_and_series_go_with_their_queue(world):
    world.create(queue("team", guaranteed={GPU: 2}, limit={GPU: 4, "x.io/unoffered": 1}), node("n1", 8))
    world.create(gang("a", 3, 1, cpu="500m", namespace="team"), gang("b", 2, 1, namespace="team"))
    world.create(pod("odd", queue="users-own-text"), pods("big", 2, 9, namespace="one"))
    world.expect({"a-*": BOUND, "b-*": AT_LIMIT, "odd": INVALID, "big-*": NO_ROOM})
    busy = {
        ("waiting_pods", "team", "QueueLimit"): 2,
        ("waiting_gangs", "team", "QueueLimit"): 1,
        ("waiting_pods", "default", "Unschedulable"): 2,
        ("waiting_pods", "", "InvalidSpec"): 1,
        ("queue_allocated", "team", "cpu"): 1.5,
        ("queue_pending", "team", GPU): 2,
        ("queue_share", "team"): 0.375,
    }
    terms = {("queue_guaranteed", "team", GPU): 2, ("queue_limit", "team", GPU): 4, ("leader",): 1}
    check_values(world, busy | terms | {("queue_limit", "team", "x.io/unoffered"): None})
    assert read(world, "oldest_waiting_seconds", queue="team") > 0
    assert "users-own-text" not in world.berth.fetch("/metrics")

    for name in world.pods():
        world.delete("Pod", name)
    check_values(world, dict.fromkeys([*busy, ("oldest_waiting_seconds", "team")], 0) | terms)
    world.delete("Queue", "team")

    def check_gone():
        assert 'queue="team"' not in world.berth.fetch("/metrics")

    eventually(check_gone)


def test_a_message_is_not_rewritten_because_a_count_moved(world):
    world.create(node("n1", 8), gang("g", 4, 8), pod("few-0", gang="few", minimum=3))
    world.expect({"g-*": NO_ROOM, "few-0": "WaitingForGang"})
    world.wait_until_quiet()
    before = {name: world.get("Pod", name)["metadata"]["resourceVersion"] for name in world.pods()}
    failures = read(world, "schedule_attempts_total", result="unschedulable")
    world.create(node("n2", 8), pod("few-1", gang="few", minimum=3))
    world.expect({"few-1": "WaitingForGang"})
    world.wait_until_quiet()
    assert read(world, "schedule_attempts_total", result="unschedulable") >= failures + 4  # g was tried again
    assert {name: world.get("Pod", name)["metadata"]["resourceVersion"] for name in before} == before


def test_changes_that_make_no_difference_wake_no_cycle(world):
    world.create(node("n1", 4), node("n2", 4))
    before = read(world, "cycle_duration_seconds_count")
    for beat in range(30):
        world.patch("Node", "n1", {"metadata": {"annotations": {"beat": str(beat)}}})
        time.sleep(0.01)
    assert read(world, "cycle_duration_seconds_count") - before < 15  # a watch that reconnects may wake one

"""The two pod streams in awkward orders, and clocks that disagree."""

import time
from datetime import UTC, datetime, timedelta

from scheduler.engine.cycle import cycle
from scheduler.model.storage import Capacity
from tests.support.caches import new_cache, raw, stored
from tests.support.objects import node, pod
from tests.support.volumes import capacity


def bound(uid, **options):
    return raw(stored(pod("p", 1, nodeName="n1", **options), uid))


def test_a_server_clock_that_runs_ahead_gives_no_negative_age():
    cache = new_cache()
    cache.on_pending_pod(stored(pod("p"), "uid", datetime.now(UTC) + timedelta(hours=1)), None)
    assert cache.state.waiting["uid"].pod.arrived <= time.monotonic()


def test_a_server_clock_that_runs_behind_does_not_age_a_live_pod():
    cache, before = new_cache(), time.monotonic()
    cache.on_pending_pod(stored(pod("p"), "uid", datetime.now(UTC) - timedelta(hours=1)), "ADDED")
    assert cache.state.waiting["uid"].pod.arrived >= before


def test_a_pod_that_reaches_us_late_has_waited_already():
    cache, now = new_cache(), datetime.now(UTC) - timedelta(hours=1)
    cache.on_pending_pod(stored(pod("prompt"), "prompt", now), "ADDED")
    cache.on_pending_pod(stored(pod("late"), "late", now - timedelta(seconds=60)), "ADDED")
    assert 58 < cache.state.waiting["prompt"].pod.arrived - cache.state.waiting["late"].pod.arrived <= 60


def test_deleting_a_waiting_pod_wakes_a_cycle():
    cache, pending, wakes = new_cache(), stored(pod("p", 2), "uid"), []
    cache.on_pending_pod(pending, "ADDED")
    cycle(cache.state, 0, time.monotonic)
    cache.wake = lambda: wakes.append(1)
    cache.on_pending_pod(pending, "DELETED")
    assert wakes


def test_leaving_the_pending_stream_does_not_free_a_placed_pods_room():
    cache, pending = new_cache(), stored(pod("p", 1), "uid")
    cache.on_pending_pod(pending, "ADDED")
    cycle(cache.state, 0, time.monotonic)
    cache.on_pending_pod(pending, "DELETED")
    assert cache.state.nodes.used["n1"]["pods"] == 1
    cache.on_bound_pod(bound("uid"), False)
    assert (cache.state.nodes.used["n1"]["pods"], cache.state.assumed) == (1, {})


def test_a_late_pending_event_does_not_bring_back_a_pod_that_has_come_and_gone():
    cache, pending = new_cache(), stored(pod("p", 1), "uid")
    cache.on_pending_pod(pending, "ADDED")
    cache.on_bound_pod(bound("uid"), False)
    cache.on_bound_pod(bound("uid"), True)
    cache.on_pending_pod(pending, "MODIFIED")
    assert (cache.state.waiting, cache.state.bound) == ({}, {})


def test_the_late_end_of_a_node_does_not_remove_its_namesake():
    cache = new_cache()
    cache.nodes.on_object(raw(stored(node("n1", 8), "new")), False)
    cache.nodes.on_object(raw(stored(node("n1", 1), "node")), False)
    cache.nodes.on_object(raw(stored(node("n1", 1), "node")), True)
    assert cache.state.nodes.offered["nvidia.com/gpu"] == 8


def test_a_storage_capacity_that_was_recreated_unseen_leaves_nothing_behind():
    cache = new_cache()
    (capacities,) = (each for each in cache.built_in if each.stream.plural == "csistoragecapacities")
    capacities.on_object(raw(stored(capacity("c", "fast", "10", {}), "old")), False)
    capacities.mirror.begin_list()
    capacities.mirror.expect(["new"])
    capacities.on_object(raw(stored(capacity("c", "fast", "1", {}), "new")), False)
    capacities.mirror.end_list()
    assert [each.room for each in cache.state.storage.tables[Capacity].values()] == [1]

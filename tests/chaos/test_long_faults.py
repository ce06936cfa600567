"""Faults at their full length, with Berth's real timeouts. Each prints how long recovery took."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import proxy as requests
from tests.support.live_world import sample
from tests.support.objects import gang, node, pod
from tests.support.steps import BOUND, NO_ROOM, On

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def time_until(what, replica, check):
    began = time.monotonic()
    replica.process.wait_until(check, 400)
    print(f"{what} after {time.monotonic() - began:.1f} s")


def is_bound(world, name):
    return bool(world.pods()[name].node)


def test_a_five_minute_outage(world):
    world.create(node("n1", 8), pod("before", 4))
    world.expect({"before": BOUND})
    berth = world.berth
    with ThreadPoolExecutor() as pool:
        outage = pool.submit(world.sandbox.restart_api_server, down_for=300)
        berth.process.wait_until(lambda: not berth.is_ready() and not sample(berth, "scheduler_leader"))
        before = sample(berth, "scheduler_api_requests_total")
        time.sleep(240)
        tries = sample(berth, "scheduler_api_requests_total") - before
        assert berth.fetch("/healthz") and not berth.is_ready()
        outage.result()
    print(f"{tries / 240:.1f} requests a second during the outage")
    assert tries < 1000
    world.client.create_all([*gang("after", 2, 2), pod("extra", 8)])
    time_until("bound", berth, lambda: is_bound(world, "after-0"))
    world.expect({"after-*": BOUND, "extra": NO_ROOM})


def test_a_leader_whose_cache_stays_stale_steps_down(world, proxy):
    world.create(node("n1"))
    world.start(kubeconfig=proxy.kubeconfig)
    standby = world.start_replica()
    try:
        standby.wait_ready()
        proxy.spoil = requests.is_nodes
        proxy.cut_watches()
        time_until("the standby leads", standby, lambda: sample(standby, "scheduler_leader"))
        assert "could not keep up" in world.berth.process.log.read_text()
        assert not sample(world.berth, "scheduler_leader")
        world.create(pod("p"))
        world.expect({"p": BOUND})
    finally:
        standby.process.stop()


def test_silently_stalled_watches_are_noticed(world, proxy):
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.stall_watches()
    world.create(node("n1", 8), pod("p", 8))
    time.sleep(30)
    assert not is_bound(world, "p")
    assert sample(world.berth, "scheduler_watch_staleness_seconds", stream="nodes") > 0
    time_until("30 s into the stall, bound", world.berth, lambda: is_bound(world, "p"))
    world.delete("Pod", "p")  # only the stream of bound pods can tell this
    world.create(pod("next", 8))
    world.expect({"next": BOUND})


def test_room_stays_held_when_a_reply_is_lost_and_events_lag_a_minute(world, proxy):
    world.create(node("n1", 8))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.lose_reply = requests.is_binding
    proxy.hold = lambda request: requests.is_bound_pods(request) and requests.is_watch(request)
    world.create(pod("first", 8), pod("second", 8))
    world.expect({"first": On("n1"), "second": NO_ROOM})
    time.sleep(60)
    world.expect({"second": NO_ROOM})
    assert [each["reason"] for each in world.events("first")] == ["Scheduled"]
    world.delete("Pod", "first")
    proxy.hold = requests.never
    time_until("the next pod is bound", world.berth, lambda: is_bound(world, "second"))

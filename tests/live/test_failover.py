"""Two replicas. The waits here are the Lease's own, so these tests are slow; none asserts a speed."""

import signal
import time

import pytest

from tests.support import proxy as requests
from tests.support.live_world import sample
from tests.support.objects import gang, node, pod, pods
from tests.support.steps import BOUND, INCOMPLETE, NO_ROOM


@pytest.fixture
def start_standby(world):
    started = []

    def start(kubeconfig=None):
        started.append(world.start_replica(kubeconfig=kubeconfig))
        started[-1].wait_ready()
        return started[-1]

    yield start
    for standby in started:
        assert standby.process.stop() == 0


def leads(replica):
    return sample(replica, "scheduler_leader") == 1


def pod_writes(replica):
    return sum(sample(replica, "scheduler_api_requests_total", verb=verb) for verb in ("POST", "PATCH"))


def test_a_standby_is_ready_warm_and_silent_until_the_leader_stops(world, start_standby):
    standby = start_standby()
    before = pod_writes(standby)
    world.create(node("n1", 1), pods("p", 2, 1), pod("few", gang="few", minimum=2))
    world.expect({"p-0": BOUND, "p-1": NO_ROOM, "few": INCOMPLETE})
    standby.process.wait_until(lambda: sample(standby, "scheduler_known_objects", stream="bound_pods") == 1)
    assert (leads(standby), standby.samples("scheduler_waiting_pods"), pod_writes(standby)) == (False, [], before)
    world.stop()
    world.delete("Pod", "p-0")
    world.expect({"p-1": BOUND})


def test_a_new_leader_first_catches_up_with_the_old_ones_binds(world, proxy, start_standby):
    world.create(node("n1", 8))
    world.start()
    standby = start_standby(proxy.kubeconfig)
    proxy.hold = lambda request: requests.is_bound_pods(request) and requests.is_watch(request)
    world.create(pod("first", 8), pod("second", 8))
    world.expect({"first": BOUND, "second": NO_ROOM})
    world.stop()
    time.sleep(2)
    assert not leads(standby)
    proxy.hold = requests.never
    standby.process.wait_until(lambda: leads(standby))
    world.create(pod("third"))
    world.expect({"second": NO_ROOM, "third": BOUND})
    standby.process.stop()


def test_a_frozen_leader_that_resumes_writes_nothing_more(world, proxy, start_standby):
    world.create(node("n1", offers={"pods": 200}))
    world.start(kubeconfig=proxy.kubeconfig)
    old, standby = world.berth, start_standby()
    proxy.hold = requests.is_binding  # so that it freezes with binds decided and not yet sent
    world.create(gang("g", 100))
    old.process.wait_until(lambda: sum(bool(seen.node) for seen in world.pods().values()) >= 64)
    old.process.popen.send_signal(signal.SIGSTOP)
    try:
        standby.process.wait_until(lambda: leads(standby))
        world.expect({"g-*": BOUND})
        sent = proxy.writes
    finally:
        proxy.hold = requests.never
        old.process.popen.send_signal(signal.SIGCONT)
    old.process.wait_until(lambda: "lost the Lease" in old.process.log.read_text() and old.is_ready())
    time.sleep(1)
    assert (proxy.writes, leads(old)) == (sent, False)
    standby.process.stop()
    old.process.wait_until(lambda: leads(old))

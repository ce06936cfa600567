"""Berth behind a proxy that delays, cuts and spoils its traffic to the real API server."""

import time

import pytest

from tests.support import proxy as requests
from tests.support.helm import CHART
from tests.support.live_world import sample
from tests.support.objects import foreign, gang, node, pod, queue
from tests.support.steps import AT_LIMIT, BOUND, NO_ROOM, On, Says


def known(world, stream):
    return sample(world.berth, "scheduler_known_objects", stream=stream)


@pytest.mark.parametrize(
    ("late", "seconds"),
    [(requests.is_nodes, 10), (requests.is_bound_pods, 10), (requests.is_queues, 1), (requests.is_pending_pods, 1)],
)
def test_nothing_is_decided_until_every_list_has_loaded(world, proxy, late, seconds):
    world.create(node("n1", 8), foreign("other", "n1", 8), queue("a", limit={"pods": 0}))
    world.create(pod("no-room", 8), pod("no-quota", namespace="a"), pod("fits"))
    proxy.hold = late
    world.start(kubeconfig=proxy.kubeconfig, wait=False)

    def others_have_loaded():
        return "watching" in world.berth.process.log.read_text() and (
            sum(known(world, each) > 0 for each in ("nodes", "queues", "bound_pods", "pending_pods")) == 3
        )

    world.berth.process.wait_until(others_have_loaded)
    time.sleep(seconds)
    assert not world.berth.is_ready() and world.berth.fetch("/healthz")
    world.expect({"no-*": "", "fits": ""})
    proxy.hold = requests.never
    world.expect({"no-room": NO_ROOM, "no-quota": AT_LIMIT, "fits": BOUND})


def test_room_stays_held_when_a_reply_is_lost_and_events_lag(world, proxy):
    world.create(node("n1", 8))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.lose_reply, proxy.hold = requests.is_binding, requests.is_bound_pods
    world.create(pod("first", 8), pod("second", 8))
    world.expect({"first": On("n1"), "second": NO_ROOM})
    world.wait_until_quiet()
    world.expect({"second": NO_ROOM})
    assert [each["reason"] for each in world.events("first")] == ["Scheduled"]


def test_a_relist_sweeps_what_was_deleted_unseen(world, proxy):
    world.create(node("n1", 8), node("vanishes", 4), foreign("phantom", "n1", 8), queue("a", limit={"pods": 0}))
    world.create(pod("half", gang="g", minimum=2), pod("limited", namespace="a"))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.hold = requests.is_watch
    for kind, name in [("Pod", "phantom"), ("Pod", "half"), ("Node", "vanishes"), ("Queue", "a")]:
        world.delete(kind, name)
    proxy.expire_watches()
    world.berth.process.wait_until(lambda: known(world, "nodes") == 1)
    world.create(pod("small", 4), pod("other-half", gang="g", minimum=2))
    world.expect({"small": On("n1"), "limited": BOUND, "other-half": "WaitingForGang"})


def test_a_pod_bound_and_deleted_while_the_watch_was_down_frees_its_room(world, proxy):
    world.create(node("n1", 8))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.hold = lambda request: requests.is_bound_pods(request) and requests.is_watch(request)
    world.create(pod("brief", 8), pod("next", 8))
    world.expect({"brief": BOUND, "next": NO_ROOM})
    world.delete("Pod", "brief")
    proxy.expire_watches()
    world.expect({"next": BOUND})


def test_a_denied_binding_is_told_on_the_pod_and_blocks_nothing(world, denial):
    gangs = sample(world.berth, "scheduler_gang_scheduling_duration_seconds_count")
    errors = sample(world.berth, "scheduler_schedule_attempts_total", result="error")
    world.create(node("n1", 8), gang("denied", 2, 4))
    world.expect({"denied-*": Says("SchedulerError", "not today")})
    assert sample(world.berth, "scheduler_schedule_attempts_total", result="error") >= errors + 2
    world.create(pod("next", 8))
    world.expect({"next": BOUND})
    denial.lift()
    world.delete("Pod", "next")
    world.expect({"denied-*": BOUND})
    world.berth.process.wait_until(
        lambda: sample(world.berth, "scheduler_gang_scheduling_duration_seconds_count") == gangs + 1, 10
    )


@pytest.mark.parametrize("status", [401, 429, 500, 503])
def test_a_passing_fault_costs_neither_a_members_room_nor_a_pods_reason(world, proxy, status):
    world.create(node("n1", 8), gang("g", 2, 4), pod("younger", 4))
    proxy.fail_once = dict.fromkeys(["/g-1/binding", "/younger/status", "/nodes"], status)
    world.start(kubeconfig=proxy.kubeconfig)
    world.expect({"g-*": BOUND, "younger": NO_ROOM})
    assert not proxy.fail_once


@pytest.mark.parametrize("status", [400, 410])
def test_an_answer_that_would_end_kopf_is_sat_out(world, proxy, status):
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.fail_once = {"/queues": status}
    proxy.cut_watches()
    world.berth.process.wait_until(lambda: not proxy.fail_once)
    world.create(queue("a"))
    world.berth.process.wait_until(lambda: known(world, "queues") == 1)
    world.create(node("n1"), pod("p"))
    world.expect({"p": BOUND})


def test_a_nominees_room_stays_closed_between_the_two_streams(world, proxy):
    world.create(node("n1", 8), pod("nominee", 8, schedulerName="other"))
    world.patch("Pod", "nominee", {"status": {"nominatedNodeName": "n1"}})
    world.start(kubeconfig=proxy.kubeconfig)
    world.create(pod("ours", 8))
    world.expect({"ours": NO_ROOM})
    proxy.hold = requests.is_bound_pods
    binding = {"metadata": {"name": "nominee"}, "target": {"name": "n1"}}
    world.client.send("POST", world.path("Pod", "nominee") + "/binding", binding)
    time.sleep(1)
    world.expect({"ours": NO_ROOM})
    proxy.hold = requests.never
    world.delete("Pod", "nominee")
    world.expect({"ours": BOUND})


def test_sigterm_finishes_the_gang_being_bound(world, proxy):
    world.create(node("n1"))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.hold = requests.is_binding
    world.create(gang("g", 100))
    world.berth.process.wait_until(lambda: any(seen.node for seen in world.pods().values()))
    world.berth.process.popen.terminate()
    world.berth.process.wait_until(lambda: "stopping" in world.berth.process.log.read_text())
    proxy.hold = requests.never
    world.stop()
    world.expect({"g-*": BOUND})


@pytest.mark.parametrize(
    "spoiled", [requests.is_nodes, requests.is_queues, requests.is_bound_pods, requests.is_pending_pods]
)
def test_a_watch_that_keeps_failing_is_sat_out(world, proxy, spoiled):
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.spoil, began = spoiled, time.monotonic()
    proxy.cut_watches()
    world.berth.process.wait_until(lambda: proxy.spoiled >= 4 and not world.berth.is_ready())
    assert proxy.spoiled <= 5 + time.monotonic() - began  # a slow machine only makes this easier
    assert world.berth.fetch("/healthz") and "injected" in world.berth.process.log.read_text()
    proxy.spoil = requests.never
    world.create(node("n1", 8), queue("a", limit={"pods": 0}), pod("fits"))
    world.berth.process.wait_until(lambda: known(world, "queues") == 1)
    world.create(pod("limited", namespace="a"))
    world.expect({"fits": BOUND, "limited": AT_LIMIT})
    assert world.berth.is_ready()


@pytest.mark.parametrize("has_spare_node", [True, False])
def test_another_schedulers_pod_takes_the_node_during_a_bind(world, proxy, with_config, has_spare_node):
    world.create(node("n1", 8))
    world.start(*with_config("gangTimeout: 2s"), kubeconfig=proxy.kubeconfig)
    proxy.hold = requests.is_bound_pods
    world.create(foreign("other", "n1", 4), gang("g", 2, 4))
    world.expect({"g-*": On("n1")})
    world.patch("Pod", "g-1", {"status": {"phase": "Failed", "reason": "OutOfnvidia.com/gpu"}})  # as a kubelet would
    proxy.hold = requests.never
    world.berth.process.wait_until(lambda: known(world, "bound_pods") == 3)
    world.create(pod("replacement", 4, gang="g", minimum=2))
    world.expect({"replacement": NO_ROOM})
    if has_spare_node:
        world.create(node("n2", 4))
        world.expect({"g-0": On("n1"), "replacement": On("n2")})
    else:
        world.create(pod("next", 4))
        world.berth.process.wait_until(lambda: world.pods()["next"].node)
        assert "g-0" not in world.pods() and not world.pods()["replacement"].node
    world.check_at_rest()


def test_a_deleted_crd_is_waited_for(world):
    kubectl = world.sandbox.kubectl
    world.create(node("n1"), queue("a", limit={"pods": 0}), pod("p", namespace="a"))
    world.expect({"p": AT_LIMIT})
    world.delete("Node", "n1")
    kubectl("delete", "--filename", CHART / "crds")
    try:
        world.berth.process.wait_until(lambda: "404 for queues" in world.berth.process.log.read_text())
        assert not world.berth.is_ready()
    finally:
        kubectl("create", "--filename", CHART / "crds")
        kubectl("wait", "--for=condition=Established", "--filename", CHART / "crds")
    world.berth.wait_ready()
    world.create(queue("a", limit={"pods": 1}), node("n1"), pod("second", namespace="a"))
    world.expect({"p": BOUND, "second": AT_LIMIT})

"""Preemption and reservation with the real Eviction API, admission, and Job and disruption controllers."""

import re
from functools import partial

from scheduler.kube.api import path_of
from scheduler.sandbox import manifests
from scheduler.sandbox.kubelet import STOP_SECONDS
from scheduler.sandbox.manifests import GPU
from tests.support.denial import Denial
from tests.support.helm import ROOT
from tests.support.live_world import eventually, sample
from tests.support.objects import budget, gang, node, pod, pods, queue, replicated
from tests.support.steps import BOUND, GONE, NO_ROOM, NOT_ITS_TURN, On, Says

HIGH = {"priority": 10}
deployment = partial(replicated, "Deployment")  # its controller replaces a pod as soon as that begins to end


def evictions(world, cause):
    return sample(world.berth, "scheduler_evictions_total", cause=cause)


def test_a_victim_that_is_recreated_at_once_is_evicted_once_and_told_why(world):
    before = evictions(world, "reclaim")
    world.create(queue("q1", guaranteed={"cpu": 3}), queue("q2", guaranteed={"cpu": 5}), node("n1", cpu=5))
    world.create(pod("one", cpu=1, namespace="q2"), deployment("four", 1, {"cpu": 4}, {STOP_SECONDS: "2"}, "q1"))
    world.expect({"one": BOUND, "four-*": BOUND})
    (victim,) = (each["metadata"]["uid"] for each in world.list("Pod") if each["metadata"]["namespace"] == "q1")
    world.create(pod("wanted", cpu=4, namespace="q2"))
    world.expect({"wanted": BOUND, "four-*": {NO_ROOM: 1}})
    world.wait_until_quiet()
    assert evictions(world, "reclaim") == before + 1
    selector = f"reason=Preempted,involvedObject.uid={victim}"  # other tests' Events stay
    (event,) = world.client.get(path_of("events"), {"fieldSelector": selector})["items"]
    assert "Queue q2 is taking back its guarantee of 5 cpu, and queue q1 was borrowing" in event["message"]


def test_a_job_that_is_evicted_whole_comes_back_whole(world):
    job = manifests.job(
        {"name": "low", "namespace": "default"}, 2, {"berth.dev/min-members": "2"}, manifests.pod_spec({GPU: 4})
    )
    job["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": 5}
    world.create(node("n1", 8), job)
    world.expect({"low-*": {BOUND: 2}})
    world.create(pod("high", 4, **HIGH))
    world.expect({"high": BOUND, "low-*": {NO_ROOM: 2}})
    world.delete("Pod", "high")
    world.expect({"low-*": {BOUND: 2}})


def test_a_restart_while_the_victim_ends_costs_no_second_eviction(world):
    world.create(node("n1", 8), node("n2", 8), [pod(f"low-{n}", 8, stops=600, priority=2 - n) for n in range(2)])
    world.expect({"low-*": BOUND})
    world.create(pod("high", 8, **HIGH), pod("rival", 8, namespace="other"))
    eventually(lambda: world.get("Pod", "low-1")["metadata"]["deletionTimestamp"])
    promised = world.get("Pod", "high")["status"]["nominatedNodeName"]
    world.berth.process.popen.kill()
    world.berth = None
    world.start("--no-leader-elect")
    world.wait_until_quiet()
    assert evictions(world, "priority") == 0
    world.stop()
    world.delete("Pod", "low-1")
    world.start("--no-leader-elect")
    world.expect({"high": On(promised), "rival": NO_ROOM, "low-0": BOUND})
    world.client.send("DELETE", path_of("leases", "berth", namespace="berth-system", api="coordination.k8s.io/v1"))


def test_a_claim_that_is_dropped_is_taken_off_the_pod(world):
    world.create(node("n1", 8), pod("low", 8, stops=600))
    world.expect({"low": BOUND})
    world.create(pod("high", 8, **HIGH))
    eventually(lambda: world.get("Pod", "high")["status"]["nominatedNodeName"])
    world.patch("Node", "n1", {"spec": {"unschedulable": True}})
    world.expect({"high": Says(NO_ROOM, "cordon")})
    assert "nominatedNodeName" not in world.get("Pod", "high")["status"]


def test_a_budget_is_spent_as_its_controller_allows(world):
    world.create(node("n1", 4), deployment("web", 4, {GPU: 1}), budget("keep", {"app": "web"}, keeps=3, of=3))
    world.expect({"web-*": {BOUND: 4}})
    world.create(pods("high", 2, 1, **HIGH))
    world.expect({"high-0": BOUND, "high-1": Says(NO_ROOM, "default/keep"), "web-*": {BOUND: 3, NO_ROOM: 1}})
    world.create(node("n2", 1))
    world.expect({"high-*": BOUND, "web-*": {BOUND: 3, NO_ROOM: 1}})


def test_a_set_with_one_refused_eviction_costs_nothing_and_another_is_found(world, sandbox):
    denial = Denial(sandbox.client, "eviction")
    try:
        world.create(node("n1", 8), pod("mate", 4), pod("denied", 4))
        world.expect({"*": BOUND})
        world.create(pod("high", 8, **HIGH))
        world.berth.process.wait_until(lambda: "eviction refused" in world.berth.process.log.read_text())
        world.wait_until_quiet()
        world.expect({"high": Says(NO_ROOM, "not enough free"), "mate": BOUND, "denied": BOUND})
        world.create(node("n2", 8, unschedulable=True), pods("other", 4, 2, tolerations=[{"operator": "Exists"}]))
        world.expect({"other-*": BOUND})
        world.patch("Node", "n2", {"spec": {"unschedulable": False}})
        world.expect({"high": On("n2"), "mate": BOUND, "other-*": GONE})
    finally:
        denial.lift()


def test_nothing_is_evicted_for_a_pod_whose_binding_would_be_denied(world, denial):
    world.create(node("n1", 8), pod("low", 8))
    world.expect({"low": BOUND})
    world.create(pod("denied", 8, **HIGH))
    world.expect({"denied": Says("SchedulerError", "not today"), "low": BOUND})
    denial.lift()
    world.expect({"denied": BOUND, "low": GONE})


def test_an_eviction_refused_midway_causes_no_loop(world, proxy):
    world.create(node("n1", 8), deployment("web", 2, {GPU: 4}))
    world.start(kubeconfig=proxy.kubeconfig)
    world.expect({"web-*": {BOUND: 2}})
    real = []

    def refuse_after_the_first(request):
        if request.path.endswith("/eviction") and "dryRun" not in request.query:
            real.append(request.path)
            return len(real) > 1
        return False

    proxy.refuse = refuse_after_the_first
    world.create(pod("high", 8, **HIGH))
    world.berth.process.wait_until(lambda: len(real) == 2)
    world.wait_until_quiet()
    world.expect({"high": NO_ROOM, "web-*": {BOUND: 2}})
    assert len(real) == 2 and evictions(world, "priority") == 1


def test_a_hold_is_explained_lent_and_kept_through_a_restart(world, cli, with_config):
    impatient = with_config("reserveAfter: 1s")
    world.start(*impatient)
    world.create(node("n1", 8), node("n2", 8), pod("running", 4, activeDeadlineSeconds=3600))
    world.expect({"running": BOUND})
    world.create(gang("large", 2, 8))
    world.expect({"large-*": Says(NO_ROOM, "It starts by")})
    assert all(words in cli("explain", "large") for words in ("nodes are held for it", "n1, n2", "It starts by"))
    world.create(pod("open-ended", 1), pod("brief", 1, activeDeadlineSeconds=60))
    world.expect({"open-ended": NOT_ITS_TURN, "brief": BOUND})
    assert sample(world.berth, "scheduler_backfilled_pods_total") == 1
    assert sample(world.berth, "scheduler_held_nodes", owner="reservation") == 2
    assert sample(world.berth, "scheduler_action_duration_seconds_count", action="backfill") >= 1
    world.start(*impatient)
    world.delete("Pod", "brief")
    world.delete("Pod", "running")
    world.expect({"large-*": BOUND, "open-ended": NO_ROOM})


def test_a_lost_members_room_is_kept_by_the_next_leader(world):
    world.create(node("n1", 8), gang("g", 2, 4), pod("older", 4))
    world.expect({"g-*": BOUND, "older": NO_ROOM})
    world.delete("Pod", "g-0")
    world.expect({"older": NOT_ITS_TURN})
    world.start()
    world.wait_until_quiet(0.7)
    world.create(pod("spare", 4, gang="g", minimum=2))
    world.expect({"spare": BOUND, "older": NO_ROOM})


def test_the_example_of_three_teams(world):
    steps = [
        [gang("train", 2, 4, namespace="vision"), gang("sweep", 24, 1, minimum=8, namespace="vision")],
        gang("serve", 2, 8, namespace="product"),
        gang("listen", 2, 4, namespace="speech"),
        pod("urgent", 8, namespace="product", **HIGH),
        pods("sweep-again", 16, 1, gang="sweep", minimum=8, namespace="vision"),
    ]
    table = (ROOT / "docs" / "queues.md").read_text().partition("## Example")[2]
    rows = re.findall(r"\| (\d+) \| (\d+) \| (\d+) \|", table)
    world.sandbox.kubectl("apply", "--filename", ROOT / "manifests" / "examples" / "three-teams")
    world.create([node(f"n{n}", 8) for n in range(4)])

    def check(row):
        held = (world.get("Queue", name)["status"].get("allocated", {}) for name in ("vision", "speech", "product"))
        assert tuple(each.get(GPU, "0") for each in held) == row

    for step, row in zip(steps, rows, strict=True):
        world.create(step)
        eventually(partial(check, row))

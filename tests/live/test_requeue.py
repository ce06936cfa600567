"""Evicted Jobs, under the real Job controller."""

import signal
import time

import pytest

from scheduler.kube.api import path_of
from scheduler.kube.job_tracking import FINALIZER
from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.kubelet import STOP_SECONDS
from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import HIGH
from tests.support.denial import Denial
from tests.support.helm import ROOT
from tests.support.live_world import eventually
from tests.support.objects import budget, node, pod
from tests.support.steps import BOUND, GONE, NO_ROOM, Delete, End, Says


def job(name, size, minimum=None, **spec):
    annotations = {names.MIN_MEMBERS: str(minimum or size)}
    manifest = manifests.job({"name": name, "namespace": "default"}, size, annotations, manifests.pod_spec({GPU: 1}))
    manifest["spec"] |= {"backoffLimit": 0} | spec
    return manifest


def job_path(name):
    return path_of("jobs", name, namespace="default", api="batch/v1")


def members(world, name):
    return [each for each in world.list("Pod") if each["metadata"].get("labels", {}).get("job-name") == name]


def wait_until_running(world, name, size):
    def check():
        assert [each["status"]["phase"] for each in members(world, name)] == ["Running"] * size

    eventually(check)


def check_completes(world, name, size):
    End(f"{name}-*").run(world)
    world.sandbox.kubectl("wait", f"job/{name}", "--for=condition=Complete", "--timeout=60s")
    status = world.client.get(job_path(name))["status"]
    assert (status["succeeded"], status.get("failed", 0)) == (size, 0)


def events_on_job(world, name, reason):
    selector = f"involvedObject.uid={world.client.get(job_path(name))['metadata']['uid']},reason={reason}"
    return [each["message"] for each in world.client.get(path_of("events"), {"fieldSelector": selector})["items"]]


KINDS = {
    "plain": {},
    "indexed": {"completionMode": "Indexed", "backoffLimitPerIndex": 0, "podReplacementPolicy": "Failed"},
}


@pytest.mark.parametrize("spec", KINDS.values(), ids=KINDS)
def test_a_job_with_no_retries_is_preempted_twice_and_keeps_its_place(world, spec):
    world.create(node("n1", 8), job("old", 8, **spec))
    wait_until_running(world, "old", 8)
    world.create(job("young", 8))
    for times in (1, 2):
        world.expect({"old-*": {BOUND: 8}, "young-*": {NO_ROOM: 8}})
        world.create(pod("urgent", 8, **HIGH))
        world.expect({"urgent": BOUND})
        ended = time.monotonic()
        world.expect({"old-*": {NO_ROOM: 8}})
        assert time.monotonic() - ended < 9  # the controller's shortest back-off is 10 s
        world.berth.process.wait_until(lambda times=times: len(events_on_job(world, "old", "Preempted")) == times, 30)
        messages = events_on_job(world, "old", "Preempted")
        assert "Evicted to make room for pod urgent" in messages[0] and "and 5 more" in messages[0]
        Delete("urgent").run(world)
        wait_until_running(world, "old", 8)
    check_completes(world, "old", 8)


def test_elastic_members_are_requeued_and_a_suspended_job_stays_so(world):
    world.create(node("n1", 4), job("part", 4, minimum=2))
    wait_until_running(world, "part", 4)
    world.create(pod("urgent", 2, **HIGH))
    world.expect({"urgent": BOUND, "part-*": {BOUND: 2, NO_ROOM: 2}})
    world.client.send("PATCH", job_path("part"), {"spec": {"suspend": True}})
    Delete("urgent").run(world)
    world.expect({"*": GONE})
    found = world.client.get(job_path("part"))
    assert found["spec"]["suspend"] and not found["status"].get("failed")


def test_a_released_job_spends_no_retry(world, with_config, denial):
    world.start(*with_config("gangTimeout: 2s"))
    manifest = job("half", 2)
    manifest["spec"]["template"]["metadata"] = {"labels": {names.GANG: "g"}, "annotations": {names.MIN_MEMBERS: "3"}}
    world.create(node("n1", 3), manifest, pod("denied", 1, gang="g", minimum=3))
    eventually(lambda: check_released(world))
    Delete("denied").run(world)
    world.create(pod("third", 1, gang="g", minimum=3))
    wait_until_running(world, "half", 2)
    check_completes(world, "half", 2)


def check_released(world):
    assert events_on_job(world, "half", "GangReleased")


def check_counted(world, name):
    for each in members(world, name):
        assert each["metadata"]["finalizers"] == [FINALIZER] and names.UNCOUNTED not in each["metadata"]["annotations"]


def test_a_pod_whose_eviction_is_refused_counts_again(world):
    denial = Denial(world.client, "eviction")
    try:
        world.create(node("n1", 1), job("denied", 1))
        wait_until_running(world, "denied", 1)
        (before,) = members(world, "denied")
        world.create(pod("urgent", 1, **HIGH))
        world.berth.process.wait_until(lambda: before["metadata"]["name"] in world.berth.process.log.read_text())
        eventually(lambda: check_counted(world, "denied"))
        assert members(world, "denied")[0]["metadata"]["resourceVersion"] != before["metadata"]["resourceVersion"]
        check_completes(world, "denied", 1)
    finally:
        denial.lift()


def test_a_job_that_fails_on_exit_codes_does_not_see_those_of_evicted_pods(world):
    rule = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}
    manifest = job("strict", 1, podFailurePolicy={"rules": [rule]})
    manifest["spec"]["template"]["metadata"]["annotations"][STOP_SECONDS] = "600"
    world.create(node("n1", 1), manifest)
    wait_until_running(world, "strict", 1)
    (victim,) = (each["metadata"]["name"] for each in members(world, "strict"))
    world.create(pod("urgent", 1, **HIGH))
    world.berth.process.wait_until(lambda: events_on_job(world, "strict", "Preempted"), 30)
    stopped = {"name": "main", "image": "busybox", "imageID": "", "state": {"terminated": {"exitCode": 143}}}
    world.patch("Pod", victim, {"status": {"phase": "Failed", "containerStatuses": [stopped]}})
    world.expect({"urgent": BOUND})
    time.sleep(2)  # the controller looks at changes once a second
    world.client.send("DELETE", world.path("Pod", victim), {"gracePeriodSeconds": 0})
    Delete("urgent").run(world)
    wait_until_running(world, "strict", 1)
    check_completes(world, "strict", 1)


def test_a_new_pod_is_evicted_only_once_its_job_has_seen_it(world):
    world.create(job("new", 2))
    world.expect({"new-*": {NO_ROOM: 2}})
    controllers = world.sandbox.controller_manager.popen
    controllers.send_signal(signal.SIGSTOP)
    try:
        world.create(node("n1", 2))
        wait_until_running(world, "new", 2)
        world.create(pod("urgent", 2, **HIGH))
        world.expect({"urgent": Says(NO_ROOM, "has been given the room")})
        time.sleep(1)
        world.expect({"new-*": {BOUND: 2}})
    finally:
        controllers.send_signal(signal.SIGCONT)
    world.expect({"urgent": BOUND, "new-*": {NO_ROOM: 2}})


def test_a_disruption_budget_holds(world):
    world.create(node("n1", 2), job("kept", 2), budget("keep", {"job-name": "kept"}, keeps=1, of=2))
    wait_until_running(world, "kept", 2)
    world.create(pod("urgent", 2, **HIGH))
    world.expect({"urgent": Says(NO_ROOM, "disruption budget default/keep"), "kept-*": {BOUND: 2}})
    check_counted(world, "kept")


def test_after_a_crash_before_the_eviction_every_pod_counts(world, proxy):
    """One member succeeds while no Berth runs and its Job cannot see it."""
    world.start("--no-leader-elect", kubeconfig=proxy.kubeconfig)
    world.create(node("n1", 2), job("j", 2, completionMode="Indexed"))
    wait_until_running(world, "j", 2)
    proxy.hold = lambda request: request.method == "PATCH" and "/pods/j-" in request.path
    world.create(pod("urgent", 2, **HIGH))

    def check_uncounted():
        assert not any(each["metadata"].get("finalizers") for each in members(world, "j"))

    eventually(check_uncounted)
    world.berth.process.kill()
    world.berth = None
    first, second = sorted(each["metadata"]["name"] for each in members(world, "j"))
    Delete("urgent").run(world)
    End(first).run(world)
    world.start()
    End(second).run(world)
    world.sandbox.kubectl("wait", "job/j", "--for=condition=Complete", "--timeout=60s")
    status = world.client.get(job_path("j"))["status"]
    assert (status["succeeded"], status.get("failed", 0)) == (2, 0)


def test_a_last_retry_does_not_wait_for_members_that_have_been_collected(world):
    world.create(node("n1", 3), job("j", 3, completionMode="Indexed", backoffLimit=1))
    wait_until_running(world, "j", 3)
    End("j-[01]-*").run(world)
    world.sandbox.kubectl("wait", "job/j", "--for=jsonpath={.status.succeeded}=2", "--timeout=60s")
    Delete("j-[01]-*").run(world)
    End("j-2-*", "Failed").run(world)
    world.expect({"j-[01]-*": GONE, "j-2-*": {BOUND: 2}})


def test_the_readmes_job_runs_is_preempted_and_runs_again(world):
    world.create(node("n1", cpu=1))
    world.sandbox.kubectl("apply", "--filename", ROOT / "manifests" / "examples" / "gang-job.yaml")
    wait_until_running(world, "train", 4)
    world.create(pod("urgent", cpu=1, **HIGH))
    world.expect({"urgent": BOUND, "train-*": {NO_ROOM: 4}})
    End("urgent").run(world)
    wait_until_running(world, "train", 4)
    check_completes(world, "train", 4)

"""`explain`, `gangs` and `queues`, through kubectl's plugin mechanism."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from scheduler.sandbox import manifests
from scheduler.sandbox.manifests import GPU
from tests.support.live_world import eventually
from tests.support.objects import gang, node, pod, pods, queue, taint
from tests.support.operators import VOLCANO, member, pod_group
from tests.support.steps import BOUND, INCOMPLETE, NO_ROOM, Says


def rows(text):
    return [line.split() for line in text.splitlines()]


@pytest.fixture
def tenant(world):
    """A kubeconfig that can read the pods of namespace speech, and nothing else."""
    world.ensure_namespace("speech")
    kubectl, options = world.sandbox.kubectl, ("--namespace", "speech")
    with suppress(subprocess.CalledProcessError):  # made by an earlier test
        kubectl("create", "role", "reader", "--verb=get,list", "--resource=pods", *options)
        kubectl("create", "serviceaccount", "reader", *options)
        kubectl("create", "rolebinding", "reader", "--role=reader", "--serviceaccount=speech:reader", *options)
    return world.sandbox.write_kubeconfig(
        "tenant", kubectl("create", "token", "reader", *options).strip(), namespace="speech"
    )


def test_a_tenant_learns_why_its_gang_waits_and_nothing_of_others(world, cli, tenant):
    world.create(queue("speech"), node("n1", 8), node("n2", 8), node("n3", 8, taints=[taint("repair")]))
    world.create(pod("secret-project", 6, namespace="vision"))
    spec = manifests.pod_spec({GPU: 8})
    world.create(manifests.job({"name": "tune", "namespace": "speech"}, 2, {"berth.dev/min-members": "2"}, spec))
    world.expect({"tune-*": {NO_ROOM: 2}})

    text = cli("explain", "tune", kubeconfig=tenant)
    for words in (
        "speech/tune, Waiting",
        "0 running, 0 succeeded, 2 waiting; minimum 2",
        "This gang in queue speech cannot start: not enough free nvidia.com/gpu",
        "1 of 2 members fit",
        "at least 6 nvidia.com/gpu is missing",
        "1 with the untolerated taint repair",
        "To unblock: wait for running pods to end",
    ):
        assert words in text
    assert "secret" not in text and "vision" not in text

    (wait,) = cli("explain", "job/tune", "-o", "json", kubeconfig=tenant)["gang"]["waits"]
    of_pod = cli("explain", f"pod/{wait['pods'][0]}", "-o", "json", kubeconfig=tenant)
    assert (of_pod["pod"]["wait"]["cause"], of_pod["gang"]["name"]) == (wait["cause"], "tune")
    assert rows(cli("gangs", kubeconfig=tenant))[1][:5] == ["tune", "Waiting", "2", "0", "2"]
    for forbidden in (["gangs", "-A"], ["queues"], ["explain", "secret-project", "-n", "vision"]):
        (line,) = cli(*forbidden, kubeconfig=tenant, status=1).splitlines()
        assert "forbidden" in line


def test_gangs_in_every_state(world, cli):
    world.create(node("n1", 8), gang("running", 2), gang("short", 2), gang("done", 1), pod("lone"))
    world.create(pods("few", 1, gang="few", minimum=2, namespace="two"))
    world.expect({"[rsdl]*": BOUND, "few-0": INCOMPLETE})
    world.delete("Pod", "short-0")
    world.patch("Pod", "done-0", {"metadata": {"annotations": {"sandbox.berth.dev/run-seconds": "0"}}})

    def check():
        states = {each["name"]: each["state"] for each in cli("gangs", "-A", "-o", "json")}
        assert states == {"running": "Running", "short": "Short", "done": "Succeeded", "few": "Waiting"}

    eventually(check)
    header, row = rows(cli("gangs", "-n", "two"))
    assert (header[-2:], row[-1]) == (["AGE", "REASON"], "WaitingForGang")
    assert "replace the members that were lost" in cli("explain", "short")


def test_a_gang_of_a_pod_group_with_and_without_leave_to_read_the_group(world, cli, tenant):
    group = pod_group(VOLCANO, "g", minMember=3, queue="speech")
    group["metadata"]["namespace"] = "speech"
    world.create(queue("speech"), group, member("g-0", VOLCANO, "g", namespace="speech"))
    world.expect({"g-0": Says(INCOMPLETE, "1 of 3")})
    (found,) = cli("gangs", "-A", "-o", "json")
    assert (found["name"], found["minimum"], found["queue"]) == ("g", 3, "speech")
    text = cli("explain", "g-0", kubeconfig=tenant)
    assert "1 waiting; minimum unknown" in text and "1 of 3 members" in text


def test_explain_beyond_berths_own_reasons(world, cli):
    world.create(
        node("n1"),
        pod("placed"),
        pod("gated", schedulingGates=[{"name": "x.io/hold"}]),
        pod("typo", schedulerName="brth"),
    )
    world.expect({"placed": BOUND})
    assert "Bound (node n1)" in cli("explain", "placed")
    assert "scheduling gates x.io/hold" in cli("explain", "gated")
    assert "has a profile named brth" in cli("explain", "typo")
    condition = {"type": "PodScheduled", "status": "False", "reason": "Odd", "message": "\x1b[2Jgone"}
    world.patch("Pod", "typo", {"status": {"conditions": [condition]}})
    assert r"\x1b[2Jgone" in cli("explain", "typo")
    assert (
        cli("explain", "nothing?watch=1", status=1)
        == "berth: there is no pod or gang named 'nothing?watch=1' in namespace default\n"
    )
    assert "give a pod or a gang" in cli("explain", "../secrets/x", status=1)


def test_queues_shows_the_tree_with_bars(world, cli):
    world.create(queue("org", limit={GPU: 20}), queue("a", parent="org", guaranteed={GPU: 4}, limit={GPU: 10}))
    world.create(queue("b", parent="org", guaranteed={GPU: 8}), queue("lost", parent="nobody"), node("n1", 16))
    world.create(pods("a", 3, 2, namespace="a"), pod("b", 2, namespace="b"), pod("other", 4))

    def check():
        text = cli("queues")
        assert rows(text)[1:6] == [
            ["default", "1", "25.0%", GPU, "4", "-", "-", "0"],
            ["lost", "1", "0.0%", "pods", "0", "-", "-", "0"],
            ["org", "1", "50.0%", GPU, "████████░░░░········", "8", "12", "20", "0"],
            ["├─", "a", "1", "37.5%", GPU, "████████▓▓▓▓········", "6", "4", "10", "0"],
            ["└─", "b", "1", "12.5%", GPU, "█████░░░░░░░░░░░░░░░", "2", "8", "-", "0"],
        ]
        assert "nobody, which does not exist" in text

    eventually(check)
    by_name = {each["name"]: each for each in cli("queues", "-o", "json")}
    assert (by_name["a"]["allocated"], by_name["a"]["parent"], by_name["lost"]["ready"]) == (
        {GPU: "6", "pods": "3"},
        "org",
        False,
    )


def test_queues_watch_follows_changes(world):
    world.create(queue("a"), node("n1", 8))
    command = [sys.executable, "-m", "scheduler", "queues", "--watch", "-o", "json"]
    variables = os.environ | {"KUBECONFIG": str(world.sandbox.kubeconfig)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:

        def next_share():
            return json.loads("".join(iter(watch.stdout.readline, "]\n")) + "]")[0]["share"]

        try:
            assert not next_share()
            world.create(pod("p", 4, namespace="a"))
            while next_share() != 0.5:
                assert watch.poll() is None
        finally:
            watch.send_signal(signal.SIGINT)
        assert "Traceback" not in watch.communicate()[1]

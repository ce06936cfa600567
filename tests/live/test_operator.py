"""What users see of the running scheduler, beyond where pods go."""

import json
import os
import pty
import subprocess
import sys
import urllib.error

import pytest

from scheduler.kube.api import ApiError
from scheduler.sandbox import manifests
from scheduler.sandbox.kubelet import RUN_SECONDS
from scheduler.sandbox.manifests import GPU
from tests.support.helm import ROOT
from tests.support.live_world import eventually
from tests.support.objects import foreign, gang, node, pod, pods, queue, taint
from tests.support.steps import AT_LIMIT, BOUND, NO_ROOM, On


def test_a_real_job_runs_in_waves_and_completes(world):
    job = manifests.job(
        {"name": "waves", "namespace": "default"},
        3,
        {"berth.dev/min-members": "3", RUN_SECONDS: "0.1"},
        manifests.pod_spec({GPU: 1}),
    )
    job["spec"]["completions"] = 7
    world.create(node("n1", 2), job)
    world.expect({"waves-*": {NO_ROOM: 3}})
    world.create(node("n2", 1))
    world.sandbox.kubectl("wait", "job/waves", "--for=condition=Complete", "--timeout=60s")


def test_the_examples_run(world):
    world.create(node("n1"))
    world.sandbox.kubectl("apply", "--filename", ROOT / "manifests" / "examples")
    world.expect({"train-*": {BOUND: 4}, "ray-head-*": {BOUND: 1}, "ray-worker-*": {BOUND: 4}})
    world.sandbox.kubectl("wait", "queues", "--all", "--for=condition=Ready", "--timeout=30s")


def test_pods_get_events(world):
    world.create(pod("p", 1))
    world.expect({"p": NO_ROOM})
    world.create(node("n1", 1))

    def check():
        events = {each["reason"]: each for each in world.events("p")}
        assert events["Scheduled"]["message"] == "Successfully assigned default/p to n1"
        assert events["FailedScheduling"]["message"].startswith("Unschedulable: This pod in queue default cannot start")

    eventually(check)
    assert "Scheduled" in world.sandbox.kubectl("describe", "pod", "p").partition("Events:")[2]
    assert len(world.events("p")) == 2


def test_queue_status(world):
    world.create(queue("org", limit={GPU: 2}), queue("a", parent="org"), queue("lost", parent="nobody"), node("n1", 8))
    world.create(pods("p", 3, 1, namespace="a", cpu="500m"))

    def check():
        for name in ("org", "a"):
            status = world.get("Queue", name)["status"]
            assert status["allocated"] == {"cpu": "1", GPU: "2", "pods": "2"}
            assert status["pending"] == {"cpu": "500m", GPU: "1", "pods": "1"}
            assert status["share"] == "0.250"
        (ready,) = world.get("Queue", "lost")["status"]["conditions"]
        assert ready["status"] == "False" and "nobody, which does not exist" in ready["message"]

    eventually(check)
    header, row = (line.split() for line in world.sandbox.kubectl("get", "queue", "a").splitlines())
    columns = {"NAME": "a", "PARENT": "org", "WEIGHT": "1", "SHARE": "0.250", "RUNNING": "2", "PENDING": "1"}
    assert dict(zip(header, row, strict=True)).items() >= (columns | {"READY": "True"}).items()


@pytest.mark.parametrize(
    "spec",
    [
        {"weight": 0},
        {"weight": "2"},
        {"limit": {"cpu": "lots"}},
        {"limit": {"cpu": -1}},
        {"guaranteed": {"memory": "1GB"}},
        {"namespaces": ["Team A"]},
        {"minRuntime": "10 minutes"},
    ],
)
def test_the_schema_refuses_a_bad_queue(sandbox, spec):
    with pytest.raises(ApiError, match=f"spec.{next(iter(spec))}"):
        sandbox.client.create(queue("bad", **spec))


def test_an_unchanged_cluster_causes_no_writes_even_across_a_restart(world):
    world.create(queue("a", limit={GPU: 8}), node("n1", 4), pods("a", 3, 8, namespace="a"), gang("g", 2, 4), pod("ok"))
    world.create(pod("few", gang="few", minimum=2), pod("bad", queue="nowhere"))
    world.expect({"a-*": {NO_ROOM: 1, AT_LIMIT: 2}, "g-*": NO_ROOM})
    world.wait_until_quiet()

    def versions():
        return [each["metadata"]["resourceVersion"] for kind in ("Pod", "Queue", "Event") for each in world.list(kind)]

    before = versions()
    world.start()
    world.wait_until_quiet()
    assert versions() == before


def test_useless_nodes_rewrite_nothing_and_a_pod_that_fits_binds(world):
    world.create(node("n1", 8), foreign("other", "n1", 8))
    world.client.create_all(pods("waiting", 2000, 1))
    eventually(lambda: world.expect({"waiting-*": {NO_ROOM: 2000}}), 60)
    world.wait_until_quiet()
    before = world.writes()
    world.create([node(f"off-{n}", 8, taints=[taint("off")]) for n in range(10)], pod("fits", cpu=1))
    world.expect({"fits": On("n1")})
    world.wait_until_quiet()
    assert world.writes() - before == 2  # its Binding and its Event


def test_the_server_has_three_endpoints_and_no_more(world):
    assert (world.berth.fetch("/healthz"), world.berth.fetch("/readyz")) == ("ok\n", "ok\n")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        world.berth.fetch("/")


def test_logs_are_json_lines_without_the_token(world):
    world.create(node("n1"), gang("logged", 2))

    def check():
        text = world.berth.process.log.read_text()
        assert world.token not in text
        lines = [json.loads(line) for line in text.splitlines()]
        assert any(line.items() >= {"event": "gang started", "gang": "logged"}.items() for line in lines)

    eventually(check)


def test_logs_on_a_terminal_are_for_people(world):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "scheduler", "run", "--listen", "127.0.0.1:0"]
    environment = os.environ | {"KUBECONFIG": str(world.kubeconfig)}
    with subprocess.Popen(command, stderr=terminal, env=environment) as standby, os.fdopen(reader) as screen:
        os.close(terminal)
        line = screen.readline()
        standby.terminate()
        standby.wait()  # while it can still write to the terminal
    assert "waiting for the Lease" in line and not line.startswith("{")
    assert standby.returncode == 0


def test_berth_runs_as_a_user_with_no_name(world, tmp_path, monkeypatch):
    """As it does in the image."""
    (tmp_path / "sitecustomize.py").write_text("import getpass\ngetpass.getuser = lambda: {}['uid not found']\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    world.start("--log-level=debug")
    world.create(node("n1"), pod("p"))
    world.expect({"p": BOUND})


def test_kubectl_describe_says_why_a_pod_waits_when_its_events_have_gone(world):
    world.create(node("n1", 4), pod("patient", 8))
    world.expect({"patient": NO_ROOM})
    world.wait_until_quiet()
    world.sandbox.kubectl("delete", "--raw", "/api/v1/namespaces/default/events")
    described = world.sandbox.kubectl("describe", "pod", "patient")
    assert "FailedScheduling" not in described
    assert "it waited as Unschedulable: This pod in queue default cannot start: no node has enough" in described

"""The benchmark's workloads, at their smallest."""

import json
import subprocess
import sys

import msgspec
import pytest
from rich.progress import Progress

from scheduler.bench import objects
from scheduler.bench.gangs import GROUP_APIS, Dialect
from scheduler.bench.stage import open_stage
from scheduler.bench.workloads import Bodies, Kind, Workload
from scheduler.kube.api import path_of


def bench(tmp_path, options):
    command = [sys.executable, "-m", "scheduler", "bench", *options.split(), "--output", tmp_path / "now.json"]
    output = subprocess.check_output(command, text=True)
    return output, *json.loads((tmp_path / "now.json").read_text())["entries"]


@pytest.mark.slow
@pytest.mark.parametrize("bodies", Bodies)
def test_preemptors_delete_victims_and_blocked_gangs_wait(tmp_path, bodies):
    output, ours, theirs = bench(tmp_path, f"--workload preemption --nodes 100 --pods 100 --bodies {bodies}")
    assert "Gang of 50: choosing victims" in output
    for each in (ours, theirs):
        searches = each["runs"][0]["latencies"]["preemption"]["count"]
        assert min(each["medians"]["Victims deleted"], searches, each["medians"]["Scheduled Events"]) >= 100
    assert [each["medians"].get("Gang of 50: victims") for each in (ours, theirs)] == [500, None]
    assert {"0 gangs waiting: % of a core", "200 gangs waiting: % of a core"} <= ours["medians"].keys()


def test_gangs_bind_as_gangs(tmp_path):
    _, ours, theirs, ceiling = bench(tmp_path, "--workload gangs --gang-size 25 --nodes 5 --pods 100")
    assert (ours["runs"][0]["latencies"]["gang"]["count"], ours["medians"].get("Status writes per gang")) == (4, None)
    assert min(each["medians"]["API writes per pod"] for each in (ours, theirs)) >= 2  # a Binding and an Event
    assert ceiling["medians"]["Pods/s, first bind to last"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("dialect", [Dialect.SCHEDULER_PLUGINS, Dialect.VOLCANO, Dialect.YUNIKORN])
def test_kube_scheduler_takes_each_dialect_and_ignores_its_gangs(tmp_path, dialect):
    _, theirs = bench(tmp_path, f"--workload gangs --dialect {dialect} --nodes 5 --pods 100 --only kube-scheduler")
    assert theirs["medians"]["Scheduled Events"] == 100
    assert theirs["medians"].get("Status writes per gang") == (0 if dialect in GROUP_APIS else None)


@pytest.mark.slow
def test_latency_is_timed_with_and_without_unschedulable_pods(tmp_path):
    _, ours, theirs = bench(tmp_path, "--workload latency --nodes 20 --pods 100 --bodies realistic")
    for each in (ours, theirs):
        figures = each["medians"]
        for label in ("Create to bound", "  with 40 waiting:"):
            assert 0 < figures[f"{label} p50, ms"] < figures[f"{label} p99, ms"]
        assert min(figures["Idle, % of a core"], figures["CPU per foreign event, ms"]) > 0
        assert not any("marked" in doubt for doubt in each["runs"][0]["doubts"])


def test_launches_share_a_sandbox_and_wait_for_no_lease(tmp_path):
    _, ours, theirs = bench(tmp_path, "--workload start --nodes 10 --runs 2")
    for each in (ours, theirs):
        first, second = (run["figures"]["Launch to first bind, s"] for run in each["runs"])
        assert 0 < second < first + 8  # a Lease lasts 15 s
        assert each["medians"]["Launch to first bind, s"] == pytest.approx((first + second) / 2)


def test_realistic_pods_are_as_large_as_real_ones_when_the_server_returns_them():
    workload = Workload(1, 1, 1, 1, Kind.START, bodies=Bodies.REALISTIC)
    with open_stage(workload, "test", Progress(disable=True)) as stage:
        stage.create("a pod", objects.plain_pods(workload, "pod", 1, "berth"), 1)
        stage.create_fillers("berth", are_running=True)
        running, pending = stage.client.get(path_of("pods"))["items"]
    for pod, managers in ((pending, 2), (running, 3)):
        assert 5000 < len(msgspec.json.encode(pod)) < 8500
        assert len({entry["manager"] for entry in pod["metadata"]["managedFields"]}) == managers
        assert (len(pod["spec"]["tolerations"]), len(pod["spec"]["containers"][0]["env"])) == (2, 12)
    assert (running["status"]["phase"], running["status"]["containerStatuses"][0]["ready"]) == ("Running", True)


def test_a_watch_that_is_interrupted_says_so():
    with open_stage(Workload(1, 1, 1, 1), "test", Progress(disable=True)) as stage:
        binds = stage.watch_binds()
        assert binds.doubts() == []
        stage.sandbox.restart_api_server()
        assert "the benchmark's watch" in binds.doubts()[0]

"""The benchmark's gang and preemption workloads, at their smallest."""

import json
import subprocess
import sys

import pytest
from rich.progress import Progress

from scheduler.bench.contenders import KUBE_SCHEDULER
from scheduler.bench.gangs import GROUP_APIS, Dialect
from scheduler.bench.measure import measure
from scheduler.bench.workloads import Kind, Workload


def bench(tmp_path, options):
    command = [sys.executable, "-m", "scheduler", "bench", *options.split(), "--output", tmp_path / "now.json"]
    output = subprocess.check_output(command, text=True)
    return output, *json.loads((tmp_path / "now.json").read_text())["measurements"]


@pytest.mark.slow
def test_preemptors_delete_victims_and_blocked_gangs_wait(tmp_path):
    output, ours, theirs = bench(tmp_path, "--workload preemption --nodes 100 --pods 100")
    assert "Gang of 50: choosing victims" in output
    for each in (ours, theirs):
        assert min(each["victims"], each["latencies"]["preemption"]["count"], each["scheduledEvents"]) >= 100
    full = ours["fullCluster"]
    assert (full["gangSize"], full["gangVictims"], theirs["fullCluster"]) == (50, 500, None)
    assert [cycles["waitingGangs"] for cycles in full["cycles"]] == [0, 200]


def test_gangs_bind_as_gangs(tmp_path):
    _, ours, theirs = bench(tmp_path, "--workload gangs --gang-size 25 --nodes 5 --pods 100")
    assert (ours["latencies"]["gang"]["count"], ours["statusWritesPerGang"]) == (4, None)
    assert min(ours["writesPerPod"], theirs["writesPerPod"]) >= 2  # a Binding and an Event


@pytest.mark.slow
@pytest.mark.parametrize("dialect", [Dialect.SCHEDULER_PLUGINS, Dialect.VOLCANO, Dialect.YUNIKORN])
def test_kube_scheduler_takes_each_dialect_and_ignores_its_gangs(dialect):
    workload = Workload(5, 100, 3, 1, Kind.GANGS, 25, dialect)
    measurement = measure(KUBE_SCHEDULER, workload, 1, Progress(disable=True))
    assert measurement.scheduled_events == 100
    assert measurement.status_writes_per_gang == (0 if dialect in GROUP_APIS else None)

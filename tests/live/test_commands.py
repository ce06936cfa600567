"""`demo` and `bench`, as a user runs them."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helm import ROOT
from tests.support.live_world import eventually

BIN = Path(sys.executable).parent


@pytest.fixture
def scratch(tmp_path_factory):
    """Stands in for the temporary directory. Afterwards it is empty, and no process is left in it."""
    directory = tmp_path_factory.mktemp("scratch")
    yield directory

    def check():
        assert list(directory.iterdir()) == []
        assert not [each for each in Path("/proc").glob("[0-9]*") if str(directory) in working_directory(each)]

    eventually(check, 10)


def working_directory(process):
    try:
        return str((process / "cwd").readlink())
    except OSError:
        return ""


def environment(scratch):
    return os.environ | {"TMPDIR": str(scratch), "KUBECONFIG": "/the/users/own"}


def test_the_demo_runs_from_a_wheel_outside_the_checkout(scratch, tmp_path):
    subprocess.run([BIN / "uv", "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    install = ["pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([BIN / "uv", *install, wheel], check=True)
    assert (tmp_path / "site" / "bin" / "kubectl-berth").exists()
    variables = environment(scratch) | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [tmp_path / "site" / "bin" / "berth", "demo"], cwd=tmp_path, env=variables, text=True
    )
    assert len(re.findall(r"tune-\w+ +Pending +<none> +Unschedulable", output)) == 2
    assert len(re.findall(r"tune-\w+ +Running +gpu-\d", output)) == 2
    assert 'scheduler_schedule_attempts_total{profile="berth",result="scheduled"} 5.0' in output


def test_a_kept_demo_serves_kubectl_until_ctrl_c(scratch):
    with subprocess.Popen(
        [BIN / "berth", "demo", "--keep"], env=environment(scratch), stdout=subprocess.PIPE, text=True
    ) as demo:
        exports = (line for line in demo.stdout if line.lstrip().startswith("export"))
        script = "".join(next(exports) for _ in range(3)) + "kubectl get queues -o name"
        try:
            queues = subprocess.check_output(["sh", "-c", script], text=True)
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate()
    assert (queues.split(), demo.returncode) == (["queue.berth.dev/speech", "queue.berth.dev/vision"], 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_demo_stopped_midway_leaves_nothing(scratch, number):
    with subprocess.Popen(
        [BIN / "berth", "demo"], env=environment(scratch), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as demo:

        def check():
            assert list(scratch.glob("*/apiserver.key"))

        eventually(check, 120)
        demo.send_signal(number)
        assert b"Traceback" not in demo.communicate()[1]


def test_bench_measures_both_schedulers_and_compares(scratch, tmp_path):
    options = [
        "--nodes",
        "20",
        "--pods",
        "600",
        "--interval",
        "0.05",
        "--compare",
        ROOT / "docs" / "bench" / "plain.json",
    ]
    command = [BIN / "berth", "bench", *options, "--output", tmp_path / "now.json"]
    output = subprocess.check_output(command, env=environment(scratch) | {"COLUMNS": "120"}, text=True)
    assert re.search(r"Pods/s\D+( +[\d.,]+){4} +\d+% +[\d,]+ +[+-]\d+%", output)
    assert "another workload" in output
    entries = json.loads((tmp_path / "now.json").read_text())["entries"]
    assert [each["name"] for each in entries] == ["berth", "kube-scheduler", "ceiling"]
    assert entries[0]["medians"]["Scheduled Events"] == 600
    for (each,) in (entry["runs"] for entry in entries[:2]):
        assert min(each["figures"][label] for label in ("CPU per pod, ms", "Peak memory, MiB", "  intervals: p99")) > 0
        assert 0 < sum(each["throughput"]["series"]) * 0.05 < 600
        assert [each["latencies"][name]["count"] for name in ("e2e", "algorithm", "binding")] == [600] * 3
    assert "kube-scheduler v1." in (tmp_path / "now.svg").read_text()

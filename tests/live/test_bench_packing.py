"""The benchmark's packing workload, on a tiny trace."""

import json
import subprocess
import sys

import pytest
from rich.progress import Progress

from scheduler.bench.contenders import BERTH
from scheduler.bench.packing import allocate
from scheduler.bench.trace import Trace
from tests.support.traces import DEVICE, allocate_on_engine, write_trace


@pytest.mark.slow
def test_all_three_schedulers_are_given_the_backlog(tmp_path):
    write_trace(tmp_path, 1)
    options = ["--workload", "packing", "--trace", tmp_path, "--resource", DEVICE, "--output", tmp_path / "now.json"]
    output = subprocess.check_output([sys.executable, "-m", "scheduler", "bench", *options], text=True)
    result = json.loads((tmp_path / "now.json").read_text())
    assert "MostAllocated" in output
    assert [0 < each["gpus"] <= result["upperBound"] for each in result["allocations"]] == [True] * 3


def test_one_at_a_time_berth_allocates_what_its_engine_does(tmp_path):
    write_trace(tmp_path, 1)
    trace = Trace.read(tmp_path, "default", 1, DEVICE)
    live = allocate(BERTH, trace, Progress(disable=True), one_at_a_time=True)
    bare = allocate_on_engine(trace, one_at_a_time=True)
    assert (live.gpus, live.pods) == (bare.gpus, bare.pods)

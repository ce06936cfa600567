"""Who takes part in each workload, how one run of it is made, and the repeating of runs."""

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version

from rich.progress import Progress

from scheduler.bench.backlog import measure_backlog, measure_ceiling
from scheduler.bench.ceiling import CEILING
from scheduler.bench.contenders import BERTH, SCHEDULERS
from scheduler.bench.engine import measure_engine
from scheduler.bench.latency import measure_latency
from scheduler.bench.results import Entry, Result, RunResult
from scheduler.bench.stage import open_stage
from scheduler.bench.start import Launches
from scheduler.bench.workloads import Kind, Workload
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.errors import BerthError


def contenders_of(kind: Kind, only: Sequence[str] = ()) -> list[str]:
    # The ceiling obeys no rule, so it says nothing about a workload that has one.
    names = [*SCHEDULERS, CEILING] if kind in (Kind.PLAIN, Kind.GANGS) else [*SCHEDULERS]
    if kind is Kind.ENGINE:
        names = [BERTH.name]
    for name in only:
        if name not in names:
            raise BerthError(f"with --workload {kind}, --only must be one of {', '.join(names)}, and not {name!r}")
    return [name for name in names if name in only or not only]


def measure(workload: Workload, contenders: Sequence[str], runs: int, interval: float, progress: Progress) -> Result:
    machine = f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, Python {platform.python_version()}"
    with _runner(workload, interval, progress) as run:
        # Contenders take turns, so that a change in the machine's speed falls on all of them.
        rounds = [{name: run(name) for name in contenders} for _ in range(runs)]
    entries = [Entry.of(name, [each[name] for each in rounds]) for name in contenders]
    return Result(timestamp_now(), machine, workload, interval, entries)


@contextmanager
def _runner(workload: Workload, interval: float, progress: Progress) -> Iterator[Callable[[str], RunResult]]:
    """What makes one run of a contender, given its name. Each kind of workload has its case here."""

    def in_fresh_sandbox(name: str) -> RunResult:
        with open_stage(workload, name, progress) as stage:
            if name == CEILING:
                return measure_ceiling(stage, interval)
            if workload.kind is Kind.LATENCY:
                return measure_latency(stage, SCHEDULERS[name])
            return measure_backlog(stage, SCHEDULERS[name], interval)

    match workload.kind:
        case Kind.START:
            with open_stage(workload, workload.kind, progress) as stage:
                launches = Launches(stage)
                yield lambda name: launches.measure(SCHEDULERS[name])
        case Kind.ENGINE:
            yield lambda _: RunResult(
                version("berth-scheduler"), measure_engine(workload.nodes, workload.pods, workload.seed)
            )
        case _:
            yield in_fresh_sandbox

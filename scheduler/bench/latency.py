"""A scheduler with time to spare: how soon it binds, and what it spends on doing nothing."""

import time

from scheduler.bench import objects, observe
from scheduler.bench.contenders import Contender
from scheduler.bench.measurement import PEAK_MEMORY
from scheduler.bench.results import RunResult
from scheduler.bench.stage import Stage
from scheduler.bench.statistics import Figures, delays_of
from scheduler.kube.api import path_of
from scheduler.sandbox.processes import Process

_PODS_PER_SECOND = 20
_UPDATES_PER_SECOND, _UPDATES_PER_TIMED_POD = 200, 5
_MARKING_PATIENCE = 15


def measure_latency(stage: Stage, contender: Contender) -> RunResult:
    workload, name = stage.workload, contender.scheduler_name
    stage.create_fillers(name, are_running=True)
    binds = stage.watch_binds()
    scheduler = contender.start(stage.sandbox)
    scheduler.wait_ready()
    process = scheduler.process
    doubts = _settle(stage, process)

    def time_arrivals(stem: str, label: str) -> Figures:
        pods = {
            pod["metadata"]["name"]: stage.creation(pod)
            for pod in objects.plain_pods(workload, stem, workload.pods, name)
        }
        goal = binds.objects() + len(pods)
        moments = stage.pace("timing new pods", list(pods.values()), _PODS_PER_SECOND)
        observe.await_binds(process, binds, goal)
        if stage.is_realistic:
            stage.mark_running(list(pods))
        delays = delays_of(dict(zip(pods, moments, strict=True)), binds.first_seen)
        return {f"{label} {rank}, ms": 1000 * seconds for rank, seconds in delays.items()}

    background = _background_costs(stage, process)
    alone = time_arrivals("alone", "Create to bound")
    doubts += _add_unschedulable(stage, process, name) + _settle(stage, process)
    crowded = time_arrivals("crowded", f"  with {workload.unschedulable:,} waiting:")
    figures = alone | crowded | background | {PEAK_MEMORY: observe.peak_memory_mib(process)}
    return RunResult(contender.version(scheduler.samples()), figures, doubts=doubts + binds.doubts())


def _background_costs(stage: Stage, process: Process) -> Figures:
    with stage.step("idling"):
        idle = observe.cpu_share(process, stage.workload.pods / _PODS_PER_SECOND)
    # Readiness flips on each pass over the pods, for the server tells nobody of a write that changes nothing.
    pods = objects.filler_names(stage.workload)
    updates = [
        stage.status_update(pods[index % len(pods)], is_ready=index // len(pods) % 2 == 1)
        for index in range(_UPDATES_PER_TIMED_POD * stage.workload.pods)
    ]
    before, began = observe.cpu_seconds(process), time.monotonic()
    stage.pace("updating foreign pods", updates, _UPDATES_PER_SECOND)
    observe.await_idle(process)
    spent = observe.cpu_seconds(process) - before - idle * (time.monotonic() - began)
    return {"Idle, % of a core": 100 * idle, "CPU per foreign event, ms": 1000 * spent / len(updates)}


def _add_unschedulable(stage: Stage, process: Process, scheduler_name: str) -> list[str]:
    """Create them, and wait until the scheduler has said of each why it waits. Returns any doubts."""
    total = stage.workload.unschedulable
    pending = observe.Watch(stage.sandbox, path_of("pods"), {"fieldSelector": "spec.nodeName="})
    stage.create("unschedulable pods", objects.unschedulable_pods(stage.workload, scheduler_name), total)
    with stage.step("marking them unschedulable", total) as show:
        for count in observe.growth(process, pending.changes, total, _MARKING_PATIENCE):
            show(count)
    pending.close()
    return [f"only {pending.changes()} of {total} unschedulable pods were marked"] * (pending.changes() < total)


def _settle(stage: Stage, process: Process) -> list[str]:
    with stage.step("settling"):
        return [] if observe.await_idle(process) else ["the scheduler never came to rest"]

"""One contender, one fresh sandbox, one backlog. All counting is done from outside the scheduler."""

import math
import time

from scheduler.bench import objects, observe
from scheduler.bench.ceiling import start_ceiling
from scheduler.bench.contenders import BERTH, Contender
from scheduler.bench.full_cluster import measure_full_cluster
from scheduler.bench.gangs import GROUP_APIS
from scheduler.bench.measurement import Measurement, throughput_figures
from scheduler.bench.results import RunResult
from scheduler.bench.stage import Stage
from scheduler.bench.statistics import throughput_of
from scheduler.kube.api import path_of
from scheduler.sandbox.processes import Process

_QUIET_SECONDS = 3
_EVENT_PATIENCE = 15  # spent only on a scheduler that drops Events


def measure_backlog(stage: Stage, contender: Contender, interval: float) -> RunResult:
    sandbox, workload = stage.sandbox, stage.workload
    pods, preempts = workload.pods, workload.preempts
    groups = _load(stage, contender.scheduler_name)
    binds = stage.watch_binds()
    began, cpu_before = time.monotonic(), 0.0
    scheduler = contender.start(sandbox)
    process = scheduler.process
    if preempts:
        scheduler.wait_ready()
        observe.await_idle(process)
        began, cpu_before = time.monotonic(), observe.cpu_seconds(process)
        stage.create("preemptors", objects.pod_manifests(workload, contender.scheduler_name), pods)
    times = stage.await_backlog(process, binds)
    events, last_event = _await_events(stage, process)
    if stage.is_realistic:
        # Only now, or the faster scheduler would outrun these writes and meet fewer of them while it is timed.
        stage.mark_running(list(binds.first_seen))
        observe.await_idle(process)
    if groups:
        list(observe.growth(process, groups.changes, math.inf, _QUIET_SECONDS))
    cpu_seconds, peak_memory = observe.cpu_seconds(process) - cpu_before, observe.peak_memory_mib(process)
    samples = scheduler.samples()
    measurement = Measurement(
        scheduler=contender.name,
        version=contender.version(samples),
        throughput=throughput_of([began, *times] if preempts else times, interval),
        latencies=contender.latencies(samples),
        seconds_to_first_bind=times[0] - began,
        seconds_to_last_event=(last_event or times[-1]) - times[0],
        scheduled_events=events,
        cpu_ms_per_pod=1000 * cpu_seconds / pods,
        peak_memory_mib=peak_memory,
        writes_per_pod=contender.writes(samples) / pods,
        status_writes_per_gang=groups.changes() / groups.objects() if groups else None,
        victims=workload.fillers + pods - observe.count_of(sandbox, "pods") if preempts else None,
    )
    if preempts and contender is BERTH:
        with stage.step("gangs on the full cluster"):
            measurement.full_cluster = measure_full_cluster(stage, scheduler, binds)
    run = RunResult.of(measurement)
    run.doubts = binds.doubts()
    return run


def measure_ceiling(stage: Stage, interval: float) -> RunResult:
    _load(stage, BERTH.scheduler_name)
    binds = stage.watch_binds()
    throughput = throughput_of(stage.await_backlog(start_ceiling(stage.sandbox), binds), interval)
    return RunResult("", throughput_figures(throughput), throughput, doubts=binds.doubts())


def _load(stage: Stage, scheduler_name: str) -> observe.Watch | None:
    """Create the pods that are there before the scheduler starts. Returns a watch of the PodGroups, if any."""
    workload = stage.workload
    if workload.preempts:
        stage.create_fillers(scheduler_name, are_running=stage.is_realistic)
        return None
    total = workload.pods
    if groups := (api := GROUP_APIS.get(workload.dialect)) and path_of("podgroups", api=api):
        stage.sandbox.install_crd(workload.dialect, groups)
        total += workload.pods // (workload.gang_size or 1)
    stage.create("the backlog", objects.pod_manifests(workload, scheduler_name), total)
    return observe.Watch(stage.sandbox, groups, {}) if groups else None


def _await_events(stage: Stage, process: Process) -> tuple[int, float | None]:
    """How many `Scheduled` Events come, and when the last was seen."""
    # With no controllers and no failures there are no other Events, and then counting them is cheap.
    pods, fields = stage.workload.pods, "reason=Scheduled" if stage.workload.preempts else ""
    counts = observe.growth(process, lambda: observe.count_of(stage.sandbox, "events", fields), pods, _EVENT_PATIENCE)
    events, seen_at = 0, None
    with stage.step("writing Events", pods) as show:
        for events in counts:
            seen_at = time.monotonic()
            show(events)
    return events, seen_at

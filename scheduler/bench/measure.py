"""One scheduler, one fresh sandbox, one backlog. All counting is done from outside the scheduler."""

import math
import os
import platform
import time

from rich.progress import Progress

from scheduler.bench import observe
from scheduler.bench.contenders import BERTH, KUBE_SCHEDULER, Contender
from scheduler.bench.full_cluster import measure_full_cluster
from scheduler.bench.gangs import GROUP_APIS
from scheduler.bench.results import Measurement, Result, throughput_of
from scheduler.bench.workloads import FILLER, Workload
from scheduler.kube.api import path_of
from scheduler.kube.timestamps import timestamp_now
from scheduler.sandbox.cluster import Sandbox

_QUIET_SECONDS = 3


def measure_both(workload: Workload, interval: float, progress: Progress) -> Result:
    machine = f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, Python {platform.python_version()}"
    ours, theirs = (measure(contender, workload, interval, progress) for contender in (BERTH, KUBE_SCHEDULER))
    return Result(timestamp_now(), machine, workload, interval, (ours, theirs))


def measure(contender: Contender, workload: Workload, interval: float, progress: Progress) -> Measurement:
    name, pods, preempts = contender.name, workload.pods, workload.preempts
    with Sandbox(controllers=False, kubelet=False) as sandbox:
        groups = _load(sandbox, contender, workload, progress)
        binds = observe.Watch(
            sandbox, path_of("pods"), {"fieldSelector": "spec.nodeName!=", "labelSelector": f"!{FILLER}"}
        )
        began, cpu_before = time.monotonic(), 0.0
        scheduler = contender.start(sandbox)
        binding = progress.add_task(f"{name}: binding", total=pods)
        if preempts:
            scheduler.wait_ready()
            observe.await_idle(scheduler)
            began, cpu_before = time.monotonic(), observe.cpu_seconds(scheduler)
            sandbox.client.create_all(workload.pod_manifests(contender.scheduler_name))
        observe.await_binds(scheduler, binds, pods, lambda count: progress.update(binding, completed=count))
        times = sorted(binds.first_seen.values())

        reporting = progress.add_task(f"{name}: writing Events", total=pods)
        # With no controllers and no failures there are no other Events, and then counting them is cheap.
        events, last_event, fields = 0, times[-1], "reason=Scheduled" if preempts else ""
        for events in observe.growth(
            scheduler, lambda: observe.count_of(sandbox, "events", fields), pods, _QUIET_SECONDS
        ):
            last_event = time.monotonic()
            progress.update(reporting, completed=events)
        if groups:
            list(observe.growth(scheduler, groups.changes, math.inf, _QUIET_SECONDS))
        cpu_seconds, peak_memory = observe.cpu_seconds(scheduler) - cpu_before, observe.peak_memory_mib(scheduler)
        samples = scheduler.samples()
        measurement = Measurement(
            scheduler=name,
            version=contender.version(samples),
            throughput=throughput_of([began, *times] if preempts else times, interval),
            latencies=contender.latencies(samples),
            seconds_to_first_bind=times[0] - began,
            seconds_to_last_event=last_event - times[0],
            scheduled_events=events,
            cpu_ms_per_pod=1000 * cpu_seconds / pods,
            peak_memory_mib=peak_memory,
            writes_per_pod=contender.writes(samples) / pods,
            status_writes_per_gang=groups.changes() / groups.objects() if groups else None,
            victims=workload.fillers + pods - observe.count_of(sandbox, "pods") if preempts else None,
        )
        if preempts and contender is BERTH:
            trying = progress.add_task(f"{name}: gangs on the full cluster", total=1)
            measurement.full_cluster = measure_full_cluster(sandbox, scheduler, binds, workload)
            progress.advance(trying)
    return measurement


def _load(sandbox: Sandbox, contender: Contender, workload: Workload, progress: Progress) -> observe.Watch | None:
    """Create all that is there before the scheduler starts. Returns a watch of the PodGroups, if there are any."""
    if groups := (api := GROUP_APIS.get(workload.dialect)) and path_of("podgroups", api=api):
        sandbox.install_crd(workload.dialect, groups)
    pods = workload.filler_manifests if workload.preempts else workload.pod_manifests
    objects = [*workload.cluster_manifests()], [*pods(contender.scheduler_name)]
    loading = progress.add_task(f"{contender.name}: creating nodes and pods", total=sum(map(len, objects)))
    for each in objects:
        sandbox.client.create_all(each, lambda: progress.advance(loading))
    return observe.Watch(sandbox, groups, {}) if groups else None

"""One scheduler, one fresh sandbox, one backlog. All counting is done from outside the scheduler."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from rich.progress import Progress

from scheduler.bench.contenders import BERTH, KUBE_SCHEDULER, Contender
from scheduler.bench.results import Measurement, Result, throughput_of
from scheduler.bench.workloads import NAMESPACE, Workload
from scheduler.kube.api import METADATA_ONLY, path_of
from scheduler.kube.mirror import Mirror, follow
from scheduler.kube.objects import Identified
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.errors import BerthError
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.schedulers import Scheduler

_STALL_SECONDS = 120
_EVENTS_QUIET_SECONDS = 3


class BindTimes:
    """When a watch first showed each pod as bound."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.by_uid: dict[str, float] = {}
        self._decode = msgspec.json.Decoder(Identified).decode
        mirror, bound = Mirror("bench"), {"fieldSelector": "spec.nodeName!="}
        sandbox.client.spawn(follow(sandbox.client.api, path_of("pods"), bound, mirror, self._see, METADATA_ONLY))
        sandbox.api_server.wait_until(lambda: mirror.is_current)

    def _see(self, raw: msgspec.Raw, _: bool) -> None:
        self.by_uid.setdefault(self._decode(raw).metadata.uid, time.monotonic())


def measure_both(workload: Workload, interval: float, progress: Progress) -> Result:
    machine = f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, Python {platform.python_version()}"
    ours, theirs = (measure(contender, workload, interval, progress) for contender in (BERTH, KUBE_SCHEDULER))
    return Result(timestamp_now(), machine, workload, interval, (ours, theirs))


def measure(contender: Contender, workload: Workload, interval: float, progress: Progress) -> Measurement:
    name = contender.name
    with Sandbox(controllers=False, kubelet=False) as sandbox:
        loading = progress.add_task(f"{name}: creating nodes and pods", total=workload.nodes + workload.pods)
        for objects in (workload.node_manifests(), workload.pod_manifests(contender.scheduler_name)):
            sandbox.client.create_all(objects, lambda: progress.advance(loading))

        binds = BindTimes(sandbox)
        launched = time.monotonic()
        scheduler = contender.start(sandbox)
        binding = progress.add_task(f"{name}: binding", total=workload.pods)
        for count in _growth(scheduler, lambda: len(binds.by_uid), workload.pods, _STALL_SECONDS):
            progress.update(binding, completed=count)
        times = sorted(binds.by_uid.values())
        if len(times) < workload.pods:
            raise BerthError(f"{name} bound {len(times)} of {workload.pods} pods, then none for {_STALL_SECONDS} s")

        reporting = progress.add_task(f"{name}: writing Events", total=workload.pods)
        events, last_event = 0, times[-1]
        for events in _growth(scheduler, lambda: _count_events(sandbox), workload.pods, _EVENTS_QUIET_SECONDS):
            last_event = time.monotonic()
            progress.update(reporting, completed=events)
        cpu_seconds, peak_bytes = _usage(scheduler.process.popen.pid)
        samples = scheduler.samples()
    return Measurement(
        scheduler=name,
        version=contender.version(samples),
        throughput=throughput_of(times, interval),
        latencies=contender.latencies(samples),
        seconds_to_first_bind=times[0] - launched,
        seconds_to_last_event=last_event - times[0],
        scheduled_events=events,
        cpu_ms_per_pod=1000 * cpu_seconds / len(times),
        peak_memory_mib=peak_bytes / 2**20,
    )


def _growth(scheduler: Scheduler, count: Callable[[], int], goal: int, patience: float) -> Iterator[int]:
    """Each new value of a count, until it reaches its goal or stands still for too long."""
    last, moved_at = 0, time.monotonic()
    while last < goal and time.monotonic() - moved_at < patience:
        scheduler.process.check_alive()
        if (now := count()) > last:
            last, moved_at = now, time.monotonic()
            yield now
        time.sleep(0.25)


def _count_events(sandbox: Sandbox) -> int:
    """With no controllers and no failures, every Event in the namespace is a pod's Scheduled."""
    page = sandbox.client.get(path_of("events", namespace=NAMESPACE), {"limit": "1"})
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def _usage(pid: int) -> tuple[float, int]:
    """A process's CPU seconds and peak resident bytes."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    (peak_kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak_kib) * 1024

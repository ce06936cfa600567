"""Watching a scheduler from outside: through the API server, and through the kernel."""

import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from scheduler.kube.api import METADATA_ONLY, Params, path_of
from scheduler.kube.mirror import Mirror, follow, identify
from scheduler.model.errors import BerthError
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.manifests import NAMESPACE
from scheduler.sandbox.processes import Process

STALL_SECONDS = 120
_IDLE_CPU = 0.05
_POLL_SECONDS = 0.25


class _CountingMirror(Mirror):
    interruptions = 0

    def set_watching(self, watching: bool) -> None:
        self.interruptions += not watching
        super().set_watching(watching)


class Watch:
    """When a watch first showed each object, by name, and how many changes followed."""

    def __init__(self, sandbox: Sandbox, path: str, params: Params) -> None:
        self.first_seen: dict[str, float] = {}
        self._versions: set[tuple[str, str]] = set()
        self._mirror = _CountingMirror("bench")
        self._work = sandbox.client.spawn(
            follow(sandbox.client.api, path, params, self._mirror, self._see, METADATA_ONLY)
        )
        sandbox.api_server.wait_until(lambda: self._mirror.is_current)

    def objects(self) -> int:
        return len(self.first_seen)

    def changes(self) -> int:
        return len(self._versions) - len(self.first_seen)

    def doubts(self) -> list[str]:
        """A watch that is closed resumes where it was. Only one that fell far behind has to list again."""
        if self._mirror.lists > 1:
            return ["the benchmark's watch had to list again, and timed many binds late"]
        if self._mirror.interruptions:
            return [f"the benchmark's watch was interrupted ({self._mirror.interruptions}x), which can move intervals"]
        return []

    def close(self) -> None:
        self._work.cancel()

    def _see(self, raw: msgspec.Raw, _: bool) -> None:
        identity = identify(raw)
        self.first_seen.setdefault(identity.name, time.monotonic())
        self._versions.add((identity.name, identity.resource_version))


def growth(process: Process, count: Callable[[], int], goal: float, patience: float) -> Iterator[int]:
    """Each new value of a count, until it reaches its goal or stands still for too long."""
    last, moved_at = 0, time.monotonic()
    while (asked_at := time.monotonic()) - moved_at < patience:
        process.check_alive()
        now, answered_at = count(), time.monotonic()
        if now > last:
            last, moved_at = now, answered_at
            yield now
        if now >= goal:
            return
        # The server counts in time that grows with the count, so a costly one is asked for less often.
        time.sleep(min(patience / 2, max(_POLL_SECONDS, 5 * (answered_at - asked_at))))


def await_binds(process: Process, binds: Watch, goal: int, show: Callable[[int], None] = lambda _: None) -> None:
    for count in growth(process, binds.objects, goal, STALL_SECONDS):
        show(count)
    if binds.objects() < goal:
        raise BerthError(f"{process.name} bound {binds.objects()} of {goal} pods, then none for {STALL_SECONDS} s")


def await_idle(process: Process) -> bool:
    """So that earlier work is not charged to what comes next. One that never rests is measured as it is."""
    return any(cpu_share(process, 1) < _IDLE_CPU for _ in range(STALL_SECONDS))


def count_of(sandbox: Sandbox, resource: str, fields: str = "") -> int:
    """The server counts the rest of a list only if it has no selector."""
    params = {"fieldSelector": fields} if fields else {"limit": "1"}
    page = sandbox.client.get(path_of(resource, namespace=NAMESPACE), params)
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def cpu_seconds(process: Process) -> float:
    """Of all its threads, ended ones too, to the nanosecond. /proc has that sum only in ticks of 10 ms."""
    process.check_alive()
    return time.clock_gettime(~process.popen.pid << 3 | 2)  # what clock_getcpuclockid(3) returns on Linux


def cpu_share(process: Process, seconds: float) -> float:
    """The part of one core that it uses in the next so many seconds."""
    before, began = cpu_seconds(process), time.monotonic()
    time.sleep(seconds)
    return (cpu_seconds(process) - before) / (time.monotonic() - began)


def peak_memory_mib(process: Process) -> float:
    process.check_alive()
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())
    return int(kib) / 1024

"""Watching a scheduler from outside: through the API server, and through /proc."""

import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from scheduler.bench.gangs import NAMESPACE
from scheduler.kube.api import METADATA_ONLY, Params, path_of
from scheduler.kube.mirror import Mirror, follow, identify
from scheduler.model.errors import BerthError
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.schedulers import Scheduler

STALL_SECONDS = 120
_IDLE_CPU = 0.05


class Watch:
    """When a watch first showed each object, and how many changes followed."""

    def __init__(self, sandbox: Sandbox, path: str, params: Params) -> None:
        self.first_seen: dict[str, float] = {}
        self._versions: set[tuple[str, str]] = set()
        mirror = Mirror("bench")
        sandbox.client.spawn(follow(sandbox.client.api, path, params, mirror, self._see, METADATA_ONLY))
        sandbox.api_server.wait_until(lambda: mirror.is_current)

    def objects(self) -> int:
        return len(self.first_seen)

    def changes(self) -> int:
        return len(self._versions) - len(self.first_seen)

    def _see(self, raw: msgspec.Raw, _: bool) -> None:
        identity = identify(raw)
        self.first_seen.setdefault(identity.uid, time.monotonic())
        self._versions.add((identity.uid, identity.resource_version))


def growth(scheduler: Scheduler, count: Callable[[], int], goal: float, patience: float) -> Iterator[int]:
    """Each new value of a count, until it reaches its goal or stands still for too long."""
    last, moved_at = 0, time.monotonic()
    while last < goal and time.monotonic() - moved_at < patience:
        scheduler.process.check_alive()
        if (now := count()) > last:
            last, moved_at = now, time.monotonic()
            yield now
        time.sleep(0.25)


def await_binds(scheduler: Scheduler, binds: Watch, goal: int, show: Callable[[int], None] = lambda _: None) -> None:
    for count in growth(scheduler, binds.objects, goal, STALL_SECONDS):
        show(count)
    if binds.objects() < goal:
        name = scheduler.process.name
        raise BerthError(f"{name} bound {binds.objects()} of {goal} pods, then none for {STALL_SECONDS} s")


def await_idle(scheduler: Scheduler) -> None:
    """So that earlier work is not charged to what comes next. One that never rests is measured as it is."""
    for _ in range(STALL_SECONDS):
        before = cpu_seconds(scheduler)
        time.sleep(1)
        if cpu_seconds(scheduler) - before < _IDLE_CPU:
            return


def count_of(sandbox: Sandbox, resource: str, fields: str = "") -> int:
    """The server counts the rest of a list only if it has no selector."""
    params = {"fieldSelector": fields} if fields else {"limit": "1"}
    page = sandbox.client.get(path_of(resource, namespace=NAMESPACE), params)
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def cpu_seconds(scheduler: Scheduler) -> float:
    user, system = _proc(scheduler, "stat").rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_memory_mib(scheduler: Scheduler) -> float:
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", _proc(scheduler, "status"))
    return int(kib) / 1024


def _proc(scheduler: Scheduler, name: str) -> str:
    scheduler.process.check_alive()
    return Path(f"/proc/{scheduler.process.popen.pid}/{name}").read_text()

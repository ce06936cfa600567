"""A fresh sandbox with a workload's nodes, and the writes that the benchmark makes to it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from rich.progress import Progress

from scheduler.bench import objects, realistic
from scheduler.bench.observe import Watch, await_binds
from scheduler.bench.workloads import Bodies, Workload
from scheduler.kube.api import STRATEGIC_PATCH, path_of
from scheduler.sandbox.client import ApiCall, Object, collection_of
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.kubelet import bare_status
from scheduler.sandbox.manifests import NAMESPACE
from scheduler.sandbox.processes import Process

_WRITERS = {"Pod": "kube-controller-manager", "Node": "kubelet"}


class Stage:
    def __init__(self, sandbox: Sandbox, workload: Workload, title: str, progress: Progress) -> None:
        self.sandbox, self.client, self.workload = sandbox, sandbox.client, workload
        self.is_realistic = workload.bodies is Bodies.REALISTIC
        self._title, self._progress = title, progress

    @contextmanager
    def step(self, what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """A progress bar and its setter. It ends as a line, since drawing many bars would disturb the timing."""
        title, began = f"{self._title}: {what}", time.monotonic()
        task = self._progress.add_task(title, total=total)
        yield lambda count: self._progress.update(task, completed=count)
        self._progress.remove_task(task)
        self._progress.console.print(f"{title}, {time.monotonic() - began:.1f} s", highlight=False)

    def creation(self, manifest: Object) -> ApiCall:
        manager = _WRITERS.get(manifest["kind"], "bench")
        body = realistic.dress(manifest) if self.is_realistic else manifest
        return ApiCall("POST", f"{collection_of(manifest)}?fieldManager={manager}", body)

    def status_update(self, pod: str, *, is_ready: bool = True) -> ApiCall:
        if self.is_realistic:
            status = realistic.running_status(pod, is_ready=is_ready)
        else:
            status = bare_status("Running", is_ready=is_ready)
        path = f"{path_of('pods', pod, namespace=NAMESPACE)}/status?fieldManager=kubelet"
        return ApiCall("PATCH", path, {"status": status}, STRATEGIC_PATCH)

    def create(self, what: str, manifests: Iterable[Object], total: int | None) -> None:
        self._write(f"creating {what}", map(self.creation, manifests), total)

    def create_fillers(self, scheduler_name: str, *, are_running: bool) -> None:
        self.create("bound pods", objects.filler_manifests(self.workload, scheduler_name), self.workload.fillers)
        if are_running:
            self.mark_running(objects.filler_names(self.workload))

    def mark_running(self, pods: Sequence[str]) -> None:
        self._write("marking pods Running", map(self.status_update, pods), len(pods))

    def pace(self, what: str, writes: Sequence[ApiCall], rate: float) -> list[float]:
        """Send each on time, whether or not the last was answered. Returns the moment just before each."""

        async def send(write: ApiCall) -> float:
            moment = time.monotonic()
            await self.client.api.send(*write)
            return moment

        async def send_all() -> list[float]:
            began, sending = time.monotonic(), []
            for index, write in enumerate(writes):
                await asyncio.sleep(began + index / rate - time.monotonic())
                sending.append(asyncio.create_task(send(write)))
            return await asyncio.gather(*sending)

        with self.step(what):
            return self.client.spawn(send_all()).result()

    def watch_binds(self) -> Watch:
        selectors = {"fieldSelector": "spec.nodeName!=", "labelSelector": f"!{objects.FILLER}"}
        return Watch(self.sandbox, path_of("pods"), selectors)

    def await_backlog(self, process: Process, binds: Watch) -> list[float]:
        """The moment of each bind, in order."""
        with self.step("binding", self.workload.pods) as show:
            await_binds(process, binds, self.workload.pods, show)
        return sorted(binds.first_seen.values())

    def _write(self, what: str, writes: Iterable[ApiCall], total: int | None) -> None:
        sent = count(1)
        with self.step(what, total) as show:
            self.client.send_all(writes, lambda: show(next(sent)))


@contextmanager
def open_stage(workload: Workload, title: str, progress: Progress) -> Iterator[Stage]:
    with Sandbox(controllers=False, kubelet=False) as sandbox:
        stage = Stage(sandbox, workload, title, progress)
        stage.create("nodes", objects.cluster_manifests(workload), workload.nodes)
        yield stage

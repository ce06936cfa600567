"""How many of a trace's GPUs each scheduler allocates, counted from a watch of the binds."""

from collections.abc import Iterable, Iterator
from functools import partial
from queue import Empty, SimpleQueue

import msgspec
import numpy as np
from rich.progress import Progress
from rich.table import Table

from scheduler.bench.contenders import BERTH, KUBE_SCHEDULER, Contender
from scheduler.bench.observe import STALL_SECONDS
from scheduler.bench.statistics import Record
from scheduler.bench.trace import Trace
from scheduler.bench.trace_files import TracePod
from scheduler.kube.api import path_of
from scheduler.kube.mirror import Mirror, follow
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.errors import BerthError
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.manifests import PODS_PER_NODE
from scheduler.sandbox.schedulers import Scheduler, start_kube_scheduler

_GPU_WEIGHT = 5


class Allocation(Record):
    scheduler: str
    version: str
    gpus: int
    pods: int
    largest_pods: int  # of those that ask for the most GPUs


class PackingResult(Record):
    date: str
    pod_list: str
    seed: int
    one_at_a_time: bool
    resource: str
    gpus: int
    upper_bound: int
    allocations: list[Allocation]


class Ledger:
    """The room that is left. No pod ends, so one that fits nowhere never will, and nothing need wait for it."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.bound: dict[str, TracePod] = {}
        self._row_of = {name: row for row, name in enumerate(trace.nodes)}
        self._free = np.array([(*node.room, PODS_PER_NODE) for node in trace.nodes.values()])
        self._models = np.array([node.model for node in trace.nodes.values()])

    def bind(self, name: str, node: str) -> None:
        if name not in self.bound:
            self.bound[name] = pod = self.trace.pods[name]
            self._free[self._row_of[node]] -= (*pod.room, 1)

    def could_start(self, name: str) -> bool:
        if name in self.bound:
            return False
        pod = self.trace.pods[name]
        roomy = (self._free >= (*pod.room, 1)).all(axis=1)
        return bool(np.isin(self._models[roomy], pod.models).any() if pod.models else roomy.any())

    def allocation(self, scheduler: str, version: str) -> Allocation:
        sizes = [pod.room.gpus for pod in self.bound.values()]
        return Allocation(scheduler, version, sum(sizes), len(sizes), sizes.count(max(_sizes(self.trace))))


def measure_packing(
    trace: Trace, pod_list: str, seed: int, progress: Progress, *, one_at_a_time: bool
) -> PackingResult:
    allocations = [allocate(each, trace, progress, one_at_a_time=one_at_a_time) for each in _contenders(trace.resource)]
    return PackingResult(
        timestamp_now(), pod_list, seed, one_at_a_time, trace.resource, trace.gpus, trace.upper_bound(), allocations
    )


def _contenders(resource: str) -> Iterator[Contender]:
    yield from (BERTH, KUBE_SCHEDULER)
    weights = [
        {"name": name, "weight": weight} for name, weight in (("cpu", 1), ("memory", 1), (resource, _GPU_WEIGHT))
    ]
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated", "resources": weights}}}
    start = partial(start_kube_scheduler, profiles=[{"pluginConfig": [fit]}])
    yield KUBE_SCHEDULER._replace(name="kube-scheduler, MostAllocated", start=start)


def allocate(contender: Contender, trace: Trace, progress: Progress, *, one_at_a_time: bool) -> Allocation:
    ledger, manifest = Ledger(trace), partial(trace.pod_manifest, scheduler_name=contender.scheduler_name)
    task = progress.add_task(contender.name, total=len(trace.pods))
    with Sandbox(controllers=False, kubelet=False) as sandbox:
        sandbox.client.create_all(trace.node_manifests())
        if not one_at_a_time:
            sandbox.client.create_all(map(manifest, trace.pods))
        binds = _watch_binds(sandbox)
        scheduler = contender.start(sandbox)
        scheduler.wait_ready()
        for name in trace.pods:
            if one_at_a_time and ledger.could_start(name):
                sandbox.client.create(manifest(name))
            while ledger.could_start(name):
                ledger.bind(*_next_bind(scheduler, binds, name))
            progress.advance(task)
        return ledger.allocation(contender.name, contender.version(scheduler.samples()))


def packing_table(trace: Trace, result: PackingResult) -> Table:
    arrival = "one at a time" if result.one_at_a_time else "as a backlog"
    table = Table(title=f"{len(trace.pods):,} pods {arrival} on {len(trace.nodes):,} nodes", box=None)
    table.add_column("", no_wrap=True)
    sizes = _sizes(trace)
    for heading in ("GPUs", f"of {result.gpus:,}", "Pods", f"{max(sizes)}-GPU pods"):
        table.add_column(heading, justify="right")

    def add_row(name: str, gpus: int, rest: Iterable[str] = ()) -> None:
        table.add_row(name, f"{gpus:,}", f"{gpus / result.gpus:.1%}", *rest)

    for each in result.allocations:
        add_row(each.scheduler, each.gpus, (f"{each.pods:,}", f"{each.largest_pods:,} of {sizes.count(max(sizes)):,}"))
    add_row("upper bound", result.upper_bound)
    return table


def _sizes(trace: Trace) -> list[int]:
    return [pod.room.gpus for pod in trace.pods.values()]


def _watch_binds(sandbox: Sandbox) -> SimpleQueue[tuple[str, str]]:
    binds: SimpleQueue[tuple[str, str]] = SimpleQueue()

    def see(raw: msgspec.Raw, _: bool) -> None:
        pod = msgspec.json.decode(raw)
        binds.put((pod["metadata"]["name"], pod["spec"]["nodeName"]))

    bound = {"fieldSelector": "spec.nodeName!="}
    sandbox.client.spawn(follow(sandbox.client.api, path_of("pods"), bound, Mirror("bench"), see))
    return binds


def _next_bind(scheduler: Scheduler, binds: SimpleQueue[tuple[str, str]], awaited: str) -> tuple[str, str]:
    for _ in range(STALL_SECONDS):
        try:
            return binds.get(timeout=1)
        except Empty:
            scheduler.process.check_alive()
    raise BerthError(f"{scheduler.process.name} bound nothing for {STALL_SECONDS} s, although {awaited} fits")

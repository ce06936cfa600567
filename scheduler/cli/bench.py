from typing import Annotated

import typer

from scheduler.cli.options import sandbox_extra
from scheduler.model.errors import BerthError


def bench(
    nodes: Annotated[int, typer.Option(min=1, help="Simulated nodes, of 110 pods each.")] = 5000,
    pods: Annotated[int, typer.Option(min=100, help="The backlog, created before the scheduler starts.")] = 10_000,
    shapes: Annotated[int, typer.Option(min=1, max=1_000_000, help="Distinct pod sizes.")] = 300,
    seed: int = 1,
) -> None:
    """Run one workload under Berth and under kube-scheduler, each on a fresh sandbox."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress
    from rich.table import Table

    with sandbox_extra():
        from scheduler.bench.measure import SCHEDULERS, measure
        from scheduler.bench.workloads import Workload

    if pods > 110 * nodes:
        raise BerthError(f"{pods} pods do not fit on {nodes} nodes of 110 pods each")
    workload = Workload(nodes, pods, shapes, seed)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as progress:
        berth, other = (measure(name, workload, progress) for name in SCHEDULERS)

    table = Table("", berth.scheduler, other.scheduler, "ratio", title=f"{pods} pods on {nodes} nodes", box=None)
    for label, field in {
        "Pods/s, first bind to last": "pods_per_second",
        "CPU per pod, ms": "cpu_ms_per_pod",
        "Peak memory, MiB": "peak_memory_mib",
        "Launch to first bind, s": "seconds_to_first_bind",
        "First bind to last Event, s": "seconds_to_last_event",
        "Scheduled Events": "scheduled_events",
    }.items():
        ours, theirs = getattr(berth, field), getattr(other, field)
        table.add_row(label, f"{ours:,.5g}", f"{theirs:,.5g}", f"{ours / theirs:.2f}" if theirs else "")
    Console().print(table)

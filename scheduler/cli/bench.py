import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scheduler.cli.options import sandbox_extra
from scheduler.cli.text import plain, to_json
from scheduler.model.errors import BerthError

if TYPE_CHECKING:
    from rich.progress import Progress
    from rich.table import Table


def bench(
    context: typer.Context,
    workload: Annotated[
        Literal[
            "plain", "zone-spread", "host-anti-affinity", "gangs", "preemption", "latency", "start", "engine", "packing"
        ],
        typer.Option(help="With rules, pods come in groups of 50."),
    ] = "plain",
    nodes: Annotated[int, typer.Option(min=1, help="Simulated nodes, of 110 pods each.")] = 5000,
    pods: Annotated[
        int | None,
        typer.Option(
            min=100,
            help="Default: 10,000; 1,000 for preemption; 400 for latency; 30 a node for start, and 10 for engine.",
        ),
    ] = None,
    gang_size: Annotated[int | None, typer.Option(min=2, help="Pods in each gang. Default: 20.")] = None,
    dialect: Annotated[
        Literal["berth", "scheduler-plugins", "volcano", "yunikorn"] | None,
        typer.Option(help="How gangs are declared. Default: berth."),
    ] = None,
    bodies: Annotated[
        Literal["minimal", "realistic"], typer.Option(help="Realistic pods and nodes are as large as real ones.")
    ] = "minimal",
    runs: Annotated[int, typer.Option(min=1, help="Repeat, and report the median of each figure.")] = 1,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run just berth, kube-scheduler or ceiling. May be repeated."),
    ] = None,
    shapes: Annotated[int, typer.Option(min=1, max=1_000_000, help="Distinct pod sizes.")] = 300,
    seed: int = 1,
    interval: Annotated[float, typer.Option(min=0.01, help="Seconds per throughput sample.")] = 1,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The JSON result; its chart goes beside it as .svg. Default: bench-TIME.json.",
        ),
    ] = None,
    compare: Annotated[Path | None, typer.Option(metavar="FILE", help="An earlier result to compare with.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="DIR", help="For packing: the trace's CSV files.")] = None,
    pod_list: Annotated[
        str, typer.Option(metavar="NAME", help="For packing: read openb_pod_list_NAME.csv.")
    ] = "default",
    resource: Annotated[
        str, typer.Option(metavar="NAME", help="For packing: what GPUs are called.")
    ] = "nvidia.com/gpu",
    one_at_a_time: Annotated[
        bool, typer.Option("--one-at-a-time", help="For packing: create each pod once the last is bound.")
    ] = False,
) -> None:
    """Give Berth and kube-scheduler the same work in a sandbox, and compare them."""
    # Everything that can be wrong is found before minutes are spent.
    output = output or Path(time.strftime("bench-%Y%m%d-%H%M%S.json"))
    if output.suffix != ".json" or output.is_dir() or not os.access(output.parent, os.W_OK):
        raise BerthError(f"--output must be a .json file in a directory that can be written, and not {output}")
    if workload == "packing":
        _refuse(
            context,
            "nodes pods gang_size dialect bodies runs only shapes interval compare",
            "does not go with --workload packing",
        )
        if trace is None:
            raise BerthError("--workload packing needs --trace, the directory of the trace's CSV files")
        _bench_packing(trace, pod_list, seed, resource, output, one_at_a_time=one_at_a_time)
        return
    _refuse(context, "trace pod_list resource one_at_a_time", "goes only with --workload packing")

    with sandbox_extra():
        from scheduler.bench.chart import draw_chart
        from scheduler.bench.gangs import Dialect
        from scheduler.bench.report import caveats, result_table
        from scheduler.bench.results import read_result
        from scheduler.bench.suite import contenders_of, measure
        from scheduler.bench.workloads import Bodies, Kind, Workload

    if workload == "engine":
        _refuse(context, "bodies shapes interval", "does not go with --workload engine")
    if workload == "gangs":
        gang_size = gang_size or 20
    elif gang_size or dialect:
        raise BerthError("--gang-size and --dialect go only with --workload gangs")
    kind = Kind(workload)
    pods = pods or kind.default_pods(nodes)
    work = Workload(nodes, pods, shapes, seed, kind, gang_size, Dialect(dialect or "berth"), Bodies(bodies))
    work.check_fit()
    contenders = contenders_of(kind, only or ())
    earlier = read_result(compare) if compare else None

    with _progress() as progress:
        result = measure(work, contenders, runs, interval, progress)
    _publish(result, result_table(result, earlier), output, caveats(result, earlier))
    if result.entries[0].median_run().throughput:
        draw_chart(result, earlier, chart := output.with_suffix(".svg"))
        print(plain(f"Wrote {chart}."))


def _bench_packing(
    directory: Path, pod_list: str, seed: int, resource: str, output: Path, *, one_at_a_time: bool
) -> None:
    with sandbox_extra():
        from scheduler.bench.packing import measure_packing, packing_table
        from scheduler.bench.trace import Trace

    trace = Trace.read(directory, pod_list, seed, resource)
    with _progress() as progress:
        result = measure_packing(trace, pod_list, seed, progress, one_at_a_time=one_at_a_time)
    _publish(result, packing_table(trace, result), output)


def _publish(result: object, table: "Table", output: Path, notes: Iterable[str] = ()) -> None:
    from rich.console import Console

    output.write_text(to_json(result) + "\n")
    Console(width=None if sys.stdout.isatty() else 120).print(table)  # a file has no edge to fold figures at
    for line in (*notes, f"Wrote {output}."):
        print(plain(line))


def _refuse(context: typer.Context, options: str, why: str) -> None:
    for option in options.split():
        if (source := context.get_parameter_source(option)) and source.name != "DEFAULT":
            raise BerthError(f"--{option.replace('_', '-')} {why}")


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), refresh_per_second=2)

"""A result as a picture: throughput as the cluster fills, and latency percentiles."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scheduler.bench.measurement import COMPARED_LATENCIES
from scheduler.bench.results import Entry, Result, RunResult

_COLOURS = ("#0b6e99", "#d9730d", "#0f7b6c")


def draw_chart(result: Result, earlier: Result | None, path: Path) -> None:
    """Of each contender's median run."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    figure.suptitle(f"{result.workload}; {result.machine}")
    filling, latencies = figure.subplots(1, 2, width_ratios=(3, 2))
    names = [name for name in COMPARED_LATENCIES if name in result.entries[0].median_run().latencies]
    for index, entry in enumerate(result.entries):
        _plot_series(filling, entry, result.interval_seconds, "", color=_COLOURS[index])
        _plot_latencies(latencies, entry.median_run(), names, index)
    if earlier and (before := earlier.entry(result.entries[0].name)):
        _plot_series(filling, before, earlier.interval_seconds, ", earlier", color="grey")
    filling.set(xlabel="pods bound", ylabel="pods/s", xlim=(0, result.workload.pods), ylim=(0, None))
    filling.legend(loc="lower left", frameon=False)
    latencies.set(xscale="log", xlabel="ms per pod, from p50 (dot) to p99", ylim=(max(len(names), 1) - 0.5, -0.5))
    latencies.set_yticks(range(len(names)), names)
    for axes in (filling, latencies):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


def _plot_series(axes: Axes, entry: Entry, interval: float, note: str, color: str) -> None:
    run = entry.median_run()
    if not (throughput := run.throughput):
        return
    label = f"{entry.name} {run.version}".rstrip() + f"{note}: {throughput.overall:.0f} pods/s"
    bound = np.cumsum(throughput.series) * interval
    axes.plot(bound, throughput.series, marker=".", color=color, label=label.replace("$", r"\$"))


def _plot_latencies(axes: Axes, run: RunResult, names: list[str], index: int) -> None:
    for row, name in enumerate(names):
        if latency := run.latencies.get(name):
            span = [1000 * latency.percentiles[rank] for rank in ("p50", "p99")]
            axes.plot(span, [row + 0.25 * index - 0.125] * 2, marker="o", markevery=[0], color=_COLOURS[index])

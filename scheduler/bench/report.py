"""A result as a table."""

from collections.abc import Iterator

from rich.table import Table

from scheduler.bench.ceiling import CEILING
from scheduler.bench.results import Entry, Result


def result_table(result: Result, earlier: Result | None) -> Table:
    ours, *others = result.entries
    labels = list(dict.fromkeys(label for entry in result.entries for label in entry.medians))

    def figures(entry: Entry) -> list[str]:
        return [_number(entry.medians.get(label)) for label in labels]

    def ratios(entry: Entry, style: str, less: int = 0) -> list[str]:
        pairs = ((ours.medians.get(label), entry.medians.get(label)) for label in labels)
        return [format(value / base - less, style) if value is not None and base else "" for value, base in pairs]

    columns = [(ours.name, figures(ours))]
    for other in others:
        heading, style = ("share", ".0%") if other.name == CEILING else ("ratio", ".2f")
        columns += [(other.name, figures(other)), (heading, ratios(other, style))]
    if earlier and (before := earlier.entry(ours.name)):
        columns += [("earlier", figures(before)), ("change", ratios(before, "+.0%", less=1))]

    note = f"; medians of {len(ours.runs)} runs" if len(ours.runs) > 1 else ""
    table = Table(title=f"{result.workload}{note}", box=None, collapse_padding=True)
    table.add_column("", no_wrap=True)
    for heading, _ in columns:
        table.add_column(heading, justify="right", overflow="fold")
    for row in zip(labels, *(cells for _, cells in columns), strict=True):
        table.add_row(*row)
    return table


def caveats(result: Result, earlier: Result | None) -> Iterator[str]:
    if any(run.throughput and not run.throughput.series for entry in result.entries for run in entry.runs):
        yield "A run was shorter than one interval: use more --pods or a shorter --interval."
    for entry in result.entries:
        for number, run in enumerate(entry.runs, 1):
            yield from (f"In run {number} of {entry.name}, {doubt}." for doubt in run.doubts)
        for name, latency in entry.median_run().latencies.items():
            if latency.outside_buckets >= 0.01:
                yield (
                    f"{latency.outside_buckets:.0%} of {entry.name}'s {name} observations are in its "
                    "first bucket or past its last, so those percentiles are rough."
                )
    if earlier and not earlier.entry(name := result.entries[0].name):
        yield f"The earlier result has no figures of {name}."
    if earlier and earlier.interval_seconds != result.interval_seconds:
        yield f"The earlier result has intervals of {earlier.interval_seconds:g} s, which moves the percentiles."
    if earlier and (earlier.workload, earlier.machine) != (result.workload, result.machine):
        yield f"The earlier result is of another workload or machine: {earlier.workload} on {earlier.machine}."


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

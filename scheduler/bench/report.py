"""A result as a table."""

from collections.abc import Iterator

from rich.table import Table

from scheduler.bench.results import Measurement, Result

COMPARED_LATENCIES = ("e2e", "algorithm", "binding", "preemption")


def result_table(result: Result, earlier: Result | None) -> Table:
    ours, theirs = result.measurements
    table = Table(title=str(result.workload), box=None)
    table.add_column("", no_wrap=True)
    for heading in (ours.scheduler, theirs.scheduler, "ratio", *(["earlier", "change"] if earlier else [])):
        table.add_column(heading, justify="right", overflow="fold")
    other = dict(_figures(theirs))
    before = dict(_figures(earlier.measurements[0])) if earlier else {}
    for label, value in _figures(ours):
        ratio, change = _ratio(value, other.get(label)), _ratio(value, before.get(label))
        row = [label, _number(value), _number(other.get(label)), "" if ratio is None else f"{ratio:.2f}"]
        if earlier:
            row += [_number(before.get(label)), "" if change is None else f"{change - 1:+.0%}"]
        table.add_row(*row)
    return table


def caveats(result: Result, earlier: Result | None) -> Iterator[str]:
    if not all(measurement.throughput.series for measurement in result.measurements):
        yield "A run was shorter than one interval: use more --pods or a shorter --interval."
    for measurement in result.measurements:
        for name, latency in measurement.latencies.items():
            if latency.outside_buckets >= 0.01:
                yield (
                    f"{latency.outside_buckets:.0%} of {measurement.scheduler}'s {name} observations are in its "
                    "first bucket or past its last, so those percentiles are rough."
                )
    if earlier and earlier.interval_seconds != result.interval_seconds:
        yield f"The earlier result has intervals of {earlier.interval_seconds:g} s, which moves the percentiles."
    if earlier and (earlier.workload, earlier.machine) != (result.workload, result.machine):
        yield f"The earlier result is of another workload or machine: {earlier.workload} on {earlier.machine}."


def _figures(measurement: Measurement) -> Iterator[tuple[str, float | None]]:
    throughput = measurement.throughput
    preempts = measurement.victims is not None
    yield f"Pods/s, first {'creation to last bind' if preempts else 'bind to last'}", throughput.overall
    yield "  intervals: average", throughput.average
    yield from ((f"  intervals: {rank}", value) for rank, value in throughput.percentiles.items())
    yield "  first intervals", throughput.first_intervals
    yield "  last intervals", throughput.last_intervals
    for name in COMPARED_LATENCIES:
        if latency := measurement.latencies.get(name):
            yield from ((f"{name} {rank}, ms", 1000 * value) for rank, value in latency.percentiles.items())
    yield "CPU per pod, ms", measurement.cpu_ms_per_pod
    yield "Peak memory, MiB", measurement.peak_memory_mib
    yield f"{'Creation' if preempts else 'Launch'} to first bind, s", measurement.seconds_to_first_bind
    yield "First bind to last Event, s", measurement.seconds_to_last_event
    yield "Scheduled Events", measurement.scheduled_events
    optional = {
        "API writes per pod": measurement.writes_per_pod,
        "Status writes per gang": measurement.status_writes_per_gang,
        "Victims deleted": measurement.victims,
    }
    yield from ((label, value) for label, value in optional.items() if value is not None)
    if full := measurement.full_cluster:
        yield f"Gang of {full.gang_size}: choosing victims, s", full.gang_search_seconds
        yield f"Gang of {full.gang_size}: victims", full.gang_victims
        for cycles in full.cycles:
            yield f"{cycles.waiting_gangs:,} gangs waiting: mean cycle, ms", 1000 * cycles.mean_seconds
            yield f"{cycles.waiting_gangs:,} gangs waiting: % of a core", 100 * cycles.share


def _ratio(value: float | None, base: float | None) -> float | None:
    return value / base if value is not None and base else None


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

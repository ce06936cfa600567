"""What one scheduler did with one backlog, and the label of each figure."""

from collections.abc import Iterator

from scheduler.bench.statistics import Figures, Latency, Record, Throughput

COMPARED_LATENCIES = ("e2e", "algorithm", "binding", "preemption")
PEAK_MEMORY = "Peak memory, MiB"


class Cycles(Record):
    """Berth's cycles while small pods come and go."""

    waiting_gangs: int
    mean_seconds: float
    share: float  # of the time that passed


class FullCluster(Record):
    gang_size: int
    gang_search_seconds: float
    gang_victims: int
    cycles: tuple[Cycles, Cycles]  # without and with gangs that cannot preempt


class Measurement(Record):
    scheduler: str
    version: str
    throughput: Throughput
    latencies: dict[str, Latency]
    seconds_to_first_bind: float  # from the launch, or for preemptors from the first creation
    seconds_to_last_event: float  # from the first bind
    scheduled_events: int
    cpu_ms_per_pod: float  # Events included, and start-up too except for preemptors
    peak_memory_mib: float
    writes_per_pod: float | None = None
    status_writes_per_gang: float | None = None
    victims: int | None = None
    full_cluster: FullCluster | None = None

    def figures(self) -> Figures:
        others = {label: value for label, value in self._others() if value is not None}
        return throughput_figures(self.throughput, preempts=self.victims is not None) | others

    def _others(self) -> Iterator[tuple[str, float | None]]:
        for name in COMPARED_LATENCIES:
            if latency := self.latencies.get(name):
                yield from ((f"{name} {rank}, ms", 1000 * value) for rank, value in latency.percentiles.items())
        yield "CPU per pod, ms", self.cpu_ms_per_pod
        yield PEAK_MEMORY, self.peak_memory_mib
        yield f"{'Launch' if self.victims is None else 'Creation'} to first bind, s", self.seconds_to_first_bind
        yield "First bind to last Event, s", self.seconds_to_last_event
        yield "Scheduled Events", self.scheduled_events
        yield "API writes per pod", self.writes_per_pod
        yield "Status writes per gang", self.status_writes_per_gang
        yield "Victims deleted", self.victims
        if full := self.full_cluster:
            yield f"Gang of {full.gang_size}: choosing victims, s", full.gang_search_seconds
            yield f"Gang of {full.gang_size}: victims", full.gang_victims
            for cycles in full.cycles:
                yield f"{cycles.waiting_gangs:,} gangs waiting: mean cycle, ms", 1000 * cycles.mean_seconds
                yield f"{cycles.waiting_gangs:,} gangs waiting: % of a core", 100 * cycles.share


def throughput_figures(throughput: Throughput, *, preempts: bool = False) -> Figures:
    first, last = throughput.first_intervals, throughput.last_intervals
    figures = {
        f"Pods/s, first {'creation to last bind' if preempts else 'bind to last'}": throughput.overall,
        "  intervals: average": throughput.average,
        **{f"  intervals: {rank}": value for rank, value in throughput.percentiles.items()},
        "  first intervals": first,
        "  last intervals": last,
        "  last, % of first": 100 * last / first if first and last is not None else None,
    }
    return {label: value for label, value in figures.items() if value is not None}

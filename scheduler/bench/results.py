"""The result file, and the arithmetic behind its figures."""

import json
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from prometheus_client.samples import Sample

from scheduler.bench.workloads import Workload
from scheduler.model.errors import BerthError

Percentiles = dict[str, float]  # such as {"p50": 0.01}
_LARGEST_FILE = 2**24


class Record(msgspec.Struct, rename="camel"):
    pass


class Throughput(Record):
    """Pods per second. A final partial interval counts only in `overall`."""

    overall: float  # to the last bind from the first, or for preemptors from the first creation
    series: list[float]
    average: float | None
    percentiles: Percentiles
    first_intervals: float | None  # the mean of the first tenth of the series
    last_intervals: float | None


class Latency(Record):
    count: int
    percentiles: Percentiles  # seconds, interpolated within the histogram's buckets
    outside_buckets: float  # the part of the observations in the first bucket or past the last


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


class Result(Record):
    date: str
    machine: str
    workload: Workload
    interval_seconds: float
    measurements: tuple[Measurement, Measurement]  # Berth, then kube-scheduler


def read_result(path: Path) -> Result:
    try:
        with path.open("rb") as file:
            return msgspec.convert(json.loads(file.read(_LARGEST_FILE)), Result)
    except OSError as error:
        raise BerthError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BerthError(f"{path} is not a result of berth bench, or is over 16 MiB: {error}") from None


def throughput_of(bind_times: Sequence[float], interval: float) -> Throughput:
    """Intervals run from the first bind, which only starts the clock."""
    elapsed = np.sort(bind_times)[1:] - min(bind_times)
    whole = int(elapsed[-1] // interval)
    series = np.bincount((elapsed // interval).astype(int))[:whole] / interval
    tenth = math.ceil(whole / 10)
    return Throughput(
        overall=len(elapsed) / float(elapsed[-1]),
        series=series.tolist(),
        average=float(series.mean()) if whole else None,
        percentiles={f"p{rank}": float(np.percentile(series, rank)) for rank in (5, 50, 90, 95, 99) if whole},
        first_intervals=float(series[:tenth].mean()) if whole else None,
        last_intervals=float(series[-tenth:].mean()) if whole else None,
    )


def latency_of(buckets: Iterable[Sample]) -> Latency | None:
    """From a histogram's `_bucket` samples, summed over their other labels. None if nothing was observed."""
    cumulative: Counter[float] = Counter()
    for sample in buckets:
        cumulative[float(sample.labels["le"])] += int(sample.value)
    if not (count := cumulative.pop(math.inf, 0)):
        return None
    bounds, counts = zip((0.0, 0), *sorted(cumulative.items()), strict=True)

    def percentile(rank: int) -> float:
        """As Prometheus has it: within the first bucket that reaches the rank, and at most the last bound."""
        upper = bisect_left(counts, wanted := count * rank / 100)
        return float(np.interp(wanted, counts[upper - 1 : upper + 1], bounds[upper - 1 : upper + 1]))

    percentiles = {f"p{rank}": percentile(rank) for rank in (50, 90, 99)}
    return Latency(count, percentiles, (counts[1] + count - counts[-1]) / count)

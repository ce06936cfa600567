"""The arithmetic behind the figures."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np
from prometheus_client.samples import Sample

Figures = dict[str, float]  # by label, in the table's order
Percentiles = dict[str, float]  # such as {"p50": 0.01}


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


def medians_of(runs: Sequence[Figures]) -> Figures:
    """Each figure's median, over the runs that have it."""
    labels = dict.fromkeys(label for run in runs for label in run)
    return {label: float(np.median([run[label] for run in runs if label in run])) for label in labels}


def delays_of(began: Mapping[str, float], ended: Mapping[str, float]) -> Percentiles:
    delays = [ended[name] - moment for name, moment in began.items()]
    return {f"p{rank}": float(np.percentile(delays, rank)) for rank in (50, 99)}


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

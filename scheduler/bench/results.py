"""The result file: every run of every contender, and the median of each figure."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from scheduler.bench.measurement import Measurement
from scheduler.bench.statistics import Figures, Latency, Record, Throughput, medians_of
from scheduler.bench.workloads import Workload
from scheduler.model.errors import BerthError

_LARGEST_FILE = 2**24


class RunResult(Record):
    version: str
    figures: Figures
    throughput: Throughput | None = None  # for the chart
    latencies: dict[str, Latency] = {}
    doubts: list[str] = []  # what went wrong with the measuring

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        return cls(measurement.version, measurement.figures(), measurement.throughput, measurement.latencies)


class Entry(Record):
    name: str
    medians: Figures
    runs: Annotated[list[RunResult], msgspec.Meta(min_length=1)]

    @classmethod
    def of(cls, name: str, runs: list[RunResult]) -> Self:
        return cls(name, medians_of([run.figures for run in runs]), runs)

    def median_run(self) -> RunResult:
        """By pods/s, and the slower of two."""
        ranked = sorted(self.runs, key=lambda run: run.throughput.overall if run.throughput else 0)
        return ranked[(len(ranked) - 1) // 2]


class Result(Record):
    date: str
    machine: str
    workload: Workload
    interval_seconds: float
    entries: list[Entry]  # the first is compared with the others

    def entry(self, name: str) -> Entry | None:
        return next((each for each in self.entries if each.name == name), None)


def read_result(path: Path) -> Result:
    try:
        with path.open("rb") as file:
            return msgspec.convert(_upgraded(json.loads(file.read(_LARGEST_FILE))), Result)
    except OSError as error:
        raise BerthError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BerthError(f"{path} is not a result of berth bench, or is over 16 MiB: {error}") from None


def _upgraded(content: Any) -> Any:
    """Older files hold one `Measurement` for each scheduler."""
    if not isinstance(content, dict) or "measurements" not in content:
        return content
    measurements = msgspec.convert(content["measurements"], list[Measurement])
    return content | {"entries": [Entry.of(each.scheduler, [RunResult.of(each)]) for each in measurements]}

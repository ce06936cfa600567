"""Jobs to the model."""

from scheduler.engine.cluster.facts import Fact
from scheduler.kube.mirror import Stream
from scheduler.kube.objects import Object, Part
from scheduler.model.jobs import Job


class _Spec(Part, frozen=True):
    parallelism: int = 1
    completions: int | None = None


class _Status(Part, frozen=True):
    succeeded: int = 0
    failed_indexes: str = ""


class _Job(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _decode_job(source: _Job) -> Job:
    metadata, spec, status = source.metadata, source.spec, source.status
    total = spec.parallelism if spec.completions is None else spec.completions
    left = max(0, total - status.succeeded - _count_indexes(status.failed_indexes))
    size = min(spec.parallelism, total)
    finished = size - min(spec.parallelism, left)
    created = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0
    return Job(metadata.uid, metadata.namespace, metadata.name, created, finished, size)


def _count_indexes(intervals: str) -> int:
    """`1,3-5` has four."""
    ends = (each.split("-") for each in intervals.split(",") if each)
    return sum(int(each[-1]) - int(each[0]) + 1 for each in ends)


JOBS: Stream[Fact] = Stream("jobs", "batch", _Job, _decode_job)

"""Jobs to the model."""

from scheduler.engine.cluster.facts import Fact
from scheduler.kube.mirror import Stream
from scheduler.kube.objects import Object, Part
from scheduler.model.jobs import Job


class _ConditionPattern(Part, frozen=True):
    type: str


class _FailureRule(Part, frozen=True):
    action: str
    on_exit_codes: Part | None = None
    on_pod_conditions: tuple[_ConditionPattern, ...] | None = None


class _FailurePolicy(Part, frozen=True):
    rules: tuple[_FailureRule, ...] | None = None


class _Spec(Part, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()


class _Status(Part, frozen=True):
    ready: int = 0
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
    has_moved_on, fails_on_exit = total > size and left < total, _fails_on_exit(spec.pod_failure_policy)
    identity = metadata.uid, metadata.namespace, metadata.name
    return Job(*identity, created, finished, size, has_moved_on, fails_on_exit, status.ready)


def _fails_on_exit(policy: _FailurePolicy) -> bool:
    """The first rule that matches counts, and an evicted pod matches any that names DisruptionTarget."""
    for rule in policy.rules or ():
        if any(each.type == "DisruptionTarget" for each in rule.on_pod_conditions or ()):
            break
        if rule.action == "FailJob" and rule.on_exit_codes is not None:
            return True
    return False


def _count_indexes(intervals: str) -> int:
    """`1,3-5` has four."""
    ends = (each.split("-") for each in intervals.split(",") if each)
    return sum(int(each[-1]) - int(each[0]) + 1 for each in ends)


JOBS: Stream[Fact] = Stream("jobs", "batch", _Job, _decode_job)

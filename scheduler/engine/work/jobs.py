"""The cluster's Jobs. A Job outlives its pods, so it keeps their place in the queue and counts those that are done."""

from collections import Counter
from collections.abc import Iterable

from scheduler.engine.work.labels import GangLabels
from scheduler.model.gangs import GangKey
from scheduler.model.jobs import Job
from scheduler.model.pods import Age, Pod


class Jobs:
    def __init__(self, labels: GangLabels) -> None:
        self._labels = labels
        self.gangs: dict[str, Counter[GangKey]] = {}  # by a Job's UID, counted by its pods
        self._jobs: dict[str, Job] = {}
        self._first_arrivals: dict[str, float] = {}  # creation times are whole seconds, so this breaks their ties

    def update(self, job: Job, *, exists: bool) -> Iterable[GangKey]:
        """Returns the gangs for which that is news."""
        before = self._jobs.pop(job.uid, None)
        if exists:
            self._jobs[job.uid] = job
        else:
            self._first_arrivals.pop(job.uid, None)
        if not (before and exists and before.size == job.size):
            for gang in self.gangs.get(job.uid, ()):
                self._labels.note_change(gang)
        return self.gangs.get(job.uid, ()) if (before.finished if before else 0) != job.finished * exists else ()

    def get(self, uid: str, namespace: str) -> Job | None:
        """Owner references are a tenant's to write, and a true one never leaves its namespace."""
        job = self._jobs.get(uid)
        return job if job and job.namespace == namespace else None

    def age_of(self, pod: Pod, *, is_comeback: bool) -> Age:
        """A waiting pod's age in its queue. That is its Job's, unless it may be further work of a long array."""
        if not (pod.job and (job := self.get(pod.job, pod.namespace))) or (job.has_moved_on and not is_comeback):
            return pod.age
        return job.created, self._first_arrivals.setdefault(job.uid, pod.arrived), pod.arrived, pod.name, pod.uid

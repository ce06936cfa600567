"""The coscheduling plugin of kubernetes-sigs/scheduler-plugins."""

import msgspec

from scheduler.kube.dialects.base import Counts, ObjectDialect, Says
from scheduler.kube.dialects.fields import Count, ResourceList, Seconds, decode_amounts
from scheduler.kube.dialects.phases import Phases, next_phase
from scheduler.kube.objects import Json, Part, PodObject
from scheduler.model.groups import Group

POD_GROUP = "scheduling.x-k8s.io/pod-group"
_PHASES = Phases("Pending", "Running", "Failed", "Finished")


class _Spec(Part, frozen=True):
    min_member: Count = 0
    min_resources: ResourceList = {}
    schedule_timeout_seconds: Seconds = 0


class SchedulerPlugins(ObjectDialect):
    keys = (POD_GROUP,)
    api, versions = "scheduling.x-k8s.io", ("v1alpha1",)

    def read_pod(self, pod: PodObject) -> Says:
        name = pod.metadata.labels.get(POD_GROUP)
        return Says(name, refers_to=self.api) if name else Says()

    def _decode(self, spec: Json, subject: str) -> Group:
        read = msgspec.convert(spec, _Spec)
        return Group(read.min_member, total=decode_amounts(read.min_resources), timeout=read.schedule_timeout_seconds)

    def _next_status(self, body: Json, counts: Counts, minimum: int, now: str) -> Json | None:
        return next_phase(_PHASES, body, counts, minimum)

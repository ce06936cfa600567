"""Kubernetes' own PodGroup, from 1.36."""

import msgspec

from scheduler.kube.dialects.base import Counts, ObjectDialect, Says
from scheduler.kube.dialects.fields import Count, Name, unsupported
from scheduler.kube.objects import Json, Part, PodObject
from scheduler.model.groups import Group


class _Gang(Part, frozen=True):
    min_count: Count = 0


class _Policy(Part, frozen=True):
    gang: _Gang = _Gang()


class _Spec(Part, frozen=True):
    scheduling_policy: _Policy = _Policy()
    priority_class_name: Name = ""
    scheduling_constraints: dict[str, object] = {}
    resource_claims: tuple[Part, ...] = ()
    parent_composite_pod_group_name: str = ""
    disruption_mode: str | dict[str, object] = ""  # a word in v1alpha2


class Native(ObjectDialect):
    api, versions = "scheduling.k8s.io", ("v1beta1", "v1alpha3", "v1alpha2")

    def read_pod(self, pod: PodObject) -> Says:
        if pod.spec.scheduling_group and (name := pod.spec.scheduling_group.pod_group_name):
            return Says(name, refers_to=self.api)
        requirements = {
            "a schedulingGroup that names no PodGroup": pod.spec.scheduling_group is not None,
            "a workloadRef": pod.spec.workload_ref is not None,
        }
        return Says(fault=unsupported("The pod", requirements))

    def _decode(self, spec: Json, subject: str) -> Group:
        read = msgspec.convert(spec, _Spec)
        requirements = {
            "schedulingConstraints": any(read.scheduling_constraints.values()),
            "resourceClaims": read.resource_claims,
            "a parent group": read.parent_composite_pod_group_name,
            "a disruptionMode for the whole group": read.disruption_mode in ("PodGroup", {"all": {}}),
        }
        fault = unsupported(subject, requirements)
        return Group(read.scheduling_policy.gang.min_count, priority_class=read.priority_class_name, fault=fault)

    def _next_status(self, body: Json, counts: Counts, minimum: int, now: str) -> Json | None:
        """One write: the condition never turns back, and the pods say why they wait."""
        kind = "PodGroupScheduled" if body["apiVersion"].endswith("/v1alpha2") else "PodGroupInitiallyScheduled"
        conditions = {each["type"]: each for each in (body.get("status") or {}).get("conditions") or ()}
        if not counts.has_started(minimum) or conditions.get(kind, {}).get("status") == "True":
            return None
        conditions[kind] = {
            "type": kind,
            "status": "True",
            "reason": "Scheduled",
            "message": "The group's minimum is bound.",
            "lastTransitionTime": now,
        }
        return {"conditions": list(conditions.values())}

"""Volcano."""

from typing import Annotated

import msgspec

from scheduler.kube.dialects.base import Counts, ObjectDialect, Says
from scheduler.kube.dialects.fields import MOST_ROLES, Count, Name, ResourceList, decode_amounts, unsupported
from scheduler.kube.dialects.phases import Phases, next_phase
from scheduler.kube.objects import Json, Part, PodObject
from scheduler.model.groups import Group

GROUP_NAME = "scheduling.k8s.io/group-name"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
TASK = "volcano.sh/task-spec"
_OTHER_GROUP_NAME = "scheduling.volcano.sh/group-name"
_NUMA_POLICY = "volcano.sh/numa-topology-policy"
_NETWORK_MODE, _NETWORK_TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"
# Its controllers create pods once the phase is past Pending, and Berth can judge only pods. There is no Failed.
_PHASES = Phases("Inqueue", "Running", "Running", "Completed")


class _Network(Part, frozen=True):
    mode: str = "hard"


class _Spec(Part, frozen=True):
    min_member: Count = 0
    min_task_member: Annotated[dict[Name, Count], msgspec.Meta(max_length=MOST_ROLES)] = {}
    min_resources: ResourceList = {}
    queue: Name = ""
    priority_class_name: Name = ""
    network_topology: _Network = _Network("soft")
    sub_group_policy: tuple[Part, ...] = ()


class Volcano(ObjectDialect):
    keys = (GROUP_NAME, _OTHER_GROUP_NAME, QUEUE_NAME, _NUMA_POLICY, _NETWORK_MODE, _NETWORK_TIER)
    api, versions = "scheduling.volcano.sh", ("v1beta1",)
    status_path = ""

    def read_pod(self, pod: PodObject) -> Says:
        annotations = pod.metadata.annotations
        mode = annotations.get(_NETWORK_MODE, "hard" if _NETWORK_TIER in annotations else "soft")
        requirements = {
            "a hard network topology": mode.lower() != "soft",
            f"the annotation {_NUMA_POLICY}": annotations.get(_NUMA_POLICY) in ("restricted", "single-numa-node"),
        }
        queue, fault = _chosen(annotations.get(QUEUE_NAME, "")), unsupported("The pod", requirements)
        if name := annotations.get(GROUP_NAME) or annotations.get(_OTHER_GROUP_NAME):
            role = annotations.get(TASK) or pod.metadata.labels.get(TASK, "")
            return Says(name, role, queue, self.api, fault=fault)
        return Says(queue=queue, fault=fault)

    def _decode(self, spec: Json, subject: str) -> Group:
        read = msgspec.convert(spec, _Spec)
        roles = sorted((role, count) for role, count in read.min_task_member.items() if count)
        requirements = {
            "a hard networkTopology": read.network_topology.mode != "soft",
            "a subGroupPolicy": read.sub_group_policy,
        }
        return Group(
            read.min_member,
            # Volcano ignores the tasks' minimums if they add up to more than the gang's.
            tuple(roles) if sum(read.min_task_member.values()) <= read.min_member else (),
            _chosen(read.queue),
            read.priority_class_name,
            decode_amounts(read.min_resources),
            fault=unsupported(subject, requirements),
        )

    def _next_status(self, body: Json, counts: Counts, minimum: int, now: str) -> Json | None:
        return next_phase(_PHASES, body, counts, minimum)


def _chosen(queue: str) -> str:
    """Operators fill in `default` where nobody chose, and Berth's `default` refuses namespaces that have a queue."""
    return "" if queue == "default" else queue

"""The parts of Kubernetes objects that Berth reads. Decoding skips everything else without building it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from scheduler.model.rules import NodePreference, Toleration
from scheduler.model.selectors import NodeTerm, Selector

Json = Mapping[str, Any]
Quantities = dict[str, str | int]
POD_SCHEDULED = "PodScheduled"


class Part(Struct, rename="camel", frozen=True, gc=False, omit_defaults=True):
    """Any object or part of one. With no fields, it records only that the part is present."""


class Identity(Part, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class Identified(Part, frozen=True):
    metadata: Identity


class Owner(Part, frozen=True):
    uid: str
    name: str
    kind: str = ""
    controller: bool = False


class Metadata(Identity, frozen=True):
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()


class Object(Part, frozen=True):
    metadata: Metadata


class Condition(Part, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_probe_time: str | None = None
    last_transition_time: str | None = None


class Resources(Part, frozen=True):
    requests: Quantities = {}


class Port(Part, frozen=True):
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class Container(Part, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()


class ContainerStatus(Part, frozen=True):
    name: str
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: Selector = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


_AFFINITY_FIELDS = {kind: f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred")}


class NodeAffinity(Part, frozen=True, rename=_AFFINITY_FIELDS):
    required: NodeSelector | None = None
    preferred: tuple[NodePreference, ...] = ()


class PodAffinityTerm(Part, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class WeightedTerm(Part, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Part, frozen=True, rename=_AFFINITY_FIELDS):
    required: tuple[PodAffinityTerm, ...] = ()
    preferred: tuple[WeightedTerm, ...] = ()


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Part, frozen=True):
    when_unsatisfiable: str
    topology_key: str
    max_skew: int
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Disk(Part, frozen=True):
    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_name: str = ""
    volume_path: str = ""
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""
    read_only: bool = False


class DiskSources(Part, frozen=True):
    aws_elastic_block_store: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    gce_persistent_disk: Disk | None = None
    iscsi: Disk | None = None
    portworx_volume: Disk | None = None
    rbd: Disk | None = None
    vsphere_volume: Disk | None = None


class ClaimSource(Part, frozen=True):
    claim_name: str


class PodVolume(DiskSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Part | None = None


class Gate(Part, frozen=True):
    name: str


class SchedulingGroup(Part, frozen=True):
    pod_group_name: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: Quantities = {}
    node_name: str = ""
    scheduler_name: str = ""
    priority: int = 0
    preemption_policy: str = ""
    active_deadline_seconds: int = 0
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    scheduling_gates: tuple[Gate, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[PodVolume, ...] = ()
    resource_claims: tuple[Part, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Part | None = None


class PodStatus(Part, frozen=True):
    phase: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class PodObject(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class NodeTaint(Part, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: datetime | None = None


class NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[NodeTaint, ...] = ()


class NodeCondition(Part, frozen=True):
    type: str
    status: str = ""


class NodeStatus(Part, frozen=True):
    allocatable: Quantities = {}
    conditions: tuple[NodeCondition, ...] = ()


class NodeObject(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


def find_condition(conditions: tuple[Condition, ...], kind: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == kind), None)

"""Claims, volumes, their classes and their drivers to the model."""

from typing import Any

from scheduler.engine.cluster.facts import Fact
from scheduler.kube.disks import DRIVER_OF_PROVISIONER, disk_attachment
from scheduler.kube.mirror import Stream
from scheduler.kube.objects import (
    DiskSources,
    Identity,
    LabelSelector,
    Metadata,
    NodeSelector,
    Object,
    Part,
    Quantities,
    Resources,
)
from scheduler.kube.owners import controller_of
from scheduler.kube.pod_rules import decode_selector
from scheduler.kube.sharing import shared
from scheduler.model import names
from scheduler.model.resources import parse_totals
from scheduler.model.selectors import NodeTerm, Requirement
from scheduler.model.storage import (
    AttachedVolume,
    Attachment,
    Capacity,
    Claim,
    ClaimKey,
    Driver,
    NodeDrivers,
    StorageClass,
    Volume,
)

_OLD_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_STORAGE = "storage.k8s.io"
_ANY_NODE = (Requirement("", "DoesNotExist"),)


class _Status(Part, frozen=True):
    phase: str = ""


class _Kind(DiskSources, frozen=True):
    """What claims and volumes both say."""

    storage_class_name: str = ""
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class _ClaimSpec(_Kind, frozen=True):
    resources: Resources = Resources()
    selector: LabelSelector = LabelSelector()
    volume_name: str = ""


class _Claim(Object, frozen=True):
    spec: _ClaimSpec
    status: _Status = _Status()


class _Csi(Part, frozen=True):
    driver: str
    volume_handle: str


class _VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(_Kind, frozen=True):
    capacity: Quantities = {}
    claim_ref: Identity | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    csi: _Csi | None = None


class _Volume(Object, frozen=True):
    spec: _VolumeSpec
    status: _Status = _Status()


class _TopologyLabel(Part, frozen=True):
    key: str
    values: tuple[str, ...]


class _Topology(Part, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class _Class(Object, frozen=True):
    provisioner: str
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()


class _DriverSpec(Part, frozen=True):
    storage_capacity: bool = False


class _Driver(Object, frozen=True):
    spec: _DriverSpec = _DriverSpec()


class _NodeDriver(Part, frozen=True):
    name: str
    topology_keys: tuple[str, ...] | None = None
    allocatable: dict[str, int] = {}


class _NodeDrivers(Object, frozen=True):
    spec: dict[str, tuple[_NodeDriver, ...] | None] = {}


class _Capacity(Object, frozen=True):
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: str = "0"
    maximum_volume_size: str | None = None


class _AttachmentSource(Part, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Part, frozen=True):
    node_name: str
    source: _AttachmentSource


class _Attachment(Object, frozen=True):
    spec: _AttachmentSpec


def _common(metadata: Metadata, spec: _Kind, size: Quantities) -> dict[str, Any]:
    return {
        "version": metadata.resource_version,
        "storage_class": shared(metadata.annotations.get(_OLD_CLASS_ANNOTATION, spec.storage_class_name)),
        "size": parse_totals(size).get("storage", 0),
        "access_modes": shared(spec.access_modes),
        "traits": shared((spec.volume_mode, spec.volume_attributes_class_name)),
    }


def _claim(source: _Claim) -> Claim:
    metadata, spec = source.metadata, source.spec
    is_lost = source.status.phase == "Lost"
    return Claim(
        key=ClaimKey(metadata.namespace, metadata.name),
        uid=metadata.uid,
        selector=decode_selector(spec.selector),
        volume=spec.volume_name,
        is_bound=bool(spec.volume_name) and "pv.kubernetes.io/bind-completed" in metadata.annotations,
        selected_node=metadata.annotations.get(names.SELECTED_NODE, ""),
        owner=owner.uid if (owner := controller_of(metadata)) else "",
        defect="is being deleted" if metadata.deletion_timestamp else "has lost its volume" if is_lost else "",
        **_common(metadata, spec, spec.resources.requests),
    )


def _volume(source: _Volume) -> Volume:
    metadata, spec = source.metadata, source.spec
    claim, required = spec.claim_ref, spec.node_affinity.required
    # Kubernetes matches a volume's affinity on labels alone: a term with only fields takes every node.
    terms = None
    if required:
        terms = tuple(NodeTerm(term.labels or _ANY_NODE * bool(term.fields)) for term in required.node_selector_terms)
    return Volume(
        key=metadata.name,
        labels=metadata.labels,
        affinity=shared(terms),
        attachment=Attachment(spec.csi.driver, spec.csi.volume_handle) if spec.csi else disk_attachment(spec),
        claim=ClaimKey(claim.namespace, claim.name) if claim else None,
        claim_uid=claim.uid if claim else "",
        is_available=source.status.phase == "Available",
        is_deleting=metadata.deletion_timestamp is not None,
        **_common(metadata, spec, spec.capacity),
    )


def _storage_class(source: _Class) -> StorageClass:
    topologies = tuple(
        NodeTerm(tuple(Requirement(each.key, "In", each.values) for each in topology.match_label_expressions))
        for topology in source.allowed_topologies
    )
    provisioner = DRIVER_OF_PROVISIONER.get(source.provisioner, source.provisioner)
    return StorageClass(
        source.metadata.name,
        "" if provisioner == "kubernetes.io/no-provisioner" else provisioner,
        source.volume_binding_mode == "WaitForFirstConsumer",
        topologies or None,
    )


def _node_drivers(source: _NodeDrivers) -> NodeDrivers:
    drivers = source.spec.get("drivers") or ()
    limits = {each.name: each.allocatable["count"] for each in drivers if "count" in each.allocatable}
    return NodeDrivers(source.metadata.name, limits, {each.name: each.topology_keys or () for each in drivers})


def _capacity(source: _Capacity) -> Capacity:
    sizes = parse_totals({"room": source.capacity, "largest": source.maximum_volume_size or source.capacity})
    nodes = decode_selector(source.node_topology)
    key = f"{source.metadata.namespace}/{source.metadata.name}"  # so that a namesake replaces it
    return Capacity(key, source.storage_class_name, sizes["room"], sizes["largest"], nodes)


STORAGE_STREAMS: tuple[Stream[Fact], ...] = (
    Stream("persistentvolumeclaims", "", _Claim, _claim),
    Stream("persistentvolumes", "", _Volume, _volume),
    Stream("storageclasses", _STORAGE, _Class, _storage_class),
    Stream("csidrivers", _STORAGE, _Driver, lambda each: Driver(each.metadata.name, each.spec.storage_capacity)),
    Stream("csinodes", _STORAGE, _NodeDrivers, _node_drivers),
    Stream("csistoragecapacities", _STORAGE, _Capacity, _capacity),
    Stream(
        "volumeattachments",
        _STORAGE,
        _Attachment,
        lambda each: AttachedVolume(each.metadata.name, each.spec.node_name, each.spec.source.persistent_volume_name),
    ),
)

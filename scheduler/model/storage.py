"""Claims, volumes and what limits where they can be."""

from msgspec import Struct

from scheduler.model.selectors import NodeTerm, Selector


class ClaimKey(Struct, frozen=True, cache_hash=True):
    namespace: str
    name: str


class Attachment(Struct, frozen=True):
    """A volume as its CSI driver knows it. Each distinct one on a node counts towards the driver's limit."""

    driver: str
    handle: str


class Claim(Struct, frozen=True, gc=False):
    key: ClaimKey
    uid: str
    version: str
    storage_class: str
    size: int
    access_modes: frozenset[str]
    traits: tuple[str, str]  # volume mode and attributes class, which its volume must share
    selector: Selector
    volume: str
    is_bound: bool
    selected_node: str
    owner: str
    defect: str  # follows "Claim NAME ..."


class Volume(Struct, frozen=True, gc=False):
    key: str
    version: str
    storage_class: str
    size: int
    access_modes: frozenset[str]
    traits: tuple[str, str]
    labels: dict[str, str]
    affinity: tuple[NodeTerm, ...] | None
    attachment: Attachment | None
    claim: ClaimKey | None
    claim_uid: str
    is_available: bool
    is_deleting: bool


class StorageClass(Struct, frozen=True):
    key: str
    provisioner: str  # empty where volumes are only made by hand
    waits_for_consumer: bool
    topologies: tuple[NodeTerm, ...] | None


class Driver(Struct, frozen=True):
    key: str
    reports_capacity: bool


class NodeDrivers(Struct, frozen=True):
    key: str  # the node's name
    limits: dict[str, int]
    topology_keys: dict[str, tuple[str, ...]]


class Capacity(Struct, frozen=True):
    key: str
    storage_class: str
    room: int
    largest_volume: int
    nodes: Selector


class AttachedVolume(Struct, frozen=True):
    """A VolumeAttachment, which can outlast the pod that needed it."""

    key: str
    node: str
    volume: str


class Choice(Struct, frozen=True):
    """Where a claim that waits for its first consumer is to go."""

    claim: ClaimKey
    node: str
    volume: str = ""  # an existing one; otherwise one is provisioned for the node


StorageObject = Claim | Volume | StorageClass | Driver | NodeDrivers | Capacity | AttachedVolume

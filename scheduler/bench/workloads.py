"""The kinds of workload and their sizes, as a result file records them."""

import math
from enum import StrEnum

import msgspec

from scheduler.bench.gangs import Dialect
from scheduler.model.errors import BerthError
from scheduler.sandbox.manifests import PODS_PER_NODE

GROUP_SIZE = 50
PENDING_AT_START = 10
FILLER_CPUS = (6000, 6300, 6600) * 3 + (6300,)  # in millicores: the pods that fill each node before preemption


class Kind(StrEnum):
    PLAIN = "plain"
    ZONE_SPREAD = "zone-spread"
    HOST_ANTI_AFFINITY = "host-anti-affinity"
    GANGS = "gangs"
    PREEMPTION = "preemption"
    LATENCY = "latency"
    START = "start"
    ENGINE = "engine"

    def default_pods(self, nodes: int) -> int:
        counts = {Kind.PREEMPTION: 1000, Kind.LATENCY: 400, Kind.START: 30 * nodes, Kind.ENGINE: 10 * nodes}
        return counts.get(self, 10_000)


class Bodies(StrEnum):
    MINIMAL = "minimal"
    REALISTIC = "realistic"


class Workload(msgspec.Struct, frozen=True, rename="camel"):
    nodes: int
    pods: int
    shapes: int
    seed: int
    kind: Kind = Kind.PLAIN
    gang_size: int | None = None
    dialect: Dialect = Dialect.BERTH
    bodies: Bodies = Bodies.MINIMAL

    def __str__(self) -> str:
        words = {Kind.START: "bound pods at start", Kind.ENGINE: "pods in the bare engine"}
        pods = words.get(self.kind, f"{self.kind} pods")
        if self.gang_size:
            pods = f"pods in {self.dialect} gangs of {self.gang_size:,}"
        note = ", with realistic bodies" if self.bodies is Bodies.REALISTIC else ""
        return f"{self.pods:,} {pods} on {self.nodes:,} nodes{note}"

    @property
    def preempts(self) -> bool:
        return self.kind is Kind.PREEMPTION

    @property
    def fillers(self) -> int:
        counts = {
            Kind.PREEMPTION: self.nodes * len(FILLER_CPUS),
            Kind.LATENCY: math.ceil(self.nodes / 5),
            Kind.START: self.pods,
        }
        return counts.get(self.kind, 0)

    @property
    def unschedulable(self) -> int:
        return 2 * self.nodes

    def check_fit(self) -> None:
        extra = {Kind.LATENCY: self.pods + self.fillers, Kind.START: PENDING_AT_START}.get(self.kind, 0)
        if (pods := self.pods + extra) > PODS_PER_NODE * self.nodes:
            raise BerthError(f"{pods} pods do not fit on {self.nodes} nodes of {PODS_PER_NODE} pods each")
        if self.preempts and self.pods > self.nodes:
            raise BerthError(f"preemption needs a node for each of its {self.pods} pods: lower --pods or raise --nodes")
        if self.gang_size and self.pods % self.gang_size:
            raise BerthError(f"{self.pods} pods do not make whole gangs of {self.gang_size}")
        # Rules leave less choice, so that the last pods need room to spare.
        has_rules = self.kind in (Kind.ZONE_SPREAD, Kind.HOST_ANTI_AFFINITY)
        if has_rules and (self.nodes < GROUP_SIZE or self.pods > PODS_PER_NODE * (self.nodes - GROUP_SIZE + 1)):
            raise BerthError(f"{self.kind} needs {GROUP_SIZE - 1} nodes more than its pods fill")

"""Pods as placement sees them."""

from msgspec import Struct

from scheduler.engine.cluster.neighbours import Neighbours
from scheduler.model.gangs import Home
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts
from scheduler.model.rules import NO_POD_RULES, NodeRules, PodQuery, PodRules


class Shape(Struct, frozen=True, cache_hash=True):
    """All that placement needs to know of a pod. Pods of one shape are interchangeable."""

    profile: str
    requests: Amounts
    node_rules: NodeRules
    pod_rules: PodRules
    matched_by: frozenset[PodQuery]  # stands for its labels and namespace, as far as any rule can see them
    home: Home | None = None  # set where it joins a gang that has a topology
    gathers: bool = False  # pieces of room for pods of unknown size, which are best kept together

    @classmethod
    def of(cls, pod: Pod, neighbours: Neighbours, home: Home | None = None) -> "Shape":
        return cls(pod.profile, pod.requests, pod.node_rules, pod.pod_rules, neighbours.matched_by(pod), home)

    @property
    def is_independent(self) -> bool:
        """Whether such pods affect each other's placement only by taking room."""
        return self.pod_rules == NO_POD_RULES

"""What a cycle decided, and what deciding cost. The caller applies it and records metrics from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from scheduler.engine.work.applications import Promise
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod
from scheduler.model.storage import Choice
from scheduler.model.waits import Wait


class Start(NamedTuple):
    """Pods to bind together. Each carries its node and its queue."""

    pods: list[Pod]
    gang: GangKey | None  # set where the pods are a gang's minimum
    mends: bool  # the pod is one that a short gang lacks
    choices: list[Choice]  # claims to see bound before any of the pods is
    seconds: float
    decided_at: float


class Cause(StrEnum):
    RELEASE = "gang_release"
    PRIORITY = "priority"
    RECLAIM = "reclaim"


class Victim(NamedTuple):
    pod: Pod
    cause: Cause
    message: str


class Eviction(NamedTuple):
    """Pods to evict together: a released gang's, or those in the way of the promises' members."""

    victims: list[Victim]
    promises: Sequence[Promise] = ()


class VictimSearch(NamedTuple):
    profile: str
    victims: int
    seconds: float


class Failure(NamedTuple):
    profile: str
    pods: int
    seconds: float


@dataclass(slots=True)
class Plan:
    starts: list[Start] = field(default_factory=list)
    releases: list[Eviction] = field(default_factory=list)
    preemptions: list[Eviction] = field(default_factory=list)
    kept_gangs: list[tuple[GangKey, str]] = field(default_factory=list)  # not released, because of this budget
    failures: list[Failure] = field(default_factory=list)
    errors: list[tuple[Pod, Exception]] = field(default_factory=list)
    waits: dict[str, Wait] = field(default_factory=dict)  # by UID, for pods whose cause has changed
    removed_queues: set[str] = field(default_factory=set)
    wake_at: float | None = None  # when another cycle is due, even if nothing happens

    seconds: float = 0
    action_seconds: dict[str, float] = field(default_factory=dict)
    plugin_seconds: list[tuple[str, float]] = field(default_factory=list)
    victim_searches: list[VictimSearch] = field(default_factory=list)
    reservations: list[tuple[str, str]] = field(default_factory=list)  # a profile, and: made, started or lapsed
    backfilled: Counter[str] = field(default_factory=Counter)  # pods, by profile
    # By profile and action.
    applications_tried: Counter[tuple[str, str]] = field(default_factory=Counter)
    nodes_tried: Counter[tuple[str, str]] = field(default_factory=Counter)

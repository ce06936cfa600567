"""What a cycle decided, and what deciding cost. The caller applies it and records metrics from it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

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


class Release(NamedTuple):
    """A short gang's running members, to evict."""

    gang: GangKey
    pods: list[Pod]
    message: str


class Failure(NamedTuple):
    profile: str
    pods: int
    seconds: float


@dataclass(slots=True)
class Plan:
    starts: list[Start] = field(default_factory=list)
    releases: list[Release] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    errors: list[tuple[Pod, Exception]] = field(default_factory=list)
    waits: dict[str, Wait] = field(default_factory=dict)  # by UID, for pods whose cause has changed
    removed_queues: set[str] = field(default_factory=set)
    wake_at: float | None = None  # when another cycle is due, even if nothing happens

    seconds: float = 0
    action_seconds: dict[str, float] = field(default_factory=dict)
    plugin_seconds: list[tuple[str, float]] = field(default_factory=list)
    # By profile and action.
    applications_tried: Counter[tuple[str, str]] = field(default_factory=Counter)
    nodes_tried: Counter[tuple[str, str]] = field(default_factory=Counter)

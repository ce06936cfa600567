"""What has happened since the last cycle that could help, or alter, waiting work."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod


class Happening(Enum):
    """Each goes with a subject. A rule names the pairs that could change its answer for the better."""

    MATCH_CAME = auto()  # a query
    MATCH_WENT = auto()  # a query
    TERM_WENT = auto()  # the query of a bound pod's anti-affinity
    CLAIM_CHANGED = auto()  # a claim's key; also for its volume, its choice and its users
    SUPPLY_CHANGED = auto()  # a class, for its capacity and unclaimed volumes; None for classes and drivers themselves


Signal = tuple[Happening, Hashable]


@dataclass(slots=True)
class Changes:
    # Taken from the front, where a plain dict would step over all that was deleted before.
    pods: OrderedDict[str, None] = field(default_factory=OrderedDict)
    gangs: OrderedDict[GangKey, None] = field(default_factory=OrderedDict)
    lost_members: list[Pod] = field(default_factory=list)
    departed: set[str] = field(default_factory=set)  # UIDs of pods that were leaving, and have gone
    roomier_nodes: set[str] = field(default_factory=set)
    signals: set[Signal] = field(default_factory=set)
    freed_quota: bool = False
    holds: bool = False  # some held room was given up, or lent
    tenants: bool = False  # who could be evicted
    nodes: bool = False
    stand_ins: bool = False  # where they may go, which can depend on which nodes there are
    queues: bool = False

    def signal(self, happening: Happening, subjects: Iterable[Hashable]) -> None:
        for subject in subjects:
            self.signals.add((happening, subject))

    def __bool__(self) -> bool:
        flags = self.holds or self.tenants or self.nodes or self.queues
        return bool(flags or self.pods or self.gangs or self.roomier_nodes or self.signals)

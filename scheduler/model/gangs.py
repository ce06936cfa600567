from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from scheduler.model.groups import Group

DEPLOYMENT = "Deployment"  # stands for the UID, which its pods do not show


class GangKey(Struct, frozen=True, cache_hash=True):
    namespace: str
    name: str
    # Set where the gang is a controller, so that a Job recreated under its old name is a new gang.
    # Under a gang label, the workload that tells this run from others, if any does: see `runs.py`.
    controller: str = ""

    @property
    def label(self) -> "GangKey":
        """What the runs under one gang label have in common."""
        return GangKey(self.namespace, self.name)


class Topology(Struct, frozen=True, cache_hash=True):
    """Node label keys. A *domain* is the nodes with one value of a key."""

    required: str = ""
    preferred: tuple[str, ...] = ()  # narrowest first


class Home(Struct, frozen=True, cache_hash=True):
    """Where a gang runs, for the members that join it. Each key comes with the values that its nodes have."""

    required: tuple[str, frozenset[str]] | None = None  # with no value, any domain will do
    preferred: tuple[tuple[str, frozenset[str]], ...] = ()


class Membership(Struct, frozen=True, cache_hash=True):
    """What one pod says about its gang. A minimum of 0 was not declared."""

    gang: GangKey
    minimum: int = 0
    role: str = ""
    role_minimum: int = 0
    controller: str = ""  # its UID
    controller_name: str = ""  # with its kind
    run: str = ""  # once bound: tells the members that ran together from other runs under the same name
    is_elastic: bool = False  # once bound: it came on top of the minimum. Creation times are too coarse to tell
    run_minimum: int = 0  # once bound: its group's minimum at that time
    topology: Topology | None = None
    refers_to: tuple[str, ...] = ()  # the API groups in which a PodGroup has its gang's name
    inline: Group | None = None  # the group, or as much of it as the pod carries itself
    workload: str = ""  # set where the gang has a label: the kind and name of what a user wrote to get the pod

    @property
    def is_in_group(self) -> bool:
        return bool(self.refers_to) or self.inline is not None

    @property
    def named_after(self) -> str:
        """The workload that tells its gang from others with the same label."""
        return self.gang.controller if self.workload else ""

    def in_run(self, named_after: str) -> Self:
        return replace(self, gang=replace(self.gang, controller=named_after))

    def with_run_of(self, first: "Membership | None") -> Self:
        """Take what is written at the bind from an earlier version, since the pod's owner may have edited it."""
        first = first or Membership(self.gang)
        kept = self.in_run(first.named_after) if self.workload else self
        return replace(kept, run=first.run, is_elastic=first.is_elastic, run_minimum=first.run_minimum)

"""The one hold for work that has waited long, and who may borrow from it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.engine.cluster.holds import Hold
from scheduler.engine.cluster.queues import Queue, QueueTree
from scheduler.engine.cluster.quota import Excess, find_excesses
from scheduler.engine.work.applications import Application, Promise
from scheduler.model.resources import Totals, add


@dataclass(slots=True)
class Reservation:
    promise: Promise  # with no holds while a limit is what blocks it
    progress_at: float
    least_missing: float = math.inf
    starts_by: float = math.inf  # by the API server's clock
    guarantor: Queue | None = None  # whose guarantee would cover it, but for its own queue's younger pods
    is_stale: bool = True  # whether those may have moved
    next_review: float = -math.inf


class Lapse(NamedTuple):
    times: int
    until: float


@dataclass(slots=True)
class Reservations:
    current: Reservation | None = None
    lapses: dict[str, Lapse] = field(default_factory=dict)  # recent ones: by identity, and by the UIDs that stayed
    served: set[str] = field(default_factory=set)  # accounts that have had their turn at the hold
    next_due: float = math.inf  # no blocked line has waited long enough before this
    next_look: float = -math.inf

    @property
    def application(self) -> Application | None:
        return self.current.promise.application if self.current else None

    @property
    def holds(self) -> list[Hold]:
        return list(self.current.promise.holds.values()) if self.current else []

    def yields_to(self, tree: QueueTree, other: Application) -> bool:
        """Whether an application goes before the reserved one, and so may take what is held."""
        if (reserved := self.application) is None or reserved is other:
            return False
        if other.is_owed_room or (other.account == reserved.account and other.priority > reserved.priority):
            return True
        theirs = other.line.guarantor(tree)
        ours = self.current.guarantor if self.current else None
        return _is_own_claim(tree, theirs, reserved) and not _is_own_claim(tree, ours, other)

    def can_lend_to(self, other: Application, wall: float) -> bool:
        """Backfill: whether it will have ended by the time that the reserved one can start."""
        return self.current is not None and wall + other.deadline <= self.current.starts_by < math.inf

    def bars(self, tree: QueueTree, other: Application) -> list[Excess]:
        """The limits under which an application must wait behind the reserved one."""
        reserved = self.application
        if not (reserved and tree.has_limits) or other.line.promise or self.yields_to(tree, other):
            return []
        if other.priority > reserved.priority or other.age < reserved.age:
            return []

        def usage(name: str) -> Totals:
            totals = dict(tree.allocated.get(name, {}))
            add(totals, reserved.line.asked)
            return totals

        above, wanted = {queue.name for queue in tree.path(reserved.account)}, dict(reserved.line.asked)
        shared = tuple(queue for queue in tree.path(other.account) if queue.name in above)
        return find_excesses(tree, shared, tuple(each for each in other.line.asked if each[0] in wanted), usage)


def _is_own_claim(tree: QueueTree, queue: Queue | None, rival: Application) -> bool:
    """Whether this is a guarantee that the rival has no part in."""
    return queue is not None and all(each.name != queue.name for each in tree.path(rival.account))

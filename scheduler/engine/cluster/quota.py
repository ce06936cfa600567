"""Arithmetic on the queue tree: shares, guarantees and limits."""

from collections.abc import Callable
from typing import NamedTuple

from scheduler.engine.cluster.queues import Path, Queue, QueueTree
from scheduler.model.resources import Amounts, Totals


class Excess(NamedTuple):
    """The limit that a request would pass."""

    queue: Queue
    resource: str
    asked: int
    held: int

    @property
    def missing(self) -> int:
        return self.held + self.asked - self.queue.limit[self.resource]

    @property
    def is_hopeless(self) -> bool:
        return self.asked > self.queue.limit[self.resource]


def dominant_share(allocated: Totals, capacity: Totals) -> float:
    return max([amount / capacity[name] for name, amount in allocated.items() if name in capacity], default=0)


def within_all(queue: Queue, held: Totals) -> bool:
    return all(held.get(name, 0) <= most for name, most in queue.guaranteed.items())


def within_guarantee(queue: Queue, held: Totals, asked: Amounts) -> bool:
    """Whether a request is for something that the guarantee names, and stays within all that it names."""
    amounts = dict(asked)
    for name, most in queue.guaranteed.items():  # a whole backlog can be judged at once, and `all` takes twice as long
        if held.get(name, 0) + amounts.get(name, 0) > most:
            return False
    return not amounts.keys().isdisjoint(queue.guaranteed)


def guarantor(tree: QueueTree, path: Path, asked: Amounts) -> Queue | None:
    """The lowest of these queues whose guarantee covers a request."""
    for queue in path:
        if queue.guaranteed and within_guarantee(queue, tree.allocated.get(queue.name, {}), asked):
            return queue
    return None


def find_excesses(
    tree: QueueTree, path: Path, asked: Amounts, usage: Callable[[str], Totals] | None = None
) -> list[Excess]:
    """The limits that stop a request. If it could never meet some, only those. `usage` stands in for allocations."""
    found = []
    for queue in path:
        if queue.limit:
            held = usage(queue.name) if usage else tree.allocated.get(queue.name, {})
            found += [
                Excess(queue, resource, amount, held.get(resource, 0))
                for resource, amount in asked
                if resource in queue.limit and held.get(resource, 0) + amount > queue.limit[resource]
            ]
    return [each for each in found if each.is_hopeless] or found

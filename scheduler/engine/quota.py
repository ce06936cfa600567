"""Arithmetic on the queue tree: shares, guarantees and limits."""

from typing import NamedTuple

from scheduler.engine.queues import Path, Queue, QueueTree
from scheduler.model.resources import Amounts, Totals


class Excess(NamedTuple):
    """The limit that a request would pass."""

    queue: Queue
    resource: str
    asked: int
    held: int


def dominant_share(allocated: Totals, capacity: Totals) -> float:
    return max([amount / capacity[name] for name, amount in allocated.items() if name in capacity], default=0)


def within_guarantee(tree: QueueTree, queue: Queue, asked: Amounts) -> bool:
    """Whether a request is for something that the guarantee names, and stays within all that it names."""
    if not any(resource in queue.guaranteed for resource, _ in asked):
        return False
    after = dict(asked)
    held = tree.allocated.get(queue.name, {})
    return all(held.get(name, 0) + after.get(name, 0) <= most for name, most in queue.guaranteed.items())


def find_excess(tree: QueueTree, path: Path, asked: Amounts) -> Excess | None:
    """A limit that stops the request. One that it could never meet comes before one that is merely used up."""
    found = None
    for queue in path:
        for resource, amount in asked if queue.limit else ():
            if resource in queue.limit:
                held = tree.allocated.get(queue.name, {}).get(resource, 0)
                if amount > queue.limit[resource]:
                    return Excess(queue, resource, amount, held)
                if held + amount > queue.limit[resource]:
                    found = found or Excess(queue, resource, amount, held)
    return found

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


def find_excesses(tree: QueueTree, path: Path, asked: Amounts) -> list[Excess]:
    """The limits that stop a request. If it could never meet some, only those."""
    found = []
    for queue in path:
        for resource, amount in asked if queue.limit else ():
            held = tree.allocated.get(queue.name, {}).get(resource, 0)
            if resource in queue.limit and held + amount > queue.limit[resource]:
                found.append(Excess(queue, resource, amount, held))
    return [each for each in found if each.asked > each.queue.limit[each.resource]] or found

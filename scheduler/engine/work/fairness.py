"""Whose turn it is: from the root down, the lowest dominant share over weight, and the older work on a tie."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator

from scheduler.engine.cluster.nodes import NodeTable
from scheduler.engine.cluster.queues import Queue, QueueTree
from scheduler.engine.cluster.quota import dominant_share
from scheduler.engine.work.applications import Application
from scheduler.model.pods import Age

NextOf = Callable[[str], Application | None]
# A queue's share over its weight, and the application that it would start next.
_Entry = tuple[float, Age, str, Application]
_ROOT = ""


class FairOrder:
    """Accounts in order. It can be kept, and then only those that are marked `stale` are looked at again."""

    def __init__(self, tree: QueueTree, nodes: NodeTable, accounts: Iterable[str]) -> None:
        self.stale = set(accounts)
        self._tree, self._nodes = tree, nodes
        self._entries: dict[str, _Entry] = {}
        self._children: dict[str, list[_Entry]] = {}  # by parent, in order

    def turns(self, next_of: NextOf) -> Iterator[Application]:
        """Yield applications one at a time, re-reading shares after each.

        `next_of` names an account's first application. The caller deals with each one that it is given, so that
        `next_of` then names another.
        """
        self._refresh(self.stale, next_of)
        self.stale.clear()
        while top := self._children.get(_ROOT):
            application = top[0][-1]
            yield application
            self._refresh([application.account], next_of)

    def _refresh(self, accounts: Iterable[str], next_of: NextOf) -> None:
        """Even an account with nothing to start counts in the shares above it."""
        parents: dict[tuple[int, str], Queue] = {}  # by depth
        for account in accounts:
            if (first := next_of(account)) or self._entries:
                path = self._tree.path(account)
                for depth, queue in enumerate(reversed(path), 1):
                    if depth == len(path) and queue.is_leaf:  # pods run on in a queue that has since gained children
                        self._seat(queue, first)
                    else:
                        parents[depth, queue.name] = queue
        for key in sorted(parents, reverse=True):
            children = self._children.get(key[1])
            self._seat(parents[key], children[0][-1] if children else None)

    def _seat(self, queue: Queue, first: Application | None) -> None:
        if old := self._entries.pop(queue.name, None):
            siblings = self._children[queue.parent]
            del siblings[bisect_left(siblings, old)]
        if first:
            share = dominant_share(self._tree.allocated.get(queue.name, {}), self._nodes.capacity) / queue.weight
            entry = self._entries[queue.name] = (share, first.age, queue.name, first)
            insort(self._children.setdefault(queue.parent, []), entry)

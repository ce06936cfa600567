"""Whose turn it is: from the root down, the lowest dominant share over weight, and the older work on a tie."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from scheduler.engine.backlog import Application
from scheduler.engine.queues import Path
from scheduler.engine.quota import dominant_share
from scheduler.engine.state import State
from scheduler.model.pods import Age

_ROOT = ""


def fair_order(
    state: State, accounts: Iterable[str], next_of: Callable[[str], Application | None]
) -> Iterator[Application]:
    """Yield applications one at a time, re-reading shares after each.

    `next_of` names an account's first application. The caller deals with each one that it is given, so that
    `next_of` then names another.
    """
    tree = state.queues
    # For each parent, a heap of its children with the application that each would start next.
    heaps: defaultdict[str, list[tuple[float, Age, str, Application]]] = defaultdict(list)

    def enter(path: Path, application: Application) -> None:
        queue = path[0]
        share = dominant_share(tree.allocated.get(queue.name, {}), state.nodes.capacity) / queue.weight
        heapq.heappush(heaps[_parent(path)], (share, application.rank[2], queue.name, application))

    def enter_parent(path: Path) -> None:
        if children := heaps[path[0].name]:
            enter(path, children[0][-1])

    parents: dict[str, Path] = {}
    for account in accounts:
        if first := next_of(account):
            path = tree.path(account)
            enter(path, first)
            parents.update((path[level].name, path[level:]) for level in range(1, len(path)))
    for path in sorted(parents.values(), key=len, reverse=True):
        enter_parent(path)

    while heaps[_ROOT]:
        application = heaps[_ROOT][0][-1]
        yield application
        path = tree.path(application.account)
        for level in range(len(path)):
            heapq.heappop(heaps[_parent(path[level:])])
        if following := next_of(application.account):
            enter(path, following)
        for level in range(1, len(path)):
            enter_parent(path[level:])


def _parent(path: Path) -> str:
    return path[1].name if len(path) > 1 else _ROOT

"""Room and quota that are kept for a pod that is not there yet. Only its owner, or a borrower, sees them as free."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from scheduler.engine.cluster.nodes import NodeTable
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts, add


@dataclass(slots=True, eq=False)
class Hold:
    pod: Pod  # as it would stand on its node. With no queue, it holds no quota
    is_firm: bool = False  # a preemptor's
    is_charged: bool = False


@dataclass(slots=True)
class Remainder:
    """What is held for the members that a running gang's group declares, and that have yet to come."""

    until: float
    holds: dict[str, dict[str, Hold]] = field(default_factory=dict)  # by role, or "" for any, and then by node


class Holds:
    def __init__(self, nodes: NodeTable, charge: Callable[[Pod, int], None]) -> None:
        self.by_node: dict[str, dict[Hold, None]] = {}
        self._nodes, self._charge = nodes, charge

    def add(self, hold: Hold) -> None:
        self.by_node.setdefault(hold.pod.node, {})[hold] = None
        self._set_charged(hold, True)

    def remove(self, hold: Hold) -> None:
        self._set_charged(hold, False)
        del self.by_node[hold.pod.node][hold]
        if not self.by_node[hold.pod.node]:
            del self.by_node[hold.pod.node]

    def on(self, nodes: Iterable[str]) -> list[Hold]:
        return [hold for node in nodes for hold in self.by_node.get(node, ())]

    def over_room_for(self, requests: Collection[Amounts]) -> list[Hold]:
        """The holds on nodes that, but for them, might have room for one of these."""
        if not requests:
            return []
        asks = [dict(each) for each in set(requests)]
        least = [(name, min(each.get(name, 0) for each in asks)) for name in asks[0]]
        found: list[Hold] = []
        for node, holds in self.by_node.items():
            room = self._nodes.spare(node)
            for hold in holds:
                add(room, hold.pod.requests, hold.is_charged)
            if all(amount <= room.get(name, 0) for name, amount in least if amount):
                found += holds
        return found

    @contextmanager
    def lifted(self, holds: Iterable[Hold]) -> Iterator[None]:
        lifted = [hold for hold in holds if hold.is_charged]
        for hold in lifted:
            self._set_charged(hold, False)
        try:
            yield
        finally:
            for hold in lifted:
                self._set_charged(hold, True)

    def _set_charged(self, hold: Hold, is_charged: bool) -> None:
        if hold.is_charged != is_charged:
            hold.is_charged = is_charged
            self._charge(hold.pod, 1 if is_charged else -1)

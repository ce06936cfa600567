"""What bound pods and holds take: room, quota, volumes, and their place among their neighbours."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler.engine.changes import Changes, Happening
from scheduler.engine.cluster.holds import Hold, Holds
from scheduler.engine.cluster.neighbours import Neighbours
from scheduler.engine.cluster.nodes import NodeTable
from scheduler.engine.cluster.queues import QueueTree, account_of_bound
from scheduler.engine.cluster.storage import Storage
from scheduler.model.pods import Phase, Pod
from scheduler.model.rules import PodQuery
from scheduler.model.storage import Attachment, ClaimKey


class Occupancy:
    def __init__(
        self, nodes: NodeTable, queues: QueueTree, neighbours: Neighbours, storage: Storage, changes: Changes
    ) -> None:
        self._nodes, self._queues, self._neighbours, self._storage = nodes, queues, neighbours, storage
        self._changes = changes
        self.holds = Holds(nodes, self._charge_hold)

    def occupy(self, pod: Pod, node: str, matched_by: Iterable[PodQuery], times: int) -> None:
        """Put pods like this one on a node, or take them off, and nothing more. Transactions undo it exactly."""
        self._nodes.charge(node, pod.requests, times)
        self._neighbours.count_matches(matched_by, node, times)
        for holding in pod.holdings:
            if isinstance(holding, ClaimKey | Attachment):
                self._storage.use(holding, node, times)
            else:
                self._neighbours.hold(holding, node, times)

    def arrive(self, pod: Pod) -> None:
        self.note_arrival(pod, pod.node, self._charge(pod, 1))
        self._neighbours.bound.add(pod)

    def note_arrival(self, pod: Pod, node: str, matched_by: Iterable[PodQuery]) -> None:
        self._changes.signal(Happening.MATCH_CAME, matched_by)
        for each in pod.holdings:
            claim = self._storage.claims.get(each) if isinstance(each, ClaimKey) else None
            if claim and node in self._storage.nodes_using(claim.volume):  # it may have lingered, and counted twice
                self._changes.signal(Happening.CLAIM_CHANGED, [claim.key])

    def depart(self, pod: Pod) -> None:
        self._note_departure(pod, self._charge(pod, -1))
        self._neighbours.bound.remove(pod.uid)

    def hold(self, pod: Pod, *, is_firm: bool = False) -> Hold:
        hold = Hold(replace(pod, phase=Phase.RUNNING), is_firm)
        self._neighbours.use(pod.held_queries, 1)  # or lifting the hold could make the queries seem new
        self.holds.add(hold)
        return hold

    def end_hold(self, hold: Hold) -> None:
        self.holds.remove(hold)
        self._note_departure(hold.pod, self._neighbours.matched_by(hold.pod))
        self._neighbours.use(hold.pod.held_queries, -1)
        self._changes.holds = True

    def _note_departure(self, pod: Pod, matched_by: Iterable[PodQuery]) -> None:
        self._changes.signal(Happening.MATCH_WENT, matched_by)
        self._changes.signal(Happening.TERM_WENT, pod.held_queries)
        self._changes.signal(Happening.CLAIM_CHANGED, [each for each in pod.holdings if isinstance(each, ClaimKey)])
        self._changes.roomier_nodes.add(pod.node)
        self._changes.freed_quota |= bool(pod.queue)

    def _charge(self, pod: Pod, times: int) -> frozenset[PodQuery]:
        """Returns the queries that match the pod."""
        matched_by = self._neighbours.matched_by(pod)
        self.occupy(pod, pod.node, matched_by, times)
        if pod.queue:
            self._queues.charge(account_of_bound(pod), pod.requests, times)
        return matched_by

    def _charge_hold(self, pod: Pod, times: int) -> None:
        self.occupy(pod, pod.node, (), times)
        if pod.queue:
            self._queues.hold(account_of_bound(pod), pod.requests, times)
        if pod.name and times > 0:  # one with no name stands only for amounts
            self._neighbours.expected.add(pod)
        elif pod.name:
            self._neighbours.expected.remove(pod.uid)

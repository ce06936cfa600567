"""The cluster as the engine knows it, kept up to date one object at a time.

    put_pod          assume                     put_pod, bound
    -------> waiting ------> assumed (room held) --------------> bound ---> remove_pod
                ^               |
                `---- refuse ---'

No timer releases an assumed pod's room: only word that the pod is bound, refused or gone.
"""

import heapq
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine.backlog import Backlog, Waiter
from scheduler.engine.changes import Changes, Happening
from scheduler.engine.counting import count
from scheduler.engine.gangs import Gang
from scheduler.engine.neighbours import Neighbours
from scheduler.engine.nodes import NodeTable
from scheduler.engine.nominations import Nominations
from scheduler.engine.queues import QueueTree, account_of, queue_of
from scheduler.engine.storage import Storage
from scheduler.model.config import Config
from scheduler.model.gangs import GangKey
from scheduler.model.nodes import Node
from scheduler.model.pods import Namespace, Phase, Pod
from scheduler.model.queues import QueueSpec
from scheduler.model.resources import Amounts
from scheduler.model.rules import PodQuery, Term
from scheduler.model.storage import (
    AttachedVolume,
    Attachment,
    Capacity,
    Choice,
    Claim,
    ClaimKey,
    NodeDrivers,
    StorageObject,
    Volume,
)
from scheduler.model.waits import Wait

LONGEST_BACKOFF = 60.0
Fact = Namespace | StorageObject  # what rules consult, besides nodes and pods


@dataclass(frozen=True, slots=True, eq=False)
class Hold:
    node: str
    requests: Amounts
    account: str
    until: float


class Released(NamedTuple):
    times: int
    at: float


class State:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.profiles = {profile.scheduler_name: profile for profile in config.profiles}
        self.nodes = NodeTable()
        self.queues = QueueTree()
        self.neighbours = Neighbours()
        self.storage = Storage()
        self.nominations = Nominations(lambda pod, times: self.occupy(pod, pod.node, (), times))
        self.gangs: dict[GangKey, Gang] = {}
        self.waiting: dict[str, Waiter] = {}
        self.bound: dict[str, Pod] = {}  # assumed pods too
        self.assumed: dict[str, Waiter] = {}
        self.backlog = Backlog()
        self.changes = Changes()
        self.backoffs: list[tuple[float, str]] = []  # a heap of when each refused pod may try again
        self.deferred_gangs: dict[GangKey, float] = {}
        self.holds: dict[GangKey, list[Hold]] = {}
        self.short_gangs: dict[GangKey, float] = {}  # with when each is next considered for release
        self.released: dict[GangKey, float] = {}  # with when each one's back-off ends
        self.evicting: set[str] = set()  # until the pod has gone, or the caller takes it out on a refusal
        self.releases: dict[GangKey, Released] = {}  # recent ones, oldest first
        self.next_forecast = self.next_refresh = float("-inf")

    def put_node(self, node: Node) -> None:
        if self.nodes.get(node.name) != node:
            self.nodes.put(node)
            self.changes.roomier_nodes.add(node.name)
            self.changes.nodes = True

    def remove_node(self, name: str) -> None:
        self.nodes.remove(name)
        self.changes.nodes = True

    def put_queue(self, spec: QueueSpec) -> None:
        if self.queues.specs.get(spec.name) != spec:
            self.queues.specs[spec.name] = spec
            self.changes.queues = True

    def remove_queue(self, name: str) -> None:
        if self.queues.specs.pop(name, None):
            self.changes.queues = True

    def put_fact(self, fact: Fact) -> None:
        if isinstance(fact, Namespace):
            self._relabel_namespace(fact.key, fact.labels)
        else:
            self.storage.put(fact)
            self._note_storage(fact)

    def remove_fact(self, fact: Fact) -> None:
        if isinstance(fact, Namespace):
            self._relabel_namespace(fact.key, None)
        else:
            self.storage.remove(fact)
            self._note_storage(fact)

    def put_pod(self, pod: Pod) -> None:
        if pod.phase is Phase.NOMINATED:
            if pod.uid not in self.bound and self.nominations.pods.get(pod.uid) != pod:
                self.remove_pod(pod.uid)
                self.nominations.add(pod)
        elif pod.node:
            self._put_bound(pod)
        elif pod.uid in self.assumed:
            self.assumed[pod.uid].pod = pod
        elif pod.uid not in self.bound:  # a pod is never unbound, so that would be old news
            waiter = self.waiting.get(pod.uid)
            if waiter is None or waiter.pod != pod:
                self.remove_pod(pod.uid)
                waiter = waiter or Waiter(pod)
                waiter.pod = pod
                self._add_waiter(waiter)

    def remove_pod(self, uid: str) -> None:
        if (pod := self.bound.get(uid)) and pod.takes_room and pod.membership and pod.queue:
            self.changes.lost_members.append(pod)
        self.evicting.discard(uid)
        self._forget_pod(uid)

    def _forget_pod(self, uid: str) -> None:
        self.changes.pods.pop(uid, None)
        self._settle(uid)
        if waiter := self.waiting.pop(uid, None):
            self.backlog.withdraw(waiter.application)
            self.neighbours.waiting.remove(uid)
            self.neighbours.use(waiter.pod.pod_rules.queries, -1)
            if gang := self._count_member(waiter.pod, -1):
                del gang.waiting[uid]
                gang.touched.pop(uid, None)
        elif pod := self.bound.pop(uid, None):
            self._count_member(pod, -1)
            self._charge(pod, -1)
        elif pod := self.nominations.remove(uid):
            self.changes.roomier_nodes.add(pod.node)

    def occupy(self, pod: Pod, node: str, matched_by: Iterable[PodQuery], times: int) -> None:
        """Put pods like this one on a node, or take them off, and nothing more. Transactions undo it exactly."""
        self.nodes.charge(node, pod.requests, times)
        self.neighbours.count_matches(matched_by, node, times)
        for holding in pod.holdings:
            if isinstance(holding, ClaimKey | Attachment):
                self.storage.use(holding, node, times)
            else:
                self.neighbours.hold(holding, node, times)

    def assume(self, waiter: Waiter, node: str, run: str, choices: tuple[Choice, ...]) -> Pod:
        """Record a placement whose room, volumes and quota a transaction has already taken."""
        membership = waiter.pod.membership and replace(waiter.pod.membership, run=run)
        pod = replace(waiter.pod, node=node, phase=Phase.RUNNING, queue=queue_of(waiter.account), membership=membership)
        self._count_member(pod, 1)
        self.remove_pod(pod.uid)
        self.bound[pod.uid] = pod
        self.neighbours.bound.add(pod)
        self.assumed[pod.uid] = waiter
        if membership:
            self.gangs[membership.gang].unconfirmed += 1
        waiter.choices, waiter.wait = choices, None
        self._signal(Happening.CLAIM_CHANGED, [choice.claim for choice in choices])
        return pod

    def refuse(self, uid: str, refusal: Wait | None, now: float) -> None:
        """An assumed pod will not be bound: free its room. With a reason, it backs off before its next try."""
        if waiter := self.assumed.get(uid):
            self.remove_pod(uid)
            waiter.refusal, waiter.wait = refusal, None
            if refusal:
                heapq.heappush(self.backoffs, (now + min(2.0 ** min(waiter.refusals, 16), LONGEST_BACKOFF), uid))
                waiter.refusals += 1
            self._add_waiter(waiter)

    def _add_waiter(self, waiter: Waiter) -> None:
        pod = waiter.pod
        self.waiting[pod.uid] = waiter
        self.neighbours.waiting.add(pod)
        self.neighbours.use(pod.pod_rules.queries, 1)
        self.changes.pods[pod.uid] = None
        if gang := self._count_member(pod, 1):
            gang.waiting[pod.uid] = waiter

    def _put_bound(self, pod: Pod) -> None:
        old = self.bound.get(pod.uid)
        if old and old.queue and old.node == pod.node:
            pod = replace(pod, queue=old.queue)
        if old and _footprint(old) == _footprint(pod):
            self._settle(pod.uid)
            return
        if pod.phase is Phase.FAILED:
            self.remove_pod(pod.uid)
        self._forget_pod(pod.uid)
        self.bound[pod.uid] = pod
        self._count_member(pod, 1)
        self._charge(pod, 1)
        if pod.profile and not pod.queue:  # bound by someone else: the next cycle finds its queue
            self.changes.pods[pod.uid] = None

    def _settle(self, uid: str) -> None:
        if (waiter := self.assumed.pop(uid, None)) is None:
            return
        if membership := self.bound[uid].membership:
            gang = self.gangs[membership.gang]
            gang.unconfirmed -= 1
            if waiter.choices or not gang.unconfirmed:
                self.changes.gangs[gang.key] = None
        for choice in waiter.choices:
            self.storage.choose(choice, -1)
            self._signal(Happening.CLAIM_CHANGED, [choice.claim])
            if (claim := self.storage.claims.get(choice.claim)) and not claim.volume:
                self._signal(Happening.SUPPLY_CHANGED, [claim.storage_class])
        waiter.choices = ()

    def _charge(self, pod: Pod, times: int) -> None:
        if not pod.takes_room:
            return
        matched_by = self.neighbours.matched_by(pod)
        self.occupy(pod, pod.node, matched_by, times)
        if pod.queue:
            self.queues.charge(account_of(pod.queue, pod.namespace), pod.requests, times)
        if times > 0:
            self.neighbours.bound.add(pod)
            self._signal(Happening.MATCH_CAME, matched_by)
            return
        self.neighbours.bound.remove(pod.uid)
        self._signal(Happening.MATCH_WENT, matched_by)
        self._signal(Happening.TERM_WENT, [each.query for each in pod.holdings if isinstance(each, Term)])
        self._signal(Happening.CLAIM_CHANGED, [each for each in pod.holdings if isinstance(each, ClaimKey)])
        self.changes.roomier_nodes.add(pod.node)
        self.changes.freed_quota |= bool(pod.queue)

    def _count_member(self, pod: Pod, times: int) -> Gang | None:
        if pod.membership is None or pod.phase is Phase.TERMINATING:
            return None
        key = pod.membership.gang
        gang = self.gangs.get(key) or self.gangs.setdefault(key, Gang(key))
        gang.count(pod.phase, pod.membership, times)
        if pod.phase is Phase.RUNNING:
            count(gang.running, pod.uid, times)
        if gang.census:
            self.changes.gangs[key] = None
        else:
            del self.gangs[key]
            self.changes.gangs.pop(key, None)
        return gang

    def _relabel_namespace(self, name: str, labels: dict[str, str] | None) -> None:
        if labels != self.neighbours.namespaces.get(name):
            changed = self.neighbours.relabel_namespace(name, labels)
            self.changes.pods.update(dict.fromkeys(sorted(self.neighbours.waiting.in_namespace(name))))
            self._signal(Happening.MATCH_CAME, changed)
            self._signal(Happening.MATCH_WENT, changed)

    def _note_storage(self, changed: StorageObject) -> None:
        match changed:
            case Claim(key=claim) | Volume(claim=ClaimKey() as claim):
                self._signal(Happening.CLAIM_CHANGED, [claim])
                self.changes.roomier_nodes.update(self.storage.nodes_using(claim))
            case Volume() | Capacity():
                self._signal(Happening.SUPPLY_CHANGED, [changed.storage_class])
            case AttachedVolume():
                self.changes.roomier_nodes.add(changed.node)
            case _:
                self._signal(Happening.SUPPLY_CHANGED, [None])
                if isinstance(changed, NodeDrivers):
                    self.nodes.forget_derived()

    def _signal(self, happening: Happening, subjects: Iterable[Hashable]) -> None:
        for subject in subjects:
            self.changes.signals.add((happening, subject))


def _footprint(pod: Pod) -> tuple[object, ...]:
    return (pod.node, pod.requests, pod.phase, pod.queue, pod.membership, pod.labels, pod.holdings)

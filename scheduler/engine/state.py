"""The cluster as the engine knows it, kept up to date one object at a time.

    put_pod          assume                     put_pod, bound
    -------> waiting ------> assumed (room held) --------------> bound ---> remove_pod
                ^               |
                `---- refuse ---'

No timer releases an assumed pod's room: only word that the pod is bound, refused or gone.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine.changes import Changes, Happening
from scheduler.engine.cluster.budgets import Budgets
from scheduler.engine.cluster.demand import Demand
from scheduler.engine.cluster.facts import Fact, Facts
from scheduler.engine.cluster.holds import Hold, Remainder
from scheduler.engine.cluster.neighbours import Neighbours
from scheduler.engine.cluster.nodes import NodeTable
from scheduler.engine.cluster.nominations import Nominations
from scheduler.engine.cluster.occupancy import Occupancy
from scheduler.engine.cluster.queues import QueueTree, queue_of
from scheduler.engine.cluster.storage import Storage
from scheduler.engine.cluster.tenants import Tenants
from scheduler.engine.counting import count, count_under
from scheduler.engine.work.applications import MOST_WASTED_ROUNDS, Promise, Waiter
from scheduler.engine.work.backlog import Backlog
from scheduler.engine.work.comebacks import Comebacks
from scheduler.engine.work.gangs import Gang
from scheduler.engine.work.jobs import Jobs
from scheduler.engine.work.labels import GangLabels
from scheduler.engine.work.order import Order
from scheduler.engine.work.pod_groups import PodGroups
from scheduler.engine.work.reservation import Reservations
from scheduler.model.config import Config
from scheduler.model.gangs import GangKey
from scheduler.model.memo import Memo
from scheduler.model.nodes import Node
from scheduler.model.pods import Phase, Pod
from scheduler.model.queues import QueueSpec
from scheduler.model.storage import Choice
from scheduler.model.waits import Wait

LONGEST_BACKOFF = 60.0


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
        self.changes = Changes()
        self.occupancy = Occupancy(self.nodes, self.queues, self.neighbours, self.storage, self.changes)
        self.nominations = Nominations(lambda pod, times: self.occupancy.occupy(pod, pod.node, (), times))
        self.gangs: dict[GangKey, Gang] = {}
        self.pod_groups = PodGroups()
        self.gang_labels = GangLabels()
        self.jobs = Jobs(self.gang_labels)
        self.waiting: dict[str, Waiter] = {}
        self.bound: dict[str, Pod] = {}  # assumed pods too
        self.assumed: dict[str, Waiter] = {}
        self.doubted: dict[str, str] = {}  # bound pods that are not charged to the queue they name, with that queue
        self.backlog = Backlog()
        self.order = Order(self.backlog, self.queues, self.nodes)
        self.demand = Demand()
        self.backoffs: list[tuple[float, str]] = []  # a heap of when each refused pod may try again
        self.deferred_gangs: dict[GangKey, float] = {}
        self.holds = self.occupancy.holds
        self.vacancies: dict[GangKey, dict[Hold, float]] = {}  # lost members' holds, with when each ends
        self.remainders: dict[GangKey, Remainder] = {}
        self.promises: dict[Promise, None] = {}
        self.reservations = Reservations()
        self.short_gangs: dict[GangKey, float] = {}  # with when each is next considered for release
        self.released: dict[GangKey, float] = {}  # gangs evicted whole, with when each one's back-off ends
        self.releases: dict[GangKey, Released] = {}  # recent ones, oldest first
        self.tenants = Tenants(self.nodes)
        self.budgets = Budgets()
        self.comebacks = Comebacks()
        self.terminating: set[str] = set()
        self.next_write_off = float("inf")  # by the API server's clock
        self.evicting: set[str] = set()  # until the pod has gone, or is spared
        self.shielded: dict[str, float] = {}  # pods whose eviction was refused, with when it may be tried again
        self.inherited: Memo | None = Memo()  # set when a term of leadership begins, for its first cycle
        self.clock_offset = 0.0  # from the caller's clock to the API server's
        self.next_forecast = self.next_refresh = float("-inf")
        self._facts = Facts(
            self.neighbours,
            self.budgets,
            self.pod_groups,
            self.jobs,
            self.storage,
            self.nodes,
            self.gangs,
            self.changes,
        )

    def put_node(self, node: Node) -> None:
        if self.nodes.get(node.name) != node:
            self.nodes.put(node)
            self.changes.roomier_nodes.add(node.name)
            self.changes.nodes = self.changes.stand_ins = True

    def remove_node(self, name: str) -> None:
        self.nodes.remove(name)
        self.changes.nodes = self.changes.stand_ins = True

    def put_queue(self, spec: QueueSpec) -> None:
        if self.queues.specs.get(spec.name) != spec:
            self.queues.specs[spec.name] = spec
            self.changes.queues = True

    def remove_queue(self, name: str) -> None:
        if self.queues.specs.pop(name, None):
            self.changes.queues = True

    def put_fact(self, fact: Fact) -> None:
        self._facts.update(fact, exists=True)

    def remove_fact(self, fact: Fact) -> None:
        self._facts.update(fact, exists=False)

    def put_pod(self, pod: Pod) -> None:
        if pod.phase is Phase.NOMINATED:
            if pod.uid not in self.bound and self.nominations.pods.get(pod.uid) != pod:
                self.remove_pod(pod.uid)
                self.nominations.add(pod)
        elif pod.node:
            self._put_bound(pod)
        elif pod.uid in self.assumed:
            self.assumed[pod.uid].pod = self.gang_labels.in_its_run(pod)
        elif pod.uid not in self.bound:  # a pod is never unbound, so that would be old news
            pod = self.gang_labels.in_its_run(pod) if pod.membership else pod
            waiter = self.waiting.get(pod.uid)
            if waiter and replace(waiter.pod, nominated=pod.nominated) == pod:  # only a new leader reads that
                waiter.pod = pod
            else:
                gang = self._replace_pod(pod)
                waiter = waiter or Waiter(pod)
                waiter.pod = pod
                self._add_waiter(waiter, gang)

    def remove_pod(self, uid: str) -> None:
        if (pod := self.bound.get(uid)) and pod.takes_room:
            self._note_loss(pod)
            if pod.membership and pod.queue and uid not in self.evicting and not self._is_unverified(uid):
                self.changes.lost_members.append(pod)
        self._forget_pod(uid)
        self.evicting.discard(uid)
        self.shielded.pop(uid, None)
        self.doubted.pop(uid, None)

    def amend(self, pod: Pod) -> None:
        """Count a bound pod anew, as this version has it."""
        is_unverified = self._is_unverified(pod.uid)
        self._replace_pod(pod)
        self.bound[pod.uid] = pod
        self._charge(pod)
        if is_unverified:
            self.changes.pods[pod.uid] = None

    def write_off(self, pod: Pod) -> None:
        """Leave a terminating pod nothing but its room, as if it were another scheduler's."""
        self._forget_pod(pod.uid)
        self._put_bound(replace(pod, profile="", queue="", membership=None))

    def begin_evicting(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self.evicting.add(pod.uid)
            self.tenants.discard(pod.uid)

    def spare(self, uid: str, shielded_until: float | None = None) -> None:
        """A pod that was to be evicted stays, so whatever counted on its room must think again."""
        if uid in self.evicting:
            self.evicting.remove(uid)
            self._add_tenant(pod := self.bound[uid])
            if pod.membership and pod.membership.gang in self.released:  # it goes on, perhaps as a short gang
                self.released[pod.membership.gang] = float("-inf")
            if shielded_until is not None:
                self.shielded[uid] = shielded_until
            for promise in self.promises:
                if uid in promise.awaited:
                    promise.next_check, promise.has_victims = float("-inf"), False

    def spent_budgets(self) -> Counter[str]:
        """By evictions that the budgets themselves may not show yet."""
        return self.budgets.price(self.bound[uid] for uid in self.evicting if uid not in self.terminating)

    def assume(
        self, alike: Sequence[Waiter], node: str, start: dict[str, object], choices: tuple[Choice, ...]
    ) -> list[Pod]:
        """Record placements whose room, volumes and quota a transaction has taken.

        The pods have one shape and one membership, which `start` amends.
        """
        first, pods = alike[0], []
        membership = first.pod.membership and replace(first.pod.membership, **start)
        queue, phase = queue_of(first.account), Phase.RUNNING
        for waiter in alike:
            pod = replace(
                waiter.pod, node=node, phase=phase, queue=queue, priority=waiter.priority, membership=membership
            )
            pods.append(pod)
            self.bound[pod.uid], self.assumed[pod.uid] = pod, waiter
            self.neighbours.bound.add(pod)
            waiter.choices, waiter.wait = choices, None
        if gang := self._count_pods(pods, 1):
            gang.unconfirmed += len(pods)
        self._remove_waiters(alike)
        self.changes.signal(Happening.CLAIM_CHANGED, [choice.claim for choice in choices])
        return pods

    def refuse(self, uid: str, refusal: Wait | None, now: float) -> None:
        """An assumed pod will not be bound: free its room. With a reason, it backs off before its next try."""
        if waiter := self.assumed.get(uid):
            self.remove_pod(uid)
            waiter.refusal = waiter.wait = None
            self._add_waiter(waiter, self._count_pods([waiter.pod], 1))
            if refusal:
                waiter.wasted_rounds += MOST_WASTED_ROUNDS * waiter.has_preempted
                self.back_off(waiter, refusal, now)

    def back_off(self, waiter: Waiter, refusal: Wait, now: float) -> None:
        uid = waiter.pod.uid
        heapq.heappush(self.backoffs, (now + min(2.0 ** min(waiter.refusals, 16), LONGEST_BACKOFF), uid))
        waiter.refusal, waiter.refusals = refusal, waiter.refusals + 1
        self.changes.pods[uid] = None

    def _replace_pod(self, pod: Pod) -> Gang | None:
        """The new version is counted first, or a gang would go with its only member, and its history with it."""
        gang = self._count_pods([pod], 1)
        self._forget_pod(pod.uid)
        return gang

    def _forget_pod(self, uid: str) -> None:
        if waiter := self.waiting.get(uid):
            self._remove_waiters([waiter])
        elif pod := self.bound.get(uid):
            self._settle(uid)
            del self.bound[uid]
            self.changes.pods.pop(uid, None)
            self._count_pods([pod], -1)
            self._discharge(pod)
        elif pod := self.nominations.remove(uid):
            self.changes.roomier_nodes.add(pod.node)

    def _add_waiter(self, waiter: Waiter, gang: Gang | None) -> None:
        pod = waiter.pod
        self.waiting[pod.uid] = waiter
        self.neighbours.waiting.add(pod)
        self.neighbours.use(pod.pod_rules.queries, 1)
        self.changes.pods[pod.uid] = None
        if gang:
            gang.waiting[pod.uid] = waiter

    def _remove_waiters(self, alike: Sequence[Waiter]) -> None:
        pods = [waiter.pod for waiter in alike]
        self.neighbours.use(pods[0].pod_rules.queries, -len(pods))
        gang = self._count_pods(pods, -1)
        for waiter in alike:
            uid = waiter.pod.uid
            del self.waiting[uid]
            self.changes.pods.pop(uid, None)
            self.neighbours.waiting.remove(uid)
            if waiter.application:
                self.backlog.withdraw(waiter.application)
            if gang:
                del gang.waiting[uid]
                gang.touched.pop(uid, None)

    def _put_bound(self, pod: Pod) -> None:
        old = self.bound.get(pod.uid)
        if old and old.queue and old.node == pod.node:  # it stays counted as it first was
            pod = replace(pod, queue=old.queue, priority=old.priority, node_rules=old.node_rules)
            if pod.membership and pod.membership is not old.membership and pod.uid not in self.assumed:
                pod = replace(pod, membership=pod.membership.with_run_of(old.membership))
        if old and (old.queue or not pod.profile) and _footprint(old) == _footprint(pod):
            if pod.uid in self.assumed:
                self._settle(pod.uid)
                self.bound[pod.uid] = pod
                self.neighbours.bound.add(pod)
                self._add_tenant(pod)
            return
        is_known = old and old.queue and old.node == pod.node and not self._is_unverified(pod.uid)
        if pod.phase is Phase.FAILED:
            self.remove_pod(pod.uid)
        elif old and pod.phase is Phase.TERMINATING:
            self._note_loss(old)
        self.amend(pod)
        if pod.profile and not is_known:  # this process did not bind it, so the next cycle verifies what it claims
            self.changes.pods[pod.uid] = None

    def _is_unverified(self, uid: str) -> bool:
        return uid in self.changes.pods and uid in self.bound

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
            self.changes.signal(Happening.CLAIM_CHANGED, [choice.claim])
            if (claim := self.storage.claims.get(choice.claim)) and not claim.volume:
                self.changes.signal(Happening.SUPPLY_CHANGED, [claim.storage_class])
        waiter.choices = ()

    def _charge(self, pod: Pod) -> None:
        if pod.takes_room:
            self.occupancy.arrive(pod)
            self._add_tenant(pod)
            if pod.phase is Phase.TERMINATING:
                self.terminating.add(pod.uid)
                self.next_write_off = min(self.next_write_off, pod.ends_by)

    def _discharge(self, pod: Pod) -> None:
        if pod.takes_room:
            self.occupancy.depart(pod)
            self.tenants.discard(pod.uid)
            self.terminating.discard(pod.uid)
            if self.promises:
                self.changes.departed.add(pod.uid)

    def _add_tenant(self, pod: Pod) -> None:
        if pod.queue and pod.phase is Phase.RUNNING and pod.uid not in self.evicting and pod.uid not in self.assumed:
            self.tenants.add(pod)
            self.changes.tenants |= bool(self.backlog.lines)

    def _note_loss(self, pod: Pod) -> None:
        if pod.phase is Phase.RUNNING and pod.membership:
            self.gangs[pod.membership.gang].has_lost_member = True

    def _count_pods(self, alike: Sequence[Pod], sign: int) -> Gang | None:
        pod, times = alike[0], sign * len(alike)
        self.demand.count(pod, times)
        if pod.membership is None or pod.phase is Phase.TERMINATING:
            return None
        key = pod.membership.gang
        gang = self.gangs.get(key) or self.gangs.setdefault(key, Gang(key))
        gang.count(pod.phase, pod.membership, times)
        self.gang_labels.count(pod.membership, times)
        if pod.job:
            count_under(self.jobs.gangs, pod.job, key, times)
        for each in alike if pod.phase is Phase.RUNNING else ():
            count(gang.running, each.uid, sign)
        if gang.census:
            self.changes.gangs[key] = None
        else:
            del self.gangs[key]
            self.short_gangs.pop(key, None)
            self.changes.gangs.pop(key, None)
        return gang


def _footprint(pod: Pod) -> tuple[object, ...]:
    return (pod.node, pod.requests, pod.phase, pod.queue, pod.membership, pod.labels, pod.holdings, pod.ends_by)

"""The cluster as the engine knows it, kept up to date one object at a time.

    put_pod          assume                     put_pod, bound
    -------> waiting ------> assumed (room held) --------------> bound ---> remove_pod
                ^               |
                `---- refuse ---'

No timer releases an assumed pod's room: only word that the pod is bound, refused or gone.
"""

import heapq
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.engine.backlog import Backlog, Waiter
from scheduler.engine.gangs import Gang
from scheduler.engine.nodes import NodeTable
from scheduler.engine.plugins.anti_affinity import AntiAffinities
from scheduler.engine.queues import QueueTree, account_of, queue_of
from scheduler.model.config import Config
from scheduler.model.gangs import GangKey
from scheduler.model.nodes import Node
from scheduler.model.pods import AntiAffinity, Phase, Pod
from scheduler.model.queues import QueueSpec
from scheduler.model.waits import Wait

LONGEST_BACKOFF = 60.0


@dataclass(slots=True)
class Changes:
    """What has happened since the last cycle that could help, or alter, waiting work."""

    pods: dict[str, None] = field(default_factory=dict)
    gangs: dict[GangKey, None] = field(default_factory=dict)
    roomier_nodes: set[str] = field(default_factory=set)
    new_terms: set[AntiAffinity] = field(default_factory=set)
    eased_terms: set[AntiAffinity] = field(default_factory=set)
    freed_quota: bool = False
    nodes: bool = False
    queues: bool = False

    def __bool__(self) -> bool:
        return bool(self.pods or self.gangs or self.roomier_nodes or self.new_terms or self.nodes or self.queues)


class State:
    def __init__(self, config: Config) -> None:
        self.profiles = {profile.scheduler_name: profile for profile in config.profiles}
        self.nodes = NodeTable()
        self.queues = QueueTree()
        self.anti_affinities = AntiAffinities()
        self.gangs: dict[GangKey, Gang] = {}
        self.waiting: dict[str, Waiter] = {}
        self.bound: dict[str, Pod] = {}  # assumed pods too
        self.assumed: dict[str, Waiter] = {}
        self.backlog = Backlog()
        self.changes = Changes()
        self.backoffs: list[tuple[float, str]] = []  # a heap of when each refused pod may try again
        self.deferred_gangs: dict[GangKey, float] = {}
        self.next_forecast = float("-inf")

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

    def put_pod(self, pod: Pod) -> None:
        if pod.node:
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
        self.changes.pods.pop(uid, None)
        self.assumed.pop(uid, None)
        if waiter := self.waiting.pop(uid, None):
            self.backlog.withdraw(waiter.application)
            if gang := self._count_member(waiter.pod, -1):
                del gang.waiting[uid]
                gang.touched.pop(uid, None)
        elif pod := self.bound.pop(uid, None):
            self._count_member(pod, -1)
            self._charge(pod, -1)

    def assume(self, waiter: Waiter, node: str, run: str) -> Pod:
        """Record a placement whose room and quota a transaction has already taken."""
        membership = waiter.pod.membership and replace(waiter.pod.membership, run=run)
        pod = replace(waiter.pod, node=node, phase=Phase.RUNNING, queue=queue_of(waiter.account), membership=membership)
        self._count_member(pod, 1)
        self.remove_pod(pod.uid)
        self.bound[pod.uid] = pod
        self.assumed[pod.uid] = waiter
        return pod

    def refuse(self, uid: str, refusal: Wait, now: float) -> None:
        """The API did not bind an assumed pod: free its room, and try it again later."""
        if waiter := self.assumed.get(uid):
            self.remove_pod(uid)
            waiter.refusal, waiter.wait = refusal, None
            heapq.heappush(self.backoffs, (now + min(2.0 ** min(waiter.refusals, 16), LONGEST_BACKOFF), uid))
            waiter.refusals += 1
            self._add_waiter(waiter)

    def _add_waiter(self, waiter: Waiter) -> None:
        uid = waiter.pod.uid
        self.waiting[uid] = waiter
        self.changes.pods[uid] = None
        if gang := self._count_member(waiter.pod, 1):
            gang.waiting[uid] = waiter

    def _put_bound(self, pod: Pod) -> None:
        old = self.bound.get(pod.uid)
        if old and old.queue and old.node == pod.node:
            pod = replace(pod, queue=old.queue)
        if old and _footprint(old) == _footprint(pod):
            self.assumed.pop(pod.uid, None)
        else:
            self.remove_pod(pod.uid)
            self._count_member(pod, 1)
            self._charge(pod, 1)
            if pod.profile and not pod.queue:  # bound by someone else: the next cycle finds its queue
                self.changes.pods[pod.uid] = None
        self.bound[pod.uid] = pod

    def _charge(self, pod: Pod, times: int) -> None:
        if not pod.takes_room:
            return
        self.nodes.charge(pod.node, pod.requests, times)
        if pod.queue:
            self.queues.charge(account_of(pod.queue, pod.namespace), pod.requests, times)
        for term in pod.anti_affinity:
            if term not in self.anti_affinities.holders:
                self.changes.new_terms.add(term)
            self.anti_affinities.count(term, pod.node, times)
        if times < 0:
            self.changes.roomier_nodes.add(pod.node)
            self.changes.eased_terms.update(pod.anti_affinity)
            self.changes.freed_quota |= bool(pod.queue)

    def _count_member(self, pod: Pod, times: int) -> Gang | None:
        if pod.membership is None or pod.phase is Phase.TERMINATING:
            return None
        key = pod.membership.gang
        gang = self.gangs.get(key) or self.gangs.setdefault(key, Gang(key))
        gang.count(pod.phase, pod.membership, times)
        if gang.census:
            self.changes.gangs[key] = None
        else:
            del self.gangs[key]
            self.changes.gangs.pop(key, None)
        return gang


def _footprint(pod: Pod) -> tuple[object, ...]:
    return (pod.node, pod.requests, pod.phase, pod.queue, pod.membership, pod.anti_affinity)

"""The queue tree: its shape, who may submit where, and what each queue holds.

Pods are charged to an *account*: the name of a leaf queue, or `default/<namespace>` for the leaves that the
built-in queue has for each namespace.
"""

from collections import Counter, defaultdict

from msgspec import Struct

from scheduler.model import names
from scheduler.model.names import DEFAULT_QUEUE
from scheduler.model.pods import Pod
from scheduler.model.queues import EVERYONE, QueueSpec
from scheduler.model.resources import Amounts, Totals, add, add_under
from scheduler.model.waits import Reason, Wait, listing

DEEPEST = 32


class Queue(Struct):
    """A queue with what it inherits from above and gathers from below."""

    name: str
    parent: str = ""  # the next in its path
    weight: float = 1
    guaranteed: Totals = {}
    limit: Totals = {}
    namespaces: tuple[str, ...] = ()
    min_runtime: float = 0
    is_leaf: bool = True
    fault: str = ""

    def lists(self, namespace: str) -> bool:
        return namespace in self.namespaces or EVERYONE in self.namespaces


Path = tuple[Queue, ...]  # from a queue up to its top-level ancestor


def account_of(queue: str, namespace: str) -> str:
    return f"{queue}/{namespace}" if queue == DEFAULT_QUEUE else queue


def account_of_bound(pod: Pod) -> str:
    return account_of(pod.queue, pod.namespace)


def queue_of(account: str) -> str:
    return account.partition("/")[0]


class QueueTree:
    def __init__(self) -> None:
        self.specs: dict[str, QueueSpec] = {}
        self.queues: dict[str, Queue] = {}
        self.allocated: dict[str, Totals] = {}  # by queue or account, with everything below it
        self._held: dict[str, Totals] = {}  # the part of that which is only held, for pods that have yet to start
        # The same two by account alone. They outlive a deleted queue, in case it returns.
        self._charges: dict[str, Totals] = {}
        self._holds: dict[str, Totals] = {}
        self.charged: set[str] = set()  # accounts whose allocation has moved, until the order has caught up
        self._relieved: set[str] = set()  # those whose allocation has fallen, until `count_reliefs`
        self.reliefs: Counter[str] = Counter()  # by queue, how often there has been new room in its guarantee
        self.has_limits = self.has_guarantees = False
        self._paths: dict[str, Path] = {}
        self._naming: dict[str, list[str]] = {}  # the leaves that name each namespace
        self._named_by_parent: dict[str, str] = {}
        self._children: dict[str, list[str]] = {}
        self.rebuild()

    def path(self, account: str) -> Path:
        if "/" in account:
            above = self._paths[DEFAULT_QUEUE]
            return (Queue(account, DEFAULT_QUEUE, min_runtime=above[0].min_runtime), *above)
        return self._paths.get(account, ())

    def charge(self, account: str, amounts: Amounts, times: int) -> None:
        self.charged.add(account)
        if times < 0:
            self._relieved.add(account)
        add_under(self._charges, account, amounts, times)
        self._roll_up(self.allocated, account, amounts, times)

    def count_reliefs(self) -> set[str]:
        """Returns the queues that may have new room in their guarantees."""
        relieved = {queue.name for account in self._relieved for queue in self.path(account) if queue.guaranteed}
        self._relieved.clear()
        self.reliefs.update(relieved)
        return relieved

    def hold(self, account: str, amounts: Amounts, times: int) -> None:
        self.charge(account, amounts, times)
        add_under(self._holds, account, amounts, times)
        self._roll_up(self._held, account, amounts, times)

    def running(self, name: str) -> Totals:
        """What a queue's pods take, without what is held."""
        totals = dict(self.allocated.get(name, {}))
        add(totals, self._held.get(name, {}).items(), -1)
        return totals

    def resolve(self, asked: str, namespace: str) -> str | Wait:
        """The name of the queue that takes a pod, or why none does."""
        naming = self._naming.get(namespace, [])
        if not asked and len(naming) > 1 and namespace not in naming:
            cause = f"Several queues serve namespace {namespace}: {listing(naming)}"
            return Wait(Reason.INVALID_SPEC, cause, f"choose one with the label {names.QUEUE}")
        name = asked or (namespace if namespace in naming else naming[0] if naming else DEFAULT_QUEUE)
        queue = self.queues.get(name)
        if queue is None:
            cause, remedy = "does not exist", f"create it, or correct the label {names.QUEUE}"
        elif queue.fault:
            cause, remedy = f"is broken: {queue.fault}", "ask its administrator to mend it"
        elif not queue.is_leaf:
            cause, remedy = (
                "has children, and pods run only in leaves",
                f"name a leaf in the label {names.QUEUE}",
            )
        elif queue.lists(namespace):
            return name
        elif name == DEFAULT_QUEUE and not naming:
            if namespace not in self._named_by_parent:
                return name
            name, cause = self._named_by_parent[namespace], f"names namespace {namespace}, but no leaf below it does"
            remedy = "have the namespace added to a leaf's spec.namespaces"
        else:
            cause = f"does not take pods from namespace {namespace}"
            instead = f"use {listing(naming)}" if naming else f"remove the label {names.QUEUE}"
            remedy = f"{instead}, or have the namespace added to the queue's spec.namespaces"
        return Wait(Reason.INVALID_SPEC, f"Queue {name} {cause}", remedy)

    def takes(self, name: str, namespace: str) -> bool:
        return self.resolve(name, namespace) == name

    def could_have_taken(self, name: str, namespace: str, started: float) -> bool:
        """Whether a queue takes a namespace's pods, or all that keeps it from that has changed since one started."""
        if self.takes(name, namespace):
            return True

        def has_changed(queue: str) -> bool:
            return any(self.specs[each.name].has_changed_since(started) for each in self.path(queue))

        if name == DEFAULT_QUEUE:
            return all(map(has_changed, self._queues_naming(namespace)))
        if not (spec := self.specs.get(name)):
            return False
        queue = self.queues[name]
        # A broken queue may have lost the parent whose list it used.
        may_have_listed = has_changed(name) or (bool(queue.fault) and spec.namespaces is None)
        was_leaf = all(self.specs[child].has_changed_since(started) for child in self._children.get(name, ()))
        return was_leaf and (queue.lists(namespace) or (spec.created < started and may_have_listed))

    def home_of(self, asked: str, namespace: str) -> str:
        """The queue to charge for a pod that runs although no queue is known to have admitted it."""
        for name in (asked, ""):
            if isinstance(found := self.resolve(name, namespace), str):
                return found
        return next(iter(self._queues_naming(namespace)), DEFAULT_QUEUE)

    def _queues_naming(self, namespace: str) -> list[str]:
        """Leaves first."""
        parent = self._named_by_parent.get(namespace)
        return [*self._naming.get(namespace, ()), *([parent] if parent else ())]

    def rebuild(self) -> None:
        """Derive the tree from `specs`, in time linear in their number."""
        self.reliefs.clear()
        specs = {DEFAULT_QUEUE: QueueSpec(DEFAULT_QUEUE)} | self.specs
        lineages = {name: _lineage(spec, specs) for name, spec in specs.items()}
        self.queues = {name: _inherit(*lineage) for name, lineage in lineages.items()}
        self._paths = {
            name: tuple(self.queues[spec.name] for spec in lineage) for name, (lineage, _) in lineages.items()
        }
        self._gather_from_children()
        self.has_limits = any(spec.limit for spec in specs.values())
        self.has_guarantees = any(spec.guaranteed for spec in specs.values())
        self._naming, self._named_by_parent = {}, {}
        for name, queue in sorted(self.queues.items()):
            for namespace in set(queue.namespaces) - {EVERYONE}:
                if queue.is_leaf:
                    self._naming.setdefault(namespace, []).append(name)
                else:
                    self._named_by_parent[namespace] = name
        self.allocated, self._held = {}, {}
        for ledger, by_account in ((self.allocated, self._charges), (self._held, self._holds)):
            for account, totals in by_account.items():
                self._roll_up(ledger, account, tuple(totals.items()), 1)

    def _roll_up(self, ledger: dict[str, Totals], account: str, amounts: Amounts, times: int) -> None:
        for queue in self.path(account):
            add_under(ledger, queue.name, amounts, times)

    def _gather_from_children(self) -> None:
        promised: defaultdict[str, Totals] = defaultdict(dict)
        self._children = {}
        for queue, *above in sorted(self._paths.values(), key=len, reverse=True):
            for resource, amount in promised[queue.name].items():
                queue.guaranteed[resource] = max(amount, queue.guaranteed.get(resource, 0))
            if above and above[0].name != DEFAULT_QUEUE:
                above[0].is_leaf = False
                self._children.setdefault(above[0].name, []).append(queue.name)
                add(promised[above[0].name], queue.guaranteed.items())


def _lineage(spec: QueueSpec, specs: dict[str, QueueSpec]) -> tuple[list[QueueSpec], str]:
    """A queue and its ancestors, and what is wrong with them, if anything."""
    lineage = [spec]
    while (top := lineage[-1]).parent:
        if top.parent not in specs:
            return lineage, f"{top.name} has the parent {top.parent}, which does not exist"
        if top.parent == DEFAULT_QUEUE:
            return lineage, f"{top.name} has the parent {DEFAULT_QUEUE}, which cannot have children"
        if top.parent in (chain := [each.name for each in lineage]):
            return [spec], f"its parents form a cycle, {' -> '.join([*chain, top.parent])}"
        if len(lineage) == DEEPEST:
            return [spec], f"it is more than {DEEPEST} levels deep"
        lineage.append(specs[top.parent])
    return lineage, next((f"{each.name} cannot be read, {each.fault}" for each in lineage if each.fault), "")


def _inherit(lineage: list[QueueSpec], fault: str) -> Queue:
    spec = lineage[0]
    lists = [each.namespaces for each in lineage if each.namespaces is not None]
    if spec.name == DEFAULT_QUEUE:
        namespaces = spec.namespaces or ()
    else:
        namespaces = lists[0] if lists else (spec.name,)
    min_runtime = next((each.min_runtime for each in lineage if each.min_runtime is not None), 0)
    parent = lineage[1].name if lineage[1:] else ""
    return Queue(
        spec.name, parent, spec.weight, dict(spec.guaranteed), spec.limit, namespaces, min_runtime, fault=fault
    )

"""Taking in what rules consult besides nodes and pods, and noting whom each change concerns."""

from dataclasses import dataclass

from scheduler.engine.changes import Changes, Happening
from scheduler.engine.cluster.budgets import Budgets
from scheduler.engine.cluster.neighbours import Neighbours
from scheduler.engine.cluster.nodes import NodeTable
from scheduler.engine.cluster.storage import Storage
from scheduler.engine.work.gangs import Gang
from scheduler.engine.work.jobs import Jobs
from scheduler.engine.work.pod_groups import PodGroups
from scheduler.model.budgets import Budget
from scheduler.model.gangs import GangKey
from scheduler.model.groups import PodGroup, PriorityClass
from scheduler.model.jobs import Job
from scheduler.model.pods import Namespace
from scheduler.model.storage import AttachedVolume, Capacity, Claim, ClaimKey, NodeDrivers, StorageObject, Volume

Fact = Namespace | Budget | PodGroup | PriorityClass | Job | StorageObject


@dataclass(slots=True)
class Facts:
    neighbours: Neighbours
    budgets: Budgets
    pod_groups: PodGroups
    jobs: Jobs
    storage: Storage
    nodes: NodeTable
    gangs: dict[GangKey, Gang]
    changes: Changes

    def update(self, fact: Fact, *, exists: bool) -> None:
        match fact:
            case Namespace():
                self._relabel_namespace(fact.key, fact.labels if exists else None)
            case Budget():
                (self.budgets.put if exists else self.budgets.remove)(fact)
                self.changes.tenants = True
            case PodGroup() | PriorityClass():
                for gang in filter(None, map(self.gangs.get, self.pod_groups.update(fact, exists=exists))):
                    self.changes.gangs[gang.key] = None
                    self.changes.pods.update(dict.fromkeys(gang.waiting))
            case Job():
                self.changes.gangs.update(dict.fromkeys(self.jobs.update(fact, exists=exists)))
            case _:
                (self.storage.put if exists else self.storage.remove)(fact)
                self._note_storage(fact)

    def _relabel_namespace(self, name: str, labels: dict[str, str] | None) -> None:
        if labels != self.neighbours.namespaces.get(name):
            changed = self.neighbours.relabel_namespace(name, labels)
            self.changes.pods.update(dict.fromkeys(sorted(self.neighbours.waiting.in_namespace(name))))
            self.changes.signal(Happening.MATCH_CAME, changed)
            self.changes.signal(Happening.MATCH_WENT, changed)

    def _note_storage(self, changed: StorageObject) -> None:
        match changed:
            case Claim(key=claim) | Volume(claim=ClaimKey() as claim):
                self.changes.signal(Happening.CLAIM_CHANGED, [claim])
                self.changes.roomier_nodes.update(self.storage.nodes_using(claim))
            case Volume() | Capacity():
                self.changes.signal(Happening.SUPPLY_CHANGED, [changed.storage_class])
            case AttachedVolume():
                self.changes.roomier_nodes.add(changed.node)
            case _:
                self.changes.signal(Happening.SUPPLY_CHANGED, [None])
                if isinstance(changed, NodeDrivers):
                    self.nodes.forget_derived()

"""Namespaces, disruption budgets and priority classes to the model, and the list of all such streams."""

from scheduler.engine.cluster.facts import Fact
from scheduler.kube.jobs import JOBS
from scheduler.kube.mirror import Stream
from scheduler.kube.objects import LabelSelector, Metadata, Object, Part
from scheduler.kube.pod_rules import decode_selector
from scheduler.kube.storage import STORAGE_STREAMS
from scheduler.model.budgets import Budget
from scheduler.model.groups import PriorityClass
from scheduler.model.pods import Namespace


class _BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None


class _BudgetStatus(Part, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0


class _Budget(Object, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


def _budget(source: _Budget) -> Budget:
    metadata, status = source.metadata, source.status
    allowed = status.disruptions_allowed if status.observed_generation >= metadata.generation else 0
    return Budget(metadata.namespace, metadata.name, decode_selector(source.spec.selector), allowed)


def _strictest_budget(metadata: Metadata) -> Budget:
    """Stands for a budget that cannot be read. It may cover any pod of its namespace."""
    return Budget(metadata.namespace, metadata.name, (), 0)


class _PriorityClass(Object, frozen=True):
    value: int = 0
    preemption_policy: str = ""


def _priority_class(source: _PriorityClass) -> PriorityClass:
    is_berths = source.metadata.labels.get("app.kubernetes.io/name") == "berth"
    return PriorityClass(source.metadata.name, source.value, source.preemption_policy != "Never", is_berths)


FACT_STREAMS: tuple[Stream[Fact], ...] = (
    Stream("namespaces", "", Object, lambda each: Namespace(each.metadata.name, each.metadata.labels)),
    Stream("poddisruptionbudgets", "policy", _Budget, _budget, _strictest_budget),
    Stream("priorityclasses", "scheduling.k8s.io", _PriorityClass, _priority_class),
    JOBS,
    *STORAGE_STREAMS,
)

"""Disruption budgets, counted for a whole set of pods. The Eviction API counts them one pod at a time."""

import msgspec

from scheduler.kube.api import Api, path_of
from scheduler.kube.objects import Identity, LabelSelector, Part
from scheduler.kube.pod_rules import decode_selector
from scheduler.model.pods import Pod
from scheduler.model.selectors import matches


class _Spec(Part, frozen=True):
    selector: LabelSelector | None = None


class _Status(Part, frozen=True):
    disruptions_allowed: int = 0


class _Budget(Part, frozen=True):
    metadata: Identity
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Budgets(Part, frozen=True):
    items: list[_Budget] | None = None


async def budget_against(api: Api, namespace: str, pods: list[Pod]) -> str | None:
    """The name of a budget that does not allow all these pods to go."""
    listed = await api.get(path_of("poddisruptionbudgets", namespace=namespace, api="policy/v1"))
    for budget in msgspec.json.decode(listed, type=_Budgets).items or ():
        selector = decode_selector(budget.spec.selector)
        if sum(matches(selector, pod.labels) for pod in pods) > budget.status.disruptions_allowed:
            return budget.metadata.name
    return None

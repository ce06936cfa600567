"""Pods to the model. Both pod streams come through here."""

from collections.abc import Container, Hashable
from functools import lru_cache
from sys import intern
from typing import TypeVar, cast

from scheduler.kube.membership import decode_membership
from scheduler.kube.objects import LabelSelector, PodObject, PodSpec
from scheduler.kube.requests import pod_requests
from scheduler.kube.unsupported import find_unsupported
from scheduler.model import names
from scheduler.model.pods import AntiAffinity, NodeRules, Phase, Pod
from scheduler.model.selectors import Selector, selector_of

T = TypeVar("T", bound=Hashable)


def decode_pod(source: PodObject, profiles: Container[str], arrived: float = 0) -> Pod | None:
    """None for a pod that makes no difference to scheduling."""
    metadata, spec = source.metadata, source.spec
    is_ours = spec.scheduler_name in profiles
    phase = phase_of(source)
    if phase is None or (not is_ours and phase not in (Phase.RUNNING, Phase.TERMINATING)):
        return None
    common = (
        metadata.uid,
        intern(metadata.namespace),
        metadata.name,
        pod_requests(source),
        phase,
        intern(spec.node_name),
        _anti_affinity(source),
    )
    if not is_ours:
        return Pod(*common)

    profile = intern(spec.scheduler_name)
    membership, fault = decode_membership(source)
    if spec.node_name:
        admitted = intern(metadata.annotations.get(names.ADMITTED_QUEUE, "").partition("/")[0])
        return Pod(*common, profile=profile, queue=admitted, membership=_shared(membership))
    return Pod(
        *common,
        profile=profile,
        queue=metadata.labels.get(names.QUEUE, ""),
        membership=_shared(membership),
        priority=spec.priority,
        created=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0,
        arrived=arrived,
        rules=_shared(_node_rules(spec)),
        labels=metadata.labels,
        fault=fault or find_unsupported(source),
    )


def phase_of(pod: PodObject) -> Phase | None:
    deleting = pod.metadata.deletion_timestamp is not None
    if pod.status.phase in ("Succeeded", "Failed"):
        if deleting or not pod.spec.node_name:  # one that exits cleanly on deletion did not finish its work
            return None
        return Phase.SUCCEEDED if pod.status.phase == "Succeeded" else Phase.FAILED
    if pod.spec.node_name:
        return Phase.TERMINATING if deleting else Phase.RUNNING
    if deleting:
        return None
    return Phase.GATED if pod.spec.scheduling_gates else Phase.PENDING


def _node_rules(spec: PodSpec) -> NodeRules:
    required = spec.affinity.node_affinity.required
    affinity = required.node_selector_terms if required else None
    return NodeRules(selector_of(spec.node_selector), affinity, spec.tolerations)


def _anti_affinity(pod: PodObject) -> tuple[AntiAffinity, ...]:
    terms = []
    for term in pod.spec.affinity.pod_anti_affinity.required:
        if term.label_selector is not None:
            # Namespaces' labels are not watched, so a namespaceSelector is taken to match them all.
            scope = None if term.namespace_selector else frozenset(term.namespaces or [pod.metadata.namespace])
            terms.append(_shared(AntiAffinity(term.topology_key, _selector(term.label_selector), scope)))
    return tuple(terms)


def _selector(selector: LabelSelector) -> Selector:
    return selector_of(selector.match_labels) + selector.match_expressions


def _shared(value: T) -> T:
    """One copy for all pods that say the same."""
    return cast(T, _recent(value))


@lru_cache(maxsize=4096, typed=True)
def _recent(value: Hashable) -> Hashable:
    return value

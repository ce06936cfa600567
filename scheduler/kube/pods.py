"""Pods to the model. Both pod streams come through here."""

import math
import re
from collections.abc import Container
from datetime import datetime
from sys import intern

from scheduler.kube.dialects.registry import decode_declaration
from scheduler.kube.objects import POD_SCHEDULED, Condition, PodObject, find_condition
from scheduler.kube.owners import job_of
from scheduler.kube.pod_rules import decode_exclusives, decode_holdings, decode_node_rules, decode_pod_rules
from scheduler.kube.requests import pod_requests
from scheduler.kube.sharing import shared_labels
from scheduler.kube.size_limits import find_full_annotations, find_oversize
from scheduler.kube.unsupported import find_unsupported
from scheduler.model import names
from scheduler.model.pods import Phase, Pod
from scheduler.model.rules import NO_POD_RULES, NodeRules


def decode_pod(source: PodObject, profiles: Container[str], arrived: float = 0) -> Pod | None:
    """None for a pod that makes no difference to scheduling."""
    metadata, spec, phase = source.metadata, source.spec, phase_of(source)
    if phase is None:
        return None
    identity = (metadata.uid, intern(metadata.namespace), metadata.name, pod_requests(source))
    common = (*identity, phase, intern(spec.node_name), shared_labels(metadata.labels))
    ends_by = metadata.deletion_timestamp.timestamp() if metadata.deletion_timestamp else math.inf
    if spec.scheduler_name not in profiles:
        if phase in (Phase.RUNNING, Phase.TERMINATING):
            return Pod(*common, decode_holdings(source), ends_by=ends_by)
        if (node := source.status.nominated_node_name) and not spec.node_name:
            return Pod(*identity, Phase.NOMINATED, node, holdings=decode_exclusives(spec), priority=spec.priority)
        return None

    profile = intern(spec.scheduler_name)
    membership, queue, fault = decode_declaration(source)
    created = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0
    job = job_of(metadata) if metadata.owner_references else ""
    deadline = spec.active_deadline_seconds or math.inf
    if spec.node_name:
        scheduled = find_condition(source.status.conditions, POD_SCHEDULED)
        started = _bound_at(scheduled, created)
        if spec.active_deadline_seconds and phase is Phase.RUNNING:
            ends_by = (source.status.start_time.timestamp() if source.status.start_time else started) + deadline
        node_rules = decode_node_rules(spec)  # packing expects more pods like the running ones
        return Pod(
            *common,
            decode_holdings(source),
            priority=_run_priority(source) if membership and membership.refers_to else spec.priority,
            ends_by=ends_by,
            profile=profile,
            queue=intern(metadata.annotations.get(names.ADMITTED_QUEUE, "").partition("/")[0]),
            membership=membership,
            job=job,
            created=created,
            started=started,
            is_accepted=scheduled is not None,
            own_priority=spec.priority,
            node_rules=NodeRules() if find_oversize((), node_rules, NO_POD_RULES) else node_rules,
        )
    node_rules, pod_rules = decode_node_rules(spec), decode_pod_rules(source)
    if oversize := find_oversize(identity[-1], node_rules, pod_rules):
        node_rules, pod_rules = NodeRules(), NO_POD_RULES
    return Pod(
        *common,
        pod_rules.holdings,
        priority=spec.priority,
        profile=profile,
        queue=queue,
        membership=membership,
        job=job,
        created=created,
        arrived=arrived,
        deadline=deadline,
        preempts=spec.preemption_policy != "Never",
        nominated=source.status.nominated_node_name,
        node_rules=node_rules,
        pod_rules=pod_rules,
        fault=fault or oversize or find_full_annotations(metadata.annotations) or find_unsupported(source),
    )


def _run_priority(pod: PodObject) -> int:
    text = pod.metadata.annotations.get(names.RUN_PRIORITY, "")
    return int(text) if re.fullmatch(r"-?[0-9]{1,10}", text) else pod.spec.priority


def _bound_at(condition: Condition | None, created: float) -> float:
    """Rounded up to the second, so that a minRuntime is never cut short."""
    when = condition and condition.last_transition_time
    return datetime.fromisoformat(when).timestamp() + 1 if when else created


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

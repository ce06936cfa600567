"""Limits on one pod, far above real use. Past them a single pod could slow every cycle."""

from scheduler.model.resources import Amounts
from scheduler.model.rules import NodeRules, PodRules
from scheduler.model.waits import Reason, Wait


def find_oversize(requests: Amounts, node_rules: NodeRules, pod_rules: PodRules) -> Wait | None:
    terms = [*(node_rules.affinity or ()), *(each.preference for each in node_rules.preferred)]
    for what, count, most in (
        ("distinct resources", len(requests) - 1, 64),
        ("node requirements", len(node_rules.selector) + sum(len(each.labels + each.fields) for each in terms), 10_000),
        ("tolerations", len(node_rules.tolerations), 256),
        ("pod affinity terms and spread constraints", sum(sign > 0 for _, sign in pod_rules.signed_queries), 64),
        ("claims", len(pod_rules.claims), 256),
    ):
        if count > most:
            return Wait(Reason.INVALID_SPEC, f"The pod has {count} {what}", f"keep to Berth's limit of {most}")
    return None


def find_full_annotations(annotations: dict[str, str]) -> Wait | None:
    """A Binding adds some. Past 256 KiB the API server takes it, but no later write to the pod, the kubelet's too."""
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > 255 * 1024:
        return Wait(Reason.INVALID_SPEC, "The pod's annotations leave no room for Berth's", "keep them to 255 KiB")
    return None

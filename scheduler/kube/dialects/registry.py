"""All the dialects, and the one reading of a pod that they and Berth's own labels add up to."""

from typing import NamedTuple

from msgspec.structs import replace

from scheduler.kube.dialects.base import Dialect, ObjectDialect, Says
from scheduler.kube.dialects.fields import LONGEST_NAME
from scheduler.kube.dialects.native import Native
from scheduler.kube.dialects.scheduler_plugins import SchedulerPlugins
from scheduler.kube.dialects.volcano import Volcano
from scheduler.kube.dialects.yunikorn import APP_ID, YuniKorn
from scheduler.kube.membership import decode_membership
from scheduler.kube.objects import PodObject
from scheduler.kube.sharing import shared
from scheduler.model import names
from scheduler.model.gangs import Membership
from scheduler.model.groups import disagreement
from scheduler.model.waits import Reason, Wait

DIALECTS: tuple[Dialect, ...] = (SchedulerPlugins(), Volcano(), Native(), YuniKorn())
BY_API = {dialect.api: dialect for dialect in DIALECTS if isinstance(dialect, ObjectDialect)}
_KEYS = frozenset(key for dialect in DIALECTS for key in dialect.keys)
_OWN_LABELS = {"gang": names.GANG, "role": names.ROLE, "queue": names.QUEUE}
_NAMELESS = Wait(Reason.INVALID_SPEC, "The pod has a task group, but no application", f"add the label {APP_ID}")


class Declaration(NamedTuple):
    """All that one pod says about its gang and queue."""

    membership: Membership | None
    queue: str
    fault: Wait | None


def decode_declaration(pod: PodObject) -> Declaration:
    metadata, spec = pod.metadata, pod.spec
    if (
        _KEYS.isdisjoint(metadata.labels)
        and _KEYS.isdisjoint(metadata.annotations)
        and spec.scheduling_group is None
        and spec.workload_ref is None
    ):
        membership, fault = decode_membership(pod)
        return Declaration(shared(membership), metadata.labels.get(names.QUEUE, ""), fault)
    return _translate(pod, [dialect.read_pod(pod) for dialect in DIALECTS])


def _translate(pod: PodObject, said: list[Says]) -> Declaration:
    """Give the pod the labels of Berth's own that would say the same, and read those."""
    labels = dict(pod.metadata.labels)
    faults = [each.fault for each in said]
    for field, label in _OWN_LABELS.items():
        values = [value for value in (labels.get(label), *(getattr(each, field) for each in said)) if value]
        if bad := next((each for each in values if len(each) > LONGEST_NAME or not each.isprintable()), None):
            remedy = f"use at most {LONGEST_NAME} printable characters"
            faults.append(Wait(Reason.INVALID_SPEC, f"The pod names its {field} {bad[:40]!r}", remedy))
        elif values:
            labels[label] = values[0]
            if len(set(values)) > 1:
                faults.append(disagreement("the pod", f"its {field}", set(values)))
    membership, fault = decode_membership(replace(pod, metadata=replace(pod.metadata, labels=labels)))
    inline = next((each.inline for each in said if each.inline), None)
    faults += [fault, _NAMELESS if inline and not membership else None]
    if membership:
        membership = replace(
            membership, refers_to=tuple(each.refers_to for each in said if each.refers_to), inline=inline
        )
    return Declaration(shared(membership), labels.get(names.QUEUE, ""), next(filter(None, faults), None))

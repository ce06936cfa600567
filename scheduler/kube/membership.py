"""Berth's own way of declaring a gang, in a pod's labels and annotations."""

import re

from scheduler.kube.objects import Metadata, Owner, PodObject
from scheduler.kube.owners import controller_of, outermost_workload_of, workload_of
from scheduler.model import names
from scheduler.model.gangs import DEPLOYMENT, GangKey, Membership, Topology
from scheduler.model.waits import Reason, Wait

LARGEST_MINIMUM = 100_000
MOST_LEVELS = 8
_LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


def decode_membership(pod: PodObject) -> tuple[Membership | None, Wait | None]:
    """A pod with a bad declaration stays in its gang, so that the others can be told whom they wait for."""
    metadata = pod.metadata
    minimum, fault = _count(metadata, names.MIN_MEMBERS)
    role_minimum, role_fault = _count(metadata, names.ROLE_MIN_MEMBERS)
    role = metadata.labels.get(names.ROLE, "")
    if role_minimum and not role:
        cause = f"The annotation {names.ROLE_MIN_MEMBERS} is set on a pod with no role"
        role_minimum, role_fault = 0, Wait(Reason.INVALID_SPEC, cause, f"add the label {names.ROLE}")
    topology, topology_fault = _topology(metadata)
    fault = fault or role_fault

    controller = controller_of(metadata)
    written = metadata.annotations if pod.spec.node_name else {}
    run, _, named_after = written.get(names.GANG_RUN, "").partition(" ")
    workload = ""
    if name := metadata.labels.get(names.GANG):
        key, workload = GangKey(metadata.namespace, name, named_after), outermost_workload_of(metadata)
    elif controller and (minimum or role_minimum or fault):
        key = _key_of_controller(metadata, controller)
    elif max(minimum, role_minimum) > 1:
        cause = "The pod declares a minimum of members, but has no gang label and no controller"
        return None, Wait(Reason.INVALID_SPEC, cause, f"add the label {names.GANG}")
    elif names.TOPOLOGY_REQUIRED in metadata.annotations:
        cause = f"The annotation {names.TOPOLOGY_REQUIRED} is set on a pod that is in no gang"
        return None, fault or Wait(Reason.INVALID_SPEC, cause, f"add the annotation {names.MIN_MEMBERS} and a gang")
    else:
        return None, fault
    owner = (controller.uid, f"{controller.kind}/{controller.name}") if controller else ("", "")
    is_elastic = written.get(names.ELASTIC) == "true"
    run_minimum = _count(metadata, names.RUN_MINIMUM)[0] if written else 0
    return Membership(
        key, minimum, role, role_minimum, *owner, run, is_elastic, run_minimum, topology, workload=workload
    ), fault or topology_fault


def _key_of_controller(metadata: Metadata, controller: Owner) -> GangKey:
    """A Deployment is one gang across its ReplicaSets, or a rolling update could never bring the new one's minimum."""
    if (workload := workload_of(metadata)) and workload[0] != controller.kind:
        return GangKey(metadata.namespace, workload[1], DEPLOYMENT)
    return GangKey(metadata.namespace, controller.name, controller.uid)


def _topology(metadata: Metadata) -> tuple[Topology | None, Wait | None]:
    keys: list[tuple[str, ...]] = []
    for annotation, most in ((names.TOPOLOGY_REQUIRED, 1), (names.TOPOLOGY_PREFERRED, MOST_LEVELS)):
        text = metadata.annotations.get(annotation, "")
        keys.append(tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",", most + 1))))) if text else ())
        if len(keys[-1]) > most or not all(map(_LABEL_KEY.fullmatch, keys[-1])):
            wanted = "one node label key" if most == 1 else f"up to {most} node label keys, separated by commas"
            return None, Wait(
                Reason.INVALID_SPEC, f"The annotation {annotation} is {text[:40]!r}", f"set it to {wanted}"
            )
    required, preferred = keys
    return Topology("".join(required), preferred) if required or preferred else None, None


def _count(metadata: Metadata, annotation: str) -> tuple[int, Wait | None]:
    text = metadata.annotations.get(annotation)
    if text is None:
        return 0, None
    digits = text.strip()
    if digits.isascii() and digits.isdigit() and len(digits) < 10 and 1 <= int(digits) <= LARGEST_MINIMUM:
        return int(digits), None
    cause = f"The annotation {annotation} is {text[:40]!r}"
    return 0, Wait(Reason.INVALID_SPEC, cause, f"set it to a whole number from 1 to {LARGEST_MINIMUM}")

"""Manifests in a few words. Both the engine's tests and the live ones are written in these."""

from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.kubelet import RUN_SECONDS, STOP_SECONDS
from scheduler.sandbox.manifests import GPU

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

queue = manifests.queue


def node(name, gpus=0, *, cpu=64, memory="256Gi", offers=None, labels=None, **spec):
    return manifests.node(name, {"cpu": cpu, "memory": memory, GPU: gpus, **(offers or {})}, labels, **spec)


def pod(name, gpus=0, *, cpu=0, asks=None, namespace="default", labels=None, annotations=None, **options):
    """Options other than those named here go into the spec."""
    label_keys = {"queue": names.QUEUE, "gang": names.GANG, "role": names.ROLE}
    annotation_keys = {"minimum": names.MIN_MEMBERS, "role_minimum": names.ROLE_MIN_MEMBERS}
    annotation_keys |= {"runs": RUN_SECONDS, "stops": STOP_SECONDS}
    annotation_keys |= {"required": names.TOPOLOGY_REQUIRED, "preferred": names.TOPOLOGY_PREFERRED}

    def take(keys):
        return {key: str(options.pop(option)) for option, key in keys.items() if option in options}

    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": take(label_keys) | (labels or {}),
        "annotations": take(annotation_keys) | (annotations or {}),
    }
    if priority := options.pop("priority", 0):
        options |= {"priority": priority, "priorityClassName": f"priority-{priority}"}
        options["priorityClassName"] += "-never" * ("preemptionPolicy" in options)
    requests = {resource: amount for resource, amount in {"cpu": cpu, GPU: gpus, **(asks or {})}.items() if amount}
    return manifests.pod(metadata, manifests.pod_spec(requests, **options))


def pods(prefix, count, gpus=0, **options):
    return [pod(f"{prefix}-{index}", gpus, **options) for index in range(count)]


def gang(name, size, gpus=0, **options):
    return pods(name, size, gpus, **{"gang": name, "minimum": size} | options)


def foreign(name, node_name, gpus=0, **options):
    """A pod that another scheduler has bound."""
    return pod(name, gpus, schedulerName="default-scheduler", nodeName=node_name, **options)


def replicated(kind, name, replicas, requests, annotations=None, namespace="default", **spec):
    """A Deployment or a StatefulSet."""
    template = {
        "metadata": {"labels": {"app": name}, "annotations": annotations or {}},
        "spec": manifests.pod_spec(requests, restartPolicy="Always"),
    }
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def budget(name, labels, *, keeps, of, namespace="default"):
    """Its status is for the bare engine. On a live cluster the disruption controller writes the same."""
    spec = {"selector": {"matchLabels": labels}, "minAvailable": keeps}
    metadata = {"name": name, "namespace": namespace}
    kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return kind | {"metadata": metadata, "spec": spec, "status": {"disruptionsAllowed": of - keeps}}


def container(name, cpu, **fields):
    return {"name": name, "image": "busybox", "resources": {"requests": {"cpu": str(cpu)}}, **fields}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def term(labels, key=HOST, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def affinity(*arguments, **fields):
    return {"podAffinity": {REQUIRED: [term(*arguments, **fields)]}}


def anti_affinity(*arguments, **fields):
    return {"podAntiAffinity": {REQUIRED: [term(*arguments, **fields)]}}


def spread(*arguments, **fields):
    return [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | term(*arguments, **fields)]


def with_port(port, **fields):
    return [container("main", 0, ports=[{"containerPort": 80, "hostPort": port, **fields}])]


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def flatten(items):
    return [each for item in items for each in (flatten(item) if isinstance(item, list | tuple) else [item])]

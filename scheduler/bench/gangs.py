"""One gang, as each dialect's operators write it."""

import json
from collections.abc import Iterator
from enum import StrEnum

from scheduler.kube.dialects import scheduler_plugins, volcano, yunikorn
from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object
from scheduler.sandbox.manifests import NAMESPACE, requests_of


class Dialect(StrEnum):
    BERTH = "berth"
    SCHEDULER_PLUGINS = "scheduler-plugins"
    VOLCANO = "volcano"
    YUNIKORN = "yunikorn"


GROUP_APIS = {
    Dialect.SCHEDULER_PLUGINS: "scheduling.x-k8s.io/v1alpha1",
    Dialect.VOLCANO: "scheduling.volcano.sh/v1beta1",
}


def gang(name: str, size: int, cpu: int, memory: int, dialect: Dialect, **spec: object) -> Iterator[Object]:
    """Its PodGroup, if it has one, and its members. Each asks for `cpu` millicores and `memory` MiB."""
    requests = requests_of(cpu, memory)
    if api := GROUP_APIS.get(dialect):
        group = {"minMember": size, "minResources": requests_of(size * cpu, size * memory)}
        yield {"apiVersion": api, "kind": "PodGroup", "metadata": {"name": name, "namespace": NAMESPACE}, "spec": group}
    marks = {"namespace": NAMESPACE, **_marks(name, size, requests, dialect)}
    for index in range(size):
        yield manifests.pod({"name": f"{name}-{index}", **marks}, manifests.pod_spec(requests, **spec))


def _marks(name: str, size: int, requests: dict[str, str], dialect: Dialect) -> Object:
    match dialect:
        case Dialect.BERTH:
            return {"labels": {names.GANG: name}, "annotations": {names.MIN_MEMBERS: str(size)}}
        case Dialect.SCHEDULER_PLUGINS:
            return {"labels": {scheduler_plugins.POD_GROUP: name}}
        case Dialect.VOLCANO:
            return {"annotations": {volcano.GROUP_NAME: name}}
        case Dialect.YUNIKORN:
            groups = json.dumps([{"name": "worker", "minMember": size, "minResource": requests}])
            annotations = {yunikorn.TASK_GROUP_NAME: "worker", yunikorn.TASK_GROUPS: groups}
            return {"labels": {yunikorn.APP_ID: name}, "annotations": annotations}

"""Checks at start-up, so that a wrong installation fails at once and says what is wrong."""

import asyncio
from typing import NamedTuple

import msgspec

from scheduler.kube import lease, queues, releases
from scheduler.kube.api import CONNECT_SECONDS, Api, path_of
from scheduler.kube.facts import FACT_STREAMS
from scheduler.model.errors import BerthError


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        group = f".{self.group}" if self.group else ""
        return f"{self.verb} {self.resource}{group}" + (f" in {self.namespace}" if self.namespace else "")


def needed_permissions(namespace: str, *, leader_elect: bool) -> list[Permission]:
    watched = [("pods", ""), ("nodes", ""), (queues.PLURAL, queues.GROUP)]
    watched += [(stream.plural, stream.group) for stream in FACT_STREAMS]
    needed = [Permission(verb, *resource) for resource in watched for verb in ("list", "watch")]
    needed += [
        Permission("get", "pods"),
        Permission("patch", "pods"),
        Permission("create", "pods/binding"),
        Permission("create", "pods/eviction"),
        Permission("patch", "pods/status"),
        Permission("create", "events"),
        Permission("patch", "persistentvolumeclaims"),
        Permission("patch", "persistentvolumes"),
        Permission("patch", f"{queues.PLURAL}/status", queues.GROUP),
    ]
    if leader_elect:
        needed.append(Permission("create", "leases", lease.GROUP, namespace))
        needed.append(Permission("update", "leases", lease.GROUP, namespace, lease.NAME))
        needed.append(Permission("get", "leases", lease.GROUP, name=lease.NAME))
        needed.append(Permission("list", releases.PLURAL, releases.GROUP))
    return needed


async def check_cluster(api: Api, *, leader_elect: bool) -> None:
    namespace = api.credentials.namespace
    needed = needed_permissions(namespace, leader_elect=leader_elect)
    try:
        async with asyncio.timeout(CONNECT_SECONDS + 5):
            await api.get("/apis")
    except TimeoutError:
        raise BerthError(f"no answer from the API server at {api.credentials.server}: timed out") from None
    allowed = await asyncio.gather(*(_is_allowed(api, permission) for permission in needed))
    if missing := [str(permission) for permission, ok in zip(needed, allowed, strict=True) if not ok]:
        raise BerthError(f"these credentials may not {', '.join(missing)}; the chart's roles grant what is needed")
    await queues.list_queues(api, {"limit": "1"})


async def _is_allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
    reviews = path_of("selfsubjectaccessreviews", api="authorization.k8s.io/v1")
    answer = await api.send("POST", reviews, {"spec": {"resourceAttributes": attributes}})
    return bool(msgspec.json.decode(answer)["status"]["allowed"])

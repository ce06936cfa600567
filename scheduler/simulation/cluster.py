"""A running cluster to manifests. It only reads."""

import asyncio

from scheduler.kube.api import Api, ApiError, path_of, plural_of
from scheduler.kube.decoding import decoder
from scheduler.kube.discovery import find_served
from scheduler.kube.listing import list_all, list_readable
from scheduler.kube.mirror import identify
from scheduler.model.errors import BerthError
from scheduler.simulation.kinds import KINDS, STREAMS, WORKLOADS
from scheduler.simulation.manifest import CLUSTER, Head, Manifest

_read_head = decoder(Head)


async def read_cluster(api: Api) -> list[Manifest]:
    """Read what the scheduler watches. Of the workloads, that is only Jobs."""
    kinds = [(group, kind) for group, kind in KINDS if kind in STREAMS or kind not in WORKLOADS]
    answers = await asyncio.gather(*(_list(api, *each) for each in kinds), return_exceptions=True)
    manifests, forbidden = [], []
    for (group, kind), answer in zip(kinds, answers, strict=True):
        if isinstance(answer, ApiError) and answer.status == 403:
            forbidden.append(f"{plural_of(kind)}.{group}".rstrip("."))
        elif isinstance(answer, BaseException):
            raise answer
        else:
            manifests += answer
    if forbidden:
        raise BerthError(
            f"--live needs the permission to list these across the cluster, and you lack it: {', '.join(forbidden)}. "
            "Ask for it, or for a dump to give to -f"
        )
    return manifests


async def _list(api: Api, group: str, kind: str) -> list[Manifest]:
    plural, versions = plural_of(kind), KINDS[group, kind].versions
    api_version = f"{group}/v1".lstrip("/") if versions == ("v1",) else await find_served(api, plural, group, versions)
    if not api_version:
        return []
    if kind == "PodGroup":
        namespaces = [identify(each).name for each in await list_all(api, path_of("namespaces"))]
        items = (await list_readable(api, plural, api_version, "", namespaces)).items
    else:
        items = await list_all(api, path_of(plural, api=api_version))
    return [Manifest.of(CLUSTER, api_version, kind, _read_head(raw).metadata, raw) for raw in items]

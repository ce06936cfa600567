"""A running cluster to manifests. It only reads."""

import asyncio

from scheduler.kube.api import Api, ApiError, path_of, plural_of
from scheduler.model.errors import BerthError
from scheduler.simulation.kinds import KINDS, WORKLOADS
from scheduler.simulation.manifest import CLUSTER, Head, Manifest, read


async def read_cluster(api: Api) -> list[Manifest]:
    """Workloads are left out: their controllers have made their pods, and those name their owners."""
    kinds = [(group, kind) for group, kind in KINDS if kind not in WORKLOADS]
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
    for version in KINDS[group, kind].versions:
        api_version = f"{group}/{version}".lstrip("/")
        if version == "v1" or await _is_served(api, api_version, plural_of(kind)):
            return [
                Manifest.of(CLUSTER, api_version, kind, read(raw, Head).metadata, raw)
                async for page in api.pages(path_of(plural_of(kind), api=api_version), {})
                for raw in page.items or ()
            ]
    return []


async def _is_served(api: Api, api_version: str, plural: str) -> bool:
    """Asked first, since a list of what is not installed is forbidden before it is not found."""
    try:
        return f'"{plural}"'.encode() in await api.get(f"/apis/{api_version}")
    except ApiError as error:
        if error.status != 404:
            raise
        return False

"""Queue objects: where they are, which of them this release serves, and their decoding."""

from datetime import datetime
from typing import Annotated

import msgspec

from scheduler.kube.api import Api, ApiError, Params, path_of
from scheduler.kube.decoding import decode_plain
from scheduler.kube.objects import Json, Part, Quantities
from scheduler.model.config import Config, parse_duration
from scheduler.model.errors import BerthError
from scheduler.model.queues import QueueSpec
from scheduler.model.resources import parse_totals

GROUP, VERSION, PLURAL = "berth.dev", "v1alpha1", "queues"


class _Spec(Part, frozen=True):
    parent: str = ""
    weight: Annotated[float, msgspec.Meta(gt=0)] = 1
    guaranteed: Quantities = {}
    limit: Quantities = {}
    namespaces: tuple[str, ...] | None = None
    min_runtime: str | None = None


class _Write(Part, frozen=True):
    """An entry of managedFields: the fields that one client has set, and when it last did."""

    time: datetime | None = None
    subresource: str = ""
    fields_v1: dict[str, dict[str, object]] = {}


class _History(Part, frozen=True):
    generation: int = 0
    creation_timestamp: datetime | None = None
    managed_fields: tuple[_Write, ...] = ()


def queue_path(name: str = "") -> str:
    return path_of(PLURAL, name, api=f"{GROUP}/{VERSION}")


async def list_queues(api: Api, params: Params | None = None) -> list[Json]:
    try:
        return list(decode_plain(await api.get(queue_path(), params))["items"])
    except ApiError as error:
        if error.status != 404:
            raise
        raise BerthError(
            f"the CRD {PLURAL}.{GROUP} is not installed; install the chart, or apply its crds directory"
        ) from None


def is_served(body: Json, config: Config) -> bool:
    """Two releases would each write their own usage into the status of a Queue that both serve."""
    return config.queue_selector.items() <= (body["metadata"].get("labels") or {}).items()


def decode_queue(body: Json) -> QueueSpec:
    """A queue that cannot be read keeps its place in the tree, so that its pods do not fall to another."""
    name, spec = body["metadata"]["name"], _Spec()
    created, edited = _times_of(body)
    try:
        spec = msgspec.convert(body.get("spec") or {}, _Spec)
        guaranteed, limit = parse_totals(spec.guaranteed), parse_totals(spec.limit)
        min_runtime = None if spec.min_runtime is None else parse_duration(spec.min_runtime)
    except ValueError as error:
        return QueueSpec(
            name, spec.parent, namespaces=spec.namespaces, fault=str(error), created=created, edited=edited
        )
    guaranteed = {resource: amount for resource, amount in guaranteed.items() if amount}
    return QueueSpec(
        name, spec.parent, spec.weight, guaranteed, limit, spec.namespaces, min_runtime, "", created, edited
    )


def _times_of(body: Json) -> tuple[float, float]:
    """When a Queue was created, and when its namespaces or its parent may last have been edited."""
    try:
        metadata = msgspec.convert(body["metadata"], _History)
    except ValueError:
        return 0, 0
    writes = [each for each in metadata.managed_fields if not each.subresource and metadata.generation > 1]
    if "namespaces" in (body.get("spec") or {}):  # otherwise any write may be the one that removed them
        writes = [each for each in writes if {"f:namespaces", "f:parent"} & each.fields_v1.get("f:spec", {}).keys()]
    created = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0
    return created, max((each.time.timestamp() for each in writes if each.time), default=0)

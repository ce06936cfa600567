"""The queue tree with its usage."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec

from scheduler.engine.cluster.queues import QueueTree
from scheduler.kube import lease
from scheduler.kube.api import Api, ApiError, decode_page, path_of
from scheduler.kube.decoding import UNREADABLE, decoder
from scheduler.kube.objects import Condition, Json, Object, Part, find_condition
from scheduler.kube.queues import decode_queue, list_queues
from scheduler.model.names import DEFAULT_QUEUE, DEFAULT_USAGE
from scheduler.model.resources import parse_totals, to_quantities
from scheduler.views.base import View

_LEASE_SLACK = timedelta(minutes=1)  # room for the caller's clock to be wrong


class QueueView(View):
    name: str
    parent: str | None
    depth: int
    weight: float
    guaranteed: dict[str, str]
    limit: dict[str, str]
    # None until the scheduler has published them.
    allocated: dict[str, str] | None
    pending: dict[str, str] | None
    share: float | None
    ready: bool | None
    message: str
    stale: bool  # no replica leads, so the figures are the last that one published


class _Status(Part, frozen=True):
    allocated: dict[str, str] = {}
    pending: dict[str, str] = {}
    share: float = 0
    conditions: tuple[Condition, ...] = ()

    def __post_init__(self) -> None:
        parse_totals(self.allocated), parse_totals(self.pending)
        if not math.isfinite(self.share):
            raise ValueError("the share is not a number")


class _LeaseSpec(Part, frozen=True):
    renew_time: datetime | None = None


class _Lease(Object, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()


_decode_lease = decoder(_Lease)


async def read_queues(api: Api) -> list[QueueView]:
    """Depth first, so that each queue follows its parent."""
    bodies, (default_usage, is_down) = await asyncio.gather(list_queues(api), _read_lease(api))
    tree = QueueTree()
    tree.specs = {spec.name: spec for spec in map(decode_queue, bodies)}
    tree.rebuild()
    statuses = {DEFAULT_QUEUE: default_usage} | {body["metadata"]["name"]: _status_of(body) for body in bodies}
    children: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(tree.queues):
        _, *above = tree.path(name)
        children[above[0].name if above else ""].append(name)

    def below(parent: str) -> Iterator[QueueView]:
        for name in children[parent]:
            yield _view(tree, name, statuses.get(name), is_down)
            yield from below(name)

    return list(below(""))


def _status_of(body: Json) -> _Status | None:
    """None if there is none that can be read. The scheduler soon writes one."""
    with suppress(KeyError, *UNREADABLE):
        return msgspec.convert(body["status"], _Status, strict=False)
    return None


def _view(tree: QueueTree, name: str, status: _Status | None, is_down: bool) -> QueueView:
    queue, spec = tree.queues[name], tree.specs.get(name)
    ready = find_condition(status.conditions, "Ready") if status else None
    return QueueView(
        name=name,
        parent=spec.parent or None if spec else None,
        depth=len(tree.path(name)) - 1,
        weight=queue.weight,
        guaranteed=to_quantities(queue.guaranteed),
        limit=to_quantities(queue.limit),
        allocated=status.allocated if status else None,
        pending=status.pending if status else None,
        share=status.share if status else None,
        ready=(ready is None or ready.status == "True") if status else None,
        message=ready.message if ready else "",
        stale=is_down,
    )


async def _read_lease(api: Api) -> tuple[_Status | None, bool]:
    """The default queue's usage, and whether Berth is known to be down. Unknown unless the caller may list Leases."""
    with suppress(ApiError, KeyError, *UNREADABLE):
        path, named = path_of("leases", api=f"{lease.GROUP}/v1"), {"fieldSelector": f"metadata.name={lease.NAME}"}
        items = decode_page(await api.get(path, named)).items or []
        # Anyone can make a Lease of that name. The admission policy keeps usage off it, and Berth's is the oldest.
        leases = [each for each in map(_if_it_has_usage, items) if each]
        live = [each.metadata for each in leases if _is_live(each)]
        if not live:
            return None, bool(leases)
        metadata = min(live, key=lambda each: each.creation_timestamp or datetime.now(UTC))
        return msgspec.json.decode(metadata.annotations[DEFAULT_USAGE], type=_Status, strict=False), False
    return None, False


def _if_it_has_usage(raw: msgspec.Raw) -> _Lease | None:
    with suppress(*UNREADABLE):
        if DEFAULT_USAGE in (found := _decode_lease(raw)).metadata.annotations:
            return found
    return None


def _is_live(found: _Lease) -> bool:
    return found.spec.renew_time is not None and abs(datetime.now(UTC) - found.spec.renew_time) < _LEASE_SLACK

"""kopf's part: watching pending pods and queues, tuned to do nothing else."""

import asyncio
import os
from collections.abc import Callable, Iterator
from typing import Any, cast

import kopf

from scheduler.kube import queues
from scheduler.kube.api import CONNECT_SECONDS, PAGE_SIZE, WATCH_SECONDS, Api
from scheduler.kube.decoding import decode_plain
from scheduler.kube.mirror import Mirror
from scheduler.kube.objects import Json
from scheduler.kube.pod_json import trim_pod
from scheduler.kube.retry import growing_pauses
from scheduler.operator.cache import Cache
from scheduler.operator.deferred_deletions import NO_NEWS, DeferredDeletions
from scheduler.operator.kopf_requests import KopfStream, kopf_middleware, retry_rejected

_MOST_SECONDS_TO_END = 15


class _NoDiffBase(kopf.DiffBaseStorage):
    """Berth has no change handlers, and kopf would copy each object three times to feed them."""

    def build(self, **_: Any) -> Any:
        return None

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class _EndlessBackoff:
    """kopf ends the operator when its delays run out. An outage should be sat out instead."""

    def __iter__(self) -> Iterator[float]:
        return growing_pauses()


async def run_watches(
    api: Api, cache: Cache, binds_idle: asyncio.Event, stop: asyncio.Event, started: asyncio.Event
) -> None:
    """Run until `stop`. On its way out kopf cancels every task that began after it."""
    registry = kopf.OperatorRegistry()
    watched = (
        (("", "v1", "pods"), cache.pending, trim_pod, cache.on_pending_pod),
        ((queues.GROUP, queues.VERSION, queues.PLURAL), cache.queues, decode_plain, cache.on_queue),
    )
    streams = {}
    for (group, version, plural), mirror, trim, handle in watched:
        register = kopf.on.event(group, version, plural, id=plural, labels={NO_NEWS: kopf.ABSENT}, registry=registry)
        register(_handler(mirror, handle))
        streams[plural] = KopfStream(mirror, DeferredDeletions(cache.was_bound, binds_idle, trim))

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        session = api.new_session(kopf_middleware(streams), retry_rejected)
        return kopf.AiohttpSession(server=api.credentials.server, aiohttp_session=session)

    @kopf.on.cleanup(registry=registry)
    async def cleanup(**_: Any) -> None:
        # Should one watcher fail, kopf can wait for the others for ever, and so would the process.
        asyncio.get_running_loop().call_later(_MOST_SECONDS_TO_END, os._exit, 0 if stop.is_set() else 1)

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        # Stopped in the middle of an event, kopf's watch generator fails to close. Nothing is lost by it.
        if not (stop.is_set() and "after athrow()" in str(context.get("exception"))):
            loop.default_exception_handler(context)

    asyncio.get_running_loop().set_exception_handler(report)
    await kopf.operator(
        identity=cast(Any, "berth"),  # or kopf looks up the user's name, and the image's user has none
        registry=registry,
        settings=_settings(),
        clusterwide=True,
        standalone=True,
        stop_flag=stop,
        ready_flag=started,
    )


def _handler(mirror: Mirror, handle: Callable[[Json, str | None], None]) -> Callable[..., Any]:
    async def on_event(event: Json, **_: Any) -> None:  # any other return value would be patched into the object
        try:
            handle(event["object"], event["type"])
        finally:
            mirror.handled(event["object"]["metadata"]["uid"])

    return on_event


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.watching.field_selectors["", "v1", "pods"] = "spec.nodeName="
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_SECONDS + 10
    settings.networking.connect_timeout = CONNECT_SECONDS
    settings.networking.error_backoffs = _EndlessBackoff()
    settings.queueing.idle_timeout = 0.05  # a worker per object lingers this long; with 0 nothing is delivered
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.finalizer = "berth.dev/unused"  # kopf strips its default one from others' objects
    settings.posting.enabled = False
    settings.scanning.disabled = True
    return settings

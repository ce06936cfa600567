"""kopf's part: watching pending pods, nodes and queues, tuned to do nothing else."""

import asyncio
import itertools
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, cast

import aiohttp
import kopf
import msgspec
import structlog

from scheduler.kube import queues
from scheduler.kube.api import CONNECT_SECONDS, NO_ANSWER, PAGE_SIZE, WATCH_SECONDS, Api, ApiError, Page, event_lines
from scheduler.kube.mirror import Mirror, identify
from scheduler.kube.queues import Json
from scheduler.kube.retry import Retries
from scheduler.operator.cache import Cache

log = structlog.get_logger()
_EXPIRED = b'{"type": "ERROR", "object": {"code": 410}}\n'
_KOPF_HANDLES = {401, 403, 410, 429, *range(500, 600)}
_MOST_SECONDS_TO_END = 15
_STEADY_SECONDS = 2  # a watch that lasted this long ends a run of failures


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
        return itertools.chain((0.2, 0.5, 1, 2, 4), itertools.repeat(8))


class _WatchBody:
    """What kopf reads of a watch. Any error in it but expiry would end the operator, so each is told as expiry,
    which makes kopf list again. It also gets the pause that kopf does not make between failed watches."""

    def __init__(self, body: aiohttp.StreamReader, mirror: Mirror, retries: dict[str, Retries]) -> None:
        self._body, self._mirror, self._retries = body, mirror, retries

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:
        began, name, failure = time.monotonic(), self._mirror.name, None
        try:
            async for lines in event_lines(self._body):
                yield lines + b"\n"
        except ApiError as error:
            failure = error
            if error.status != 410:
                log.warning("watch interrupted", stream=name, error=str(error))
        except aiohttp.ClientError:
            pass  # kopf resumes a cut watch just as one that ended
        self._mirror.set_watching(False)
        if time.monotonic() - began > _STEADY_SECONDS:
            self._retries.pop(name, None)
        else:
            await self._retries.setdefault(name, Retries()).pause(failure or ApiError(NO_ANSWER, "the watch ended"))
        if failure:
            yield _EXPIRED


async def run_watches(api: Api, cache: Cache, stop: asyncio.Event, started: asyncio.Event) -> None:
    """Run until `stop`. On its way out kopf cancels every task that began after it."""
    registry = kopf.OperatorRegistry()
    watched = {
        ("", "v1", "pods"): (cache.pending, cache.on_pending_pod),
        ("", "v1", "nodes"): (cache.nodes, cache.on_node),
        (queues.GROUP, queues.VERSION, queues.PLURAL): (cache.queues, cache.on_queue),
    }
    for (group, version, plural), (mirror, handle) in watched.items():
        when = _is_news(cache) if plural == "pods" else None
        kopf.on.event(group, version, plural, id=plural, when=when, registry=registry)(_handler(mirror, handle))
    progress = _report_progress({plural: mirror for (_, _, plural), (mirror, _) in watched.items()})
    logins = itertools.count()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        if next(logins):  # after a 401, which would otherwise be retried at once, for ever
            await asyncio.sleep(1)
        return kopf.AiohttpSession(server=api.credentials.server, aiohttp_session=api.new_session(progress))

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


def _is_news(cache: Cache) -> Callable[..., bool]:
    """Every bind ends with a DELETED here, mostly after the bound stream has told all. A handler call is dear."""

    def is_news(event: Json, **_: Any) -> bool:
        return event["type"] != "DELETED" or cache.is_following(event["object"]["metadata"]["uid"])

    return is_news


def _handler(mirror: Mirror, handle: Callable[[Json, str | None], None]) -> Callable[..., Any]:
    async def on_event(event: Json, **_: Any) -> None:  # any other return value would be patched into the object
        try:
            handle(event["object"], event["type"])
        finally:
            mirror.handled(event["object"]["metadata"]["uid"])

    return on_event


def _report_progress(mirrors: dict[str, Mirror]) -> aiohttp.ClientMiddlewareType:
    """kopf says neither when a list is complete nor what a relist lacks, but its requests show both."""
    retries: dict[str, Retries] = {}

    async def middleware(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        mirror, query = mirrors.get(request.url.name), request.url.query
        if mirror is None:
            return await send(request)
        mirror.set_watching(False)
        if "watch" not in query and "continue" not in query:
            mirror.begin_list()
        response = await send(request)
        if response.status == 410 and "continue" in query:
            # An expired page would end kopf; this error makes it list again.
            response.release()
            raise aiohttp.ClientPayloadError("the list expired")
        if response.status >= 400 and response.status not in _KOPF_HANDLES:
            # It would end kopf too. This error makes it try again: until a deleted CRD is back, say.
            response.release()
            raise aiohttp.ClientConnectionError(f"the API server answers {response.status} for {request.url.name}")
        if response.ok and "watch" in query:
            mirror.set_watching(True)
            response.content = cast(aiohttp.StreamReader, _WatchBody(response.content, mirror, retries))
        elif response.ok:
            page = msgspec.json.decode(await response.read(), type=Page)
            mirror.expect([identify(item).uid for item in page.items or ()])
            if not page.metadata.token:
                mirror.end_list()
        return response

    return middleware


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

"""What Berth does to kopf's lists and watches, as a middleware of the HTTP client that it gives kopf."""

import time
from collections.abc import AsyncIterator
from typing import Any, cast

import aiohttp
import msgspec
import structlog

from scheduler.kube.api import NO_ANSWER, ApiError, Page, event_lines
from scheduler.kube.mirror import Mirror, identify
from scheduler.kube.retry import Retries
from scheduler.operator.arrears import Arrears

log = structlog.get_logger()
_EXPIRED = b'{"type": "ERROR", "object": {"code": 410}}\n'
_KOPF_HANDLES = {401, 403, 410, 429, *range(500, 600)}
_STEADY_SECONDS = 2  # a watch that lasted this long ends a run of failures


class WatchBody:
    """What kopf reads of a watch. Any error in it but expiry would end the operator, so each is told as expiry,
    which makes kopf list again. It also gets the pause that kopf does not make between failed watches."""

    def __init__(
        self, body: aiohttp.StreamReader, mirror: Mirror, retries: dict[str, Retries], arrears: Arrears | None
    ) -> None:
        self._body, self._mirror, self._retries, self._arrears = body, mirror, retries, arrears

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:
        began, name, failure, has_advanced = time.monotonic(), self._mirror.name, None, False
        try:
            async for lines in (
                self._arrears.lines_of(self._body) if self._arrears else event_lines(self._body.iter_any())
            ):
                has_advanced |= b'"resourceVersion"' in lines
                yield lines + b"\n"
        except ApiError as error:
            failure = error
            if error.status != 410:
                log.warning("watch interrupted", stream=name, error=str(error))
        except aiohttp.ClientError:
            pass  # kopf resumes a cut watch just as one that ended
        self._mirror.set_watching(False)
        # The server buffers only ten events for a watch by spec.nodeName, and so closes it again and again in a burst.
        if time.monotonic() - began > _STEADY_SECONDS or (has_advanced and not failure):
            self._retries.pop(name, None)
        else:
            await self._retries.setdefault(name, Retries()).pause(failure or ApiError(NO_ANSWER, "the watch ended"))
        if failure:
            yield _EXPIRED


def tend_requests(mirrors: dict[str, Mirror], arrears: Arrears) -> aiohttp.ClientMiddlewareType:
    """kopf says neither when a list is complete nor what a relist lacks, but its requests show both."""
    retries: dict[str, Retries] = {}

    async def middleware(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        mirror, query = mirrors.get(request.url.name), request.url.query
        if mirror is None:
            return await send(request)
        own_arrears = arrears if request.url.name == "pods" else None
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
            body = WatchBody(response.content, mirror, retries, own_arrears)
            response.content = cast(aiohttp.StreamReader, body)
        elif response.ok:
            page = msgspec.json.decode(await response.read(), type=Page)
            mirror.expect(uids := [identify(item).uid for item in page.items or ()])
            if own_arrears:
                own_arrears.note_page(uids, is_first="continue" not in query, is_last=not page.metadata.token)
            if not page.metadata.token:
                mirror.end_list()
        return response

    return middleware

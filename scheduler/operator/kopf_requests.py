"""What Berth does to kopf's lists and watches, as a middleware of the HTTP client that it gives kopf."""

from collections.abc import AsyncIterator
from typing import Any, NamedTuple, cast

import aiohttp
import msgspec

from scheduler.kube.api import ApiError, decode_page, without_frames
from scheduler.kube.mirror import Mirror
from scheduler.kube.objects import Json
from scheduler.operator.deferred_deletions import DeferredDeletions

_EXPIRED = b'{"type": "ERROR", "object": {"code": 410}}\n'
_KOPF_HANDLES = {403, 429, *range(500, 600)}


class KopfStream(NamedTuple):
    mirror: Mirror
    deletions: DeferredDeletions


class WatchBody:
    """What kopf reads of a watch. Any error in it but expiry would end the operator, so each is told as expiry,
    which makes kopf list again. It also gets the pause that kopf does not make between failed watches."""

    def __init__(
        self, body: aiohttp.StreamReader, mirror: Mirror, deletions: DeferredDeletions, *, is_expired: bool = False
    ) -> None:
        self._body, self._mirror, self._deletions, self._is_expired = body, mirror, deletions, is_expired

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:
        failure, has_advanced = None, False
        try:
            if self._is_expired:
                raise ApiError(410, "the watch expired")
            async for lines in self._deletions.lines_of(self._body):
                has_advanced |= b'"resourceVersion"' in lines
                yield lines + b"\n"
        except ApiError as error:
            failure = without_frames(error)
        except aiohttp.ClientError as error:
            without_frames(error)  # kopf resumes a cut watch just as one that ended
        await self._mirror.end_watch(failure, has_advanced=has_advanced)
        if failure:
            yield _EXPIRED


async def retry_rejected(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """After a 401 kopf would close its session to log in again, and a watch that opens just then would end kopf.
    The next try is signed afresh anyway."""
    response = await send(request)
    if response.status == 401:
        response.release()
        raise aiohttp.ClientConnectionError("the API server does not accept these credentials")
    return response


def kopf_middleware(streams: dict[str, KopfStream]) -> aiohttp.ClientMiddlewareType:
    """kopf says neither when a list is complete nor what a relist lacks, but its requests show both."""

    async def middleware(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        plural, query = request.url.name, request.url.query
        if plural not in streams:
            return await send(request)
        mirror, deletions = stream = streams[plural]
        mirror.set_watching(False)
        if "watch" not in query and "continue" not in query:
            mirror.begin_list()
        response = await send(request)
        if "watch" in query and (response.ok or response.status == 410):
            # kopf knows expiry only as an event. As a status, it would end kopf.
            mirror.set_watching(response.ok)
            body = WatchBody(response.content, mirror, deletions, is_expired=not response.ok)
            response.status, response.content = 200, cast(aiohttp.StreamReader, body)
            return response
        if response.status == 410:
            # An expired page would end kopf; this error makes it list again.
            response.release()
            raise aiohttp.ClientPayloadError("the list expired")
        if response.status >= 400 and response.status not in _KOPF_HANDLES:
            # It would end kopf too. This error makes it try again: until a deleted CRD is back, say.
            response.release()
            raise aiohttp.ClientConnectionError(f"the API server answers {response.status} for {plural}")
        if response.ok:
            await _take_page(response, stream, is_first="continue" not in query)
        return response

    return middleware


async def _take_page(response: aiohttp.ClientResponse, stream: KopfStream, *, is_first: bool) -> None:
    """kopf gets the page as it is decoded here, in place of decoding it all again."""
    page = decode_page(await response.read())
    items, is_last = [stream.deletions.trim(item) for item in page.items or ()], not page.metadata.token
    stream.mirror.expect(uids := [item["metadata"]["uid"] for item in items])
    stream.deletions.note_page(uids, is_first=is_first, is_last=is_last)
    if is_last:
        stream.mirror.end_list()

    async def decoded() -> Json:
        return {"metadata": msgspec.to_builtins(page.metadata), "items": items}

    response.json = decoded  # type: ignore[assignment, method-assign]

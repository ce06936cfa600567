"""A thin client for the API server. It deals in bytes, so that each caller decodes only what it needs."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from scheduler.kube.credentials import Credentials
from scheduler.kube.decoding import decode_plain, decoder, tolerant
from scheduler.kube.session import signed_session
from scheduler.model.errors import BerthError

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = METADATA_ONLY.replace("Metadata", "MetadataList")
PAGE_SIZE = 1000
_LARGEST_PAGE = 5000  # pages of a long list grow, since etcd counts all the rest of it for each
# The server ends a watch after this long, so a longer silence means a dead connection.
WATCH_SECONDS = 60
CONNECT_SECONDS = 10
NO_ANSWER = 0
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)

Params = Mapping[str, str]
E = TypeVar("E", bound=Exception)


class ApiError(BerthError):
    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class _Status(msgspec.Struct):
    message: str
    code: int = 0


class _ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "token": "continue"}):
    version: str = ""
    token: str = ""


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


decode_page = decoder(Page)
decode_events = tolerant(msgspec.json.Decoder(WatchEvent).decode_lines)
_decode_status = decoder(_Status)


def plural_of(kind: str) -> str:
    kind = kind.lower()
    return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}es" if kind.endswith("s") else f"{kind}s"


def path_of(resource: str, name: str = "", *, namespace: str = "", api: str = "v1") -> str:
    """The URL path of a collection or an object. `api` is an apiVersion."""
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    tail = f"/{quote(name, safe='')}" if name else ""
    return f"/{'apis' if '/' in api else 'api'}/{api}{scope}/{resource}{tail}"


class Api:
    def __init__(
        self,
        credentials: Credentials,
        observe: Callable[[str, int], None] | None = None,
        patience: float = WATCH_SECONDS + 10,
    ) -> None:
        """`observe` is told each request's verb and status."""
        self.credentials = credentials
        self._observe = observe
        self._timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=patience)
        self._server = credentials.server
        self._session = self.new_session()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return signed_session(self.credentials, self._timeout, (*middlewares, self._count))

    async def get(self, path: str, params: Params | None = None, accept: str = JSON) -> bytes:
        return await self._exchange("GET", path, params, {"Accept": accept}, None)

    async def send(self, method: str, path: str, body: object, content_type: str = JSON) -> bytes:
        return await self._exchange(method, path, None, {"Content-Type": content_type}, msgspec.json.encode(body))

    async def pages(self, path: str, params: Params, accept: str = JSON) -> AsyncIterator[Page]:
        """Each is asked for before the last is yielded, so that the server and the caller work side by side."""

        async def fetch(size: int, place: Params) -> Page:
            return decode_page(await self.get(path, {**params, "limit": str(size), **place}, accept))

        page = await fetch(size := PAGE_SIZE, {})
        while page.metadata.token:
            size = min(size + size // 8, _LARGEST_PAGE)
            following = asyncio.create_task(fetch(size, {"continue": page.metadata.token}))
            try:
                await asyncio.sleep(0.001)  # for the request to go out
                yield page
                page = await following
            finally:
                following.cancel()
        yield page

    async def watch(self, path: str, params: Params, since: str, accept: str = JSON) -> AsyncIterator[list[WatchEvent]]:
        """Batches of events until the server ends the watch. The first is empty, and says that it is open."""
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        params = {**params, **options, "resourceVersion": since}
        try:
            async with await self._open("GET", path, params, {"Accept": accept}, None) as response:
                yield []
                async for lines in event_lines(response.content.iter_any()):
                    yield decode_events(lines)
        except _NETWORK_ERRORS as error:
            raise self._no_answer(without_frames(error)) from error

    async def _exchange(
        self, method: str, path: str, params: Params | None, headers: Params, data: bytes | None
    ) -> bytes:
        try:
            return await (await self._open(method, path, params, headers, data)).read()  # which also releases it
        except _NETWORK_ERRORS as error:
            raise self._no_answer(error) from error

    async def _open(
        self, method: str, path: str, params: Params | None, headers: Params, data: bytes | None
    ) -> aiohttp.ClientResponse:
        url = URL(self._server + path, encoded=True)
        response = await self._session.request(method, url, params=params, headers=headers, data=data)
        if response.status >= 400:
            raise await _refusal(response)
        return response

    def _no_answer(self, error: Exception) -> ApiError:
        return ApiError(NO_ANSWER, f"no answer from the API server at {self._server}: {str(error) or 'timed out'}")

    async def _count(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        status = NO_ANSWER
        try:
            response = await send(request)
            status = response.status
            return response
        finally:
            if self._observe:
                self._observe("WATCH" if "watch=true" in request.url.raw_query_string else request.method, status)


async def read_if_exists(api: Api, path: str) -> dict[str, Any] | None:
    try:
        return msgspec.convert(decode_plain(await api.get(path)), dict[str, Any])
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def without_frames(error: E) -> E:
    """For a watch's error, which its reader keeps. That would be a cycle with the frames and their last chunks, and the
    collector, which counts objects and not bytes, may not come to it for hours."""
    return error.with_traceback(None)


async def event_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """A watch's body in whole lines. An ERROR event is raised."""
    rest = b""
    async for chunk in chunks:
        lines, _, rest = (rest + chunk).rpartition(b"\n")
        earlier, _, last = lines.rpartition(b"\n")
        if last and (event := decode_events(last)[0]).type == "ERROR":  # the server sends nothing after one
            status = _decode_status(event.object)
            yield earlier
            raise ApiError(status.code, status.message)
        yield lines


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    message = f"{response.status} {response.reason}"
    with suppress(msgspec.DecodeError):  # a proxy's error page, say
        message = _decode_status(await response.read()).message
    if response.status == 401:
        message = f"the API server does not accept these credentials: {message}"
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, int(retry_after) if retry_after.isdecimal() else 0)

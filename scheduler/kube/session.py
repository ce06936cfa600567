"""An HTTP session that reaches the API server and signs each request, as the credentials say."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import aiohttp

from scheduler.kube.credentials import Credentials


def signed_session(
    credentials: Credentials, timeout: aiohttp.ClientTimeout, middlewares: Sequence[aiohttp.ClientMiddlewareType]
) -> aiohttp.ClientSession:
    class Request(aiohttp.ClientRequest):
        """Connections are pooled by TLS context, so none that was made with an old certificate is used again."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options["ssl"] = credentials.tls
            super().__init__(*arguments, **options)

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if authorization := credentials.proof.token():
            request.headers["Authorization"] = authorization
        request.server_hostname = credentials.tls_server_name
        response = await send(request)
        if response.status == 401:
            credentials.proof.note_rejection()
        return response

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        request_class=Request,
        headers={"User-Agent": f"berth/{version('berth-scheduler')}"},
        skip_auto_headers=["Accept-Encoding"],
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=credentials.proxy,
        timeout=timeout,
        read_bufsize=2**20,
        middlewares=(*middlewares, sign),
    )

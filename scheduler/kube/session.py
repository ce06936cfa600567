"""An HTTP session that reaches the API server and signs each request, as the credentials say."""

from collections.abc import Sequence
from importlib.metadata import version

import aiohttp
from yarl import URL

from scheduler.kube.credentials import Credentials
from scheduler.kube.credentials.routes import SOCKS_ERRORS


def signed_session(
    credentials: Credentials, timeout: aiohttp.ClientTimeout, middlewares: Sequence[aiohttp.ClientMiddlewareType]
) -> aiohttp.ClientSession:
    proof = credentials.proof

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if authorization := proof.authorization():
            request.headers["Authorization"] = authorization
        try:
            response = await send(request)
        except SOCKS_ERRORS as error:
            raise aiohttp.ClientConnectionError(f"SOCKS proxy: {error}") from None
        except aiohttp.ClientResponseError as error:  # as when a proxy refuses. kopf would end, and not try again
            raise aiohttp.ClientConnectionError(str(error)) from None
        if response.status == 401:
            proof.note_rejection()
        return response

    return credentials.route.session(
        URL(credentials.server).scheme,
        lambda: proof.tls,
        headers=[("User-Agent", f"berth/{version('berth-scheduler')}"), *credentials.impersonation],
        skip_auto_headers=["Accept-Encoding"],
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=timeout,
        read_bufsize=2**20,
        middlewares=(*middlewares, sign),
    )

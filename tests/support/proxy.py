"""A loopback proxy in front of the real API server, to hold back, cut or spoil chosen requests."""

import asyncio
import socket
from contextlib import suppress

import aiohttp
from aiohttp import web


def is_pending_pods(request):
    return request.query.get("fieldSelector") == "spec.nodeName="


def is_bound_pods(request):
    return request.query.get("fieldSelector") == "spec.nodeName!="


def is_nodes(request):
    return request.path.endswith("/nodes")


def is_queues(request):
    return request.path.endswith("/queues") and request.query.get("limit") != "1"


def is_watch(request):
    return "watch" in request.query


def is_binding(request):
    return request.path.endswith("/binding")


def never(request):
    return False


class Proxy:
    """Tests set the three predicates while it runs."""

    def __init__(self, sandbox):
        self.hold = never  # answers and watch events wait while this is true
        self.lose_reply = never  # the server acts, but the connection drops
        self.expire = never  # a watch resumes from a version that the server no longer has
        self._sandbox = sandbox
        self._watches = set()
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._serving = sandbox.client.spawn(self._serve())

    def close(self):
        self._serving.cancel()

    def cut_watches(self):
        async def cut():
            for task in self._watches:
                task.cancel()

        self._sandbox.client.spawn(cut()).result()

    async def _serve(self):
        connector = aiohttp.TCPConnector(limit=0, ssl=self._sandbox.client.api.credentials.tls)
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as self._session:
            runner = web.ServerRunner(web.Server(self._forward, handler_cancellation=True), shutdown_timeout=0.1)
            await runner.setup()
            await web.SockSite(runner, self._socket).start()
            try:
                await asyncio.Future()
            finally:
                await runner.cleanup()

    async def _forward(self, request):
        url = request.rel_url.update_query(resourceVersion="1") if self.expire(request) else request.rel_url
        headers = {key: request.headers[key] for key in ("Authorization", "Content-Type") if key in request.headers}
        if is_watch(request):
            self._watches.add(asyncio.current_task())
        target, body = f"{self._sandbox.server}{url}", await request.read()
        try:
            async with self._session.request(request.method, target, headers=headers, data=body) as upstream:
                if self.lose_reply(request):
                    request.transport.abort()
                response = web.StreamResponse(status=upstream.status, headers={"Content-Type": upstream.content_type})
                with suppress(ConnectionError):
                    await response.prepare(request)
                    async for chunk in upstream.content.iter_any():
                        while self.hold(request):
                            await asyncio.sleep(0.02)
                        await response.write(chunk)
                return response
        finally:
            self._watches.discard(asyncio.current_task())

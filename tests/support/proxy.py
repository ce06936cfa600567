"""A loopback proxy in front of the real API server, to hold back, cut or spoil chosen requests."""

import asyncio
import socket
from contextlib import suppress

import aiohttp
from aiohttp import web

_ERROR_EVENT = b'{"type":"ERROR","object":{"kind":"Status","status":"Failure","message":"injected","code":500}}\n'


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
    """Tests set its faults while it runs."""

    def __init__(self, sandbox):
        self.hold = never  # answers and watch events wait while this is true
        self.lose_reply = never  # the server acts, but the connection drops
        self.spoil = never  # a watch opens, and then ends with an ERROR event of status 500
        self.spoiled = 0
        self.refuse = never  # a 403, without reaching the server
        self.fail_once = {}  # by the end of a path: the status that its next request gets, without reaching the server
        self.revoked = None  # a token that is swapped for one that the server does not know
        self.writes = 0
        self._sandbox = sandbox
        self._watches = {}
        self._expired = set()
        self._stalled = set()
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._serving = sandbox.client.spawn(self._serve())

    def close(self):
        self._serving.cancel()

    def watches(self, plural=""):
        return {task for task, (path, _) in list(self._watches.items()) if path.endswith(plural)}

    def cut_watches(self, plural=""):
        for task in self.watches(plural):
            task.get_loop().call_soon_threadsafe(task.cancel)

    def stall_watches(self):
        """The watches that are open now stay open, and never say another word."""
        self._stalled.update(list(self._watches))

    def expire_watches(self):
        """Cut every watch, dropping what was held back. Each resumes with a 410, and so has to list again."""

        async def cut():
            self._expired.update(self._watches.values())
            for task in self._watches:
                task.cancel()
            self.hold = never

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
        self.writes += request.method != "GET"
        if self.refuse(request):
            return web.json_response({"message": "injected"}, status=403)
        for tail in [tail for tail in self.fail_once if request.path.endswith(tail)]:
            return web.json_response(
                {"message": "injected"}, status=self.fail_once.pop(tail), headers={"Retry-After": "1"}
            )
        url, stream = request.rel_url, (request.path, request.query.get("fieldSelector"))
        headers = {
            key: request.headers[key] for key in ("Accept", "Authorization", "Content-Type") if key in request.headers
        }
        if self.revoked and headers["Authorization"].endswith(self.revoked):
            headers["Authorization"] = "Bearer revoked"
        if is_watch(request):
            self._watches[asyncio.current_task()] = stream
            if stream in self._expired:
                self._expired.remove(stream)
                url = url.update_query(resourceVersion="1")  # older than anything that the server still has
        target, body = f"{self._sandbox.server}{url}", await request.read() or None
        try:
            async with self._session.request(request.method, target, headers=headers, data=body) as upstream:
                if self.lose_reply(request):
                    request.transport.abort()
                response = web.StreamResponse(status=upstream.status, headers={"Content-Type": upstream.content_type})
                with suppress(ConnectionError):
                    await response.prepare(request)
                    if is_watch(request) and self.spoil(request):
                        self.spoiled += 1
                        await response.write(_ERROR_EVENT)
                        return response
                    async for chunk in upstream.content.iter_any():
                        while self.hold(request) or asyncio.current_task() in self._stalled:
                            await asyncio.sleep(0.02)
                        await response.write(chunk)
                    if asyncio.current_task() in self._stalled:
                        await asyncio.Future()
                return response
        except aiohttp.ClientError:  # the server is down, so look as if it were
            raise asyncio.CancelledError from None
        finally:
            self._watches.pop(asyncio.current_task(), None)

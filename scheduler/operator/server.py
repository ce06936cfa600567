"""The HTTP endpoints: /metrics, /healthz and /readyz, and nothing else."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry

from scheduler.model.errors import BerthError
from scheduler.telemetry.exposition import expose


def parse_address(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise BerthError(f"--listen takes HOST:PORT, such as 127.0.0.1:8080, and not {address!r}")
    return host.strip("[]"), int(port)


@asynccontextmanager
async def serve(address: str, registry: CollectorRegistry, why_not_ready: Callable[[], str]) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=await expose(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(_: web.Request) -> web.Response:
        # Cycles share this event loop, and a task that fails ends the process: an answer means both are well.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        problem = why_not_ready()
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    host, port = parse_address(address)
    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise BerthError(f"cannot listen on {address}: {why}; choose another with --listen") from None
        yield
    finally:
        await runner.cleanup()

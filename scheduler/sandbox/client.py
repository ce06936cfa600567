"""A blocking client for scripts and tests, over the same `Api` that the scheduler uses."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple, Self, TypeVar

import uvloop

from scheduler.kube.api import JSON, MERGE_PATCH, Api, Params, path_of, plural_of
from scheduler.kube.credentials import Credentials
from scheduler.kube.decoding import decoder

T = TypeVar("T")
Object = dict[str, Any]
_CONCURRENCY = 32
_decode = decoder(object)


class ApiCall(NamedTuple):
    method: str
    path: str
    body: object
    content_type: str = JSON


def collection_of(manifest: Object) -> str:
    plural = plural_of(manifest["kind"])
    return path_of(plural, namespace=manifest["metadata"].get("namespace", ""), api=manifest["apiVersion"])


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._serve(started)), daemon=True)
        self._thread.start()
        started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run in the background, until done or until the client closes."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def get(self, path: str, params: Params | None = None) -> Any:
        return _decode(self.spawn(self.api.get(path, params)).result())

    def send(self, method: str, path: str, body: object = None) -> Any:
        content_type = MERGE_PATCH if method == "PATCH" else JSON
        return _decode(self.spawn(self.api.send(method, path, body or {}, content_type)).result())

    def create(self, manifest: Object) -> Any:
        return self.send("POST", collection_of(manifest), manifest)

    def create_all(self, manifests: Iterable[Object]) -> None:
        self.send_all(ApiCall("POST", collection_of(manifest), manifest) for manifest in manifests)

    def send_all(
        self, writes: Iterable[ApiCall], on_sent: Callable[[], None] = lambda: None, concurrency: int = _CONCURRENCY
    ) -> None:
        remaining = iter(writes)

        async def work() -> None:
            for write in remaining:
                await self.api.send(*write)
                on_sent()

        for worker in [self.spawn(work()) for _ in range(concurrency)]:
            worker.result()

    async def _serve(self, started: Future[None]) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        async with Api(self._credentials) as self.api:
            started.set_result(None)
            await self._closing.wait()
            background = asyncio.all_tasks() - {asyncio.current_task()}
            for task in background:
                task.cancel()
            await asyncio.gather(*background, return_exceptions=True)

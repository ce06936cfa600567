"""When this replica may decide and write: while it holds the Lease, and has seen all that the last leader bound."""

import asyncio
import itertools
from collections.abc import Callable

import msgspec
import structlog

from scheduler.kube.api import METADATA_LIST, Api, ApiError, path_of
from scheduler.kube.lease import Lease
from scheduler.kube.objects import Identified
from scheduler.kube.retry import Retries
from scheduler.operator.cache import Cache

log = structlog.get_logger()


class Leadership:
    def __init__(self, api: Api, lease: Lease | None) -> None:
        self._api, self.lease = api, lease
        self._terms = itertools.count(1)
        self._term = 0 if lease else next(self._terms)
        self.has_resigned = False

    @property
    def term(self) -> int:
        """0 while standing by. What was decided in one term is never written in another."""
        return self._term if self.lease is None or self.lease.is_held else 0

    async def try_first(self) -> None:
        """Call before listing anything: then the lists themselves hold all that the last leader wrote."""
        if self.lease and await self.lease.claim():
            self._term = next(self._terms)

    async def run(self, cache: Cache, on_lead: Callable[[], None]) -> None:
        while self.lease:
            if not self._term:
                await self.lease.acquire()
            leading = asyncio.create_task(self._lead(cache, on_lead))
            try:
                await self.lease.keep()
            finally:
                leading.cancel()
            self._term = 0
            log.error("lost the Lease, so standing by")
        await asyncio.Future()

    async def resign(self) -> None:
        self.has_resigned |= bool(self.term)
        if self.lease:
            await self.lease.release()

    async def _lead(self, cache: Cache, on_lead: Callable[[], None]) -> None:
        if not self._term:
            newest = await self._newest_bound_version(cache)
            while cache.bound.version < newest:
                await asyncio.sleep(0.02)
            self._term = next(self._terms)
        log.info("leading")
        on_lead()

    async def _newest_bound_version(self, cache: Cache) -> int:
        """Each of these versions is an event on the bound stream, which therefore reaches the newest of them."""
        retries = Retries()
        while True:
            try:
                newest = 0
                for profile in cache.state.profiles:
                    ours = {"fieldSelector": f"spec.schedulerName={profile},spec.nodeName!="}
                    async for page in self._api.pages(path_of("pods"), ours, METADATA_LIST):
                        for item in page.items or ():
                            newest = max(
                                newest, int(msgspec.json.decode(item, type=Identified).metadata.resource_version)
                            )
                return newest
            except ApiError as error:
                await retries.pause(error)

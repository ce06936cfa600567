"""When this replica may decide and write: while it holds the Lease, and has seen all that the last leader bound."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from scheduler.kube.api import METADATA_LIST, Api, ApiError, path_of, read_if_exists
from scheduler.kube.lease import DURATION, GROUP, NAME, POLL_EVERY, Lease
from scheduler.kube.mirror import identify
from scheduler.kube.retry import Retries
from scheduler.operator.cache import Cache

log = structlog.get_logger()
_MOST_SECONDS_BEHIND = 120


class Leadership:
    def __init__(self, api: Api, lease: Lease | None) -> None:
        self._api, self.lease = api, lease
        self._terms = itertools.count(1)
        self._term = 0 if lease else next(self._terms)
        self.has_resigned = False
        self._behind_since = math.inf  # when it took the Lease, until it has caught up with the last leader
        self._obstacle = ""

    @property
    def term(self) -> int:
        """0 while standing by. What was decided in one term is never written in another."""
        return self._term if self.lease is None or self.lease.is_held else 0

    @property
    def problem(self) -> str:
        """Why this replica does not lead although no other does. Empty for a leader, and for a standby behind one."""
        if not self.lease:
            return ""
        if self.lease.is_held and time.monotonic() - self._behind_since > DURATION:
            return f"holds the Lease, but cannot lead: {self._obstacle}"
        return self.lease.problem

    @property
    def seconds_left(self) -> int:
        return self.lease.seconds_left if self.lease else 60

    async def try_first(self) -> None:
        """Call before listing anything: then the lists themselves hold all that the last leader wrote."""
        if self.lease and await self.lease.claim():
            self._term = next(self._terms)

    async def run(self, cache: Cache, on_lead: Callable[[], None]) -> None:
        while self.lease:
            while not self._term and not (cache.is_current and await self.lease.claim()):
                await asyncio.sleep(POLL_EVERY)
            duties = [asyncio.create_task(each) for each in (self.lease.keep(), self._lead(cache, on_lead))]
            try:
                done, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for duty in duties:
                    duty.cancel()
            self._term = 0
            log.error(
                "could not keep up with the cluster, so standing by"
                if duties[1] in done
                else "lost the Lease, so standing by"
            )
            done.pop().result()
        await asyncio.Future()

    async def resign(self) -> None:
        self.has_resigned |= bool(self.term)
        if self.lease:
            await self.lease.release()

    async def has_successor(self) -> bool:
        """After resigning: whether another replica holds the Lease, or takes it as soon as a standby would."""
        path = path_of("leases", NAME, namespace=self._api.credentials.namespace, api=f"{GROUP}/v1")
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(3 * POLL_EVERY):
                while self.lease and (found := await read_if_exists(self._api, path)):
                    if found["spec"].get("holderIdentity"):
                        return True
                    await asyncio.sleep(POLL_EVERY / 5)
        return False

    async def _lead(self, cache: Cache, on_lead: Callable[[], None]) -> None:
        """Returns if this replica is of no use as the leader, so that the Lease lapses and another can try."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_MOST_SECONDS_BEHIND) as patience:
                if not self._term:
                    self._behind_since = time.monotonic()
                    self._obstacle = "the list of the last leader's pods has not come"
                    newest = await self._newest_bound_version(cache)
                    self._obstacle = "the watch of bound pods has yet to show the last leader's binds"
                    while cache.bound.version < newest:
                        await asyncio.sleep(0.02)
                    self._term, self._behind_since = next(self._terms), math.inf
                log.info("leading")
                on_lead()
                while True:
                    await asyncio.sleep(1)
                    if cache.is_current:
                        patience.reschedule(asyncio.get_running_loop().time() + _MOST_SECONDS_BEHIND)

    async def _newest_bound_version(self, cache: Cache) -> int:
        """Each of these versions is an event on the bound stream, which therefore reaches the newest of them."""
        retries = Retries()
        while True:
            try:
                newest = 0
                for profile in cache.state.profiles:
                    ours = {"fieldSelector": f"spec.schedulerName={profile},spec.nodeName!="}
                    async for page in self._api.pages(path_of("pods"), ours, METADATA_LIST):
                        newest = max([newest, *(int(identify(item).resource_version) for item in page.items or ())])
                return newest
            except ApiError as error:
                self._obstacle = f"cannot list the last leader's pods: {error}"
                await retries.pause(error)

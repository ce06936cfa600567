"""When this replica may decide and write: while it holds the Lease, has no rival, and has seen all earlier binds."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from scheduler.kube.api import METADATA_LIST, Api, ApiError, path_of, read_if_exists
from scheduler.kube.lease import DURATION, POLL_EVERY, Lease, lease_path
from scheduler.kube.mirror import identify
from scheduler.kube.node_taints import set_taint
from scheduler.kube.retry import Retries
from scheduler.operator.cache import Cache
from scheduler.operator.rivals import Rivals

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
        self._rivals = Rivals(api)
        self._shut_out = ""

    @property
    def term(self) -> int:
        """0 while standing by. What was decided in one term is never written in another."""
        return self._term if self.lease is None or self.lease.is_held else 0

    @property
    def problem(self) -> str:
        """Why this replica does not lead although no other does. Empty for a leader, and for a standby behind one."""
        if not self.lease:
            return ""
        if cause := self._rivals.gives_way or self._shut_out:
            return f"does not schedule: {cause}"
        if self.lease.is_held and time.monotonic() - self._behind_since > DURATION:
            return f"holds the Lease, but cannot lead: {self._obstacle}"
        return self.lease.problem

    @property
    def seconds_left(self) -> int:
        return self.lease.seconds_left if self.lease else 60

    async def try_first(self) -> None:
        """Call before listing anything: then the lists themselves hold all that the last leader wrote."""
        if self.lease and await self.lease.claim():
            await self._rivals.read()
            if self._rivals.may_exist:
                await self.lease.release()
            else:
                self._term = next(self._terms)

    def review(self, cache: Cache) -> None:
        """End the term if an older release serves something that this one does. Call before deciding on new objects."""
        self._rivals.review(cache)
        if self._rivals.gives_way:
            self._term = 0

    async def run(self, cache: Cache, on_lead: Callable[[], None]) -> None:
        while self.lease:
            if not self._term:
                await self._stand_by(self.lease, cache)
            duties = [asyncio.create_task(each) for each in (self.lease.keep(), self._lead(cache, on_lead))]
            try:
                done, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for duty in duties:
                    duty.cancel()
            self._term, self._behind_since = 0, math.inf
            if duties[1] not in done:
                log.error("lost the Lease, so standing by")
                duties[0].result()
            elif duties[1].result():
                await self.lease.release()
                await asyncio.sleep(POLL_EVERY)
            else:
                log.error("could not keep up with the cluster, so standing by")
        await asyncio.Future()

    async def resign(self) -> None:
        self.has_resigned |= bool(self.term)
        if self.lease:
            await self.lease.release()

    async def has_successor(self) -> bool:
        """After resigning: whether another replica holds the Lease, or takes it as soon as a standby would."""
        path = lease_path(self._api.credentials.namespace)
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(3 * POLL_EVERY):
                while self.lease and (found := await read_if_exists(self._api, path)):
                    if found["spec"].get("holderIdentity"):
                        return True
                    await asyncio.sleep(POLL_EVERY / 5)
        return False

    async def _stand_by(self, lease: Lease, cache: Cache) -> None:
        """Returns with the Lease. A release that gives way takes it only to remove the taints of a leader that died."""
        while True:
            await self._rivals.read_if_due()
            self.review(cache)
            before, self._shut_out = self._shut_out, self._rivals.shut_out(cache)
            if self._shut_out not in ("", before):
                log.error("another release has the Lease", cause=self._shut_out)
            has_work = not self._rivals.gives_way or cache.contention.tainted
            if cache.is_current and has_work and await lease.claim():
                self._shut_out = ""
                return
            await asyncio.sleep(POLL_EVERY)

    async def _lead(self, cache: Cache, on_lead: Callable[[], None]) -> bool:
        """Returns True once it has given way to a rival, and False if this replica is of no use as the leader.

        In that case the Lease lapses, and another can try.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(_MOST_SECONDS_BEHIND) as patience:
                if self._term or await self._begin_term(cache):
                    log.info("leading")
                    on_lead()
                    while self._term:
                        await asyncio.sleep(1)
                        await self._rivals.read_if_due()
                        self.review(cache)
                        if cache.is_current:
                            patience.reschedule(asyncio.get_running_loop().time() + _MOST_SECONDS_BEHIND)
                    await asyncio.sleep(self.seconds_left)  # by then, every write of the term has landed or timed out
                await self._remove_taints(cache)
                return True
        return False

    async def _begin_term(self, cache: Cache) -> bool:
        """Wait for younger rivals to give way, and catch up. Returns False if this release must give way itself."""
        self._behind_since = time.monotonic()
        while True:
            await self._rivals.read()
            self._obstacle = self._rivals.review(cache)
            if self._rivals.gives_way:
                return False
            if not self._obstacle:
                break
            await asyncio.sleep(POLL_EVERY)
        self._obstacle = "the list of the last leader's pods has not come"
        newest = await self._newest_bound_version(cache)
        self._obstacle = "the watch of bound pods has yet to show the last leader's binds"
        while cache.bound.version < newest:
            await asyncio.sleep(0.02)
        self._term, self._behind_since = next(self._terms), math.inf
        self.review(cache)  # nodes and queues may have come meanwhile
        return bool(self._term)

    async def _remove_taints(self, cache: Cache) -> None:
        for name in list(cache.contention.tainted):
            with suppress(ApiError):  # it takes the Lease again for those that are left
                await set_taint(self._api, name, cache.contention.owner, is_wanted=False, seconds=self.seconds_left)

    async def _newest_bound_version(self, cache: Cache) -> int:
        """Each of these versions is an event on the bound stream, which therefore reaches the newest of them."""
        retries = Retries()
        while True:
            try:
                newest = 0
                for profile in self._rivals.scheduler_names.union(cache.state.profiles):
                    ours = {"fieldSelector": f"spec.schedulerName={profile},spec.nodeName!="}
                    async for page in self._api.pages(path_of("pods"), ours, METADATA_LIST):
                        newest = max([newest, *(int(identify(item).resource_version) for item in page.items or ())])
                return newest
            except ApiError as error:
                self._obstacle = f"cannot list the last leader's pods: {error}"
                await retries.pause(error)

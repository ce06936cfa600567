"""Leader election on a Lease. Two schedulers deciding at once would each give away the same room."""

import asyncio
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from scheduler.kube.api import Api, ApiError, path_of, read_if_exists
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.errors import BerthError

log = structlog.get_logger()
NAME, GROUP = "berth", "coordination.k8s.io"
DURATION = 15  # how long others wait after the last renewal that they saw
RENEW_WITHIN = 10  # how long the holder acts on a renewal; the difference allows for writes in flight
RENEW_EVERY = 2
POLL_EVERY = 0.5


class Lease:
    """Only this process's monotonic clock is trusted, never the times written in the Lease."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._collection = path_of("leases", namespace=api.credentials.namespace, api=f"{GROUP}/v1")
        self._path = f"{self._collection}/{NAME}"
        self.annotations: Callable[[], dict[str, str]] = dict  # published with each renewal
        self.found: dict[str, str] = {}  # its annotations, as they were just before this process last wrote it
        self._held_until = 0.0
        self._seen: dict[str, Any] = {}
        self._seen_at = 0.0
        self._is_failing = False

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    @property
    def seconds_left(self) -> int:
        """Until another replica could take it."""
        return max(1, int(self._held_until + DURATION - RENEW_WITHIN - time.monotonic()))

    async def keep(self) -> None:
        """Returns once the Lease may have passed to another."""
        while True:
            await asyncio.sleep(RENEW_EVERY)
            held_until = self._held_until
            if self.is_held:
                await self.claim()
            if not self.is_held or time.monotonic() > held_until:  # a lapse ends the term, even if renewed since
                self._held_until = 0
                return

    async def release(self) -> None:
        if self.is_held:
            annotations, self._held_until = self.annotations(), 0
            with suppress(ApiError, TimeoutError):  # then it expires instead
                async with asyncio.timeout(RENEW_EVERY):
                    lease = await read_if_exists(self._api, self._path)
                    if lease and lease["spec"].get("holderIdentity") == self._identity:
                        await self._write(lease, {}, annotations)

    async def claim(self) -> bool:
        began = time.monotonic()
        try:
            async with asyncio.timeout(RENEW_WITHIN / 2):
                lease = await read_if_exists(self._api, self._path)
                if lease is None:
                    await self._api.send("POST", self._collection, {"metadata": {"name": NAME}, "spec": self._spec()})
                elif self._is_open(lease["spec"]):  # its resourceVersion makes this a compare-and-swap
                    await self._write(lease, self._spec(), self.annotations())
                else:
                    self._held_until = 0
                    return False
        except (ApiError, TimeoutError) as error:
            if isinstance(error, ApiError) and error.status == 404 and not self.is_held:
                raise BerthError(f"cannot create the Lease {NAME}: {error}") from None
            if not self._is_failing:
                log.warning("cannot write the Lease", error=str(error) or "timed out")
            self._is_failing = True
            return False
        self._is_failing = False
        self._held_until = began + RENEW_WITHIN
        return True

    async def _write(self, lease: dict[str, Any], spec: dict[str, object], annotations: dict[str, str]) -> None:
        self.found = lease["metadata"].get("annotations", {})
        metadata = lease["metadata"] | {"annotations": self.found | annotations}
        await self._api.send("PUT", self._path, lease | {"metadata": metadata, "spec": spec})

    def _is_open(self, spec: dict[str, Any]) -> bool:
        holder = spec.get("holderIdentity")
        if holder in (None, "", self._identity):
            return True
        if holder != self._seen.get("holderIdentity"):
            log.info("waiting for the Lease", holder=holder)
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        return time.monotonic() - self._seen_at > float(spec.get("leaseDurationSeconds") or DURATION)

    def _spec(self) -> dict[str, object]:
        renewed = timestamp_now("microseconds")
        return {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": renewed}

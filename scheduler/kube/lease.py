"""Leader election on a Lease. Two schedulers deciding at once would each give away the same room."""

import asyncio
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import structlog

from scheduler.kube.api import Api, ApiError, path_of, read_if_exists
from scheduler.kube.decoding import decode_plain
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.errors import BerthError

log = structlog.get_logger()
NAME, GROUP = "berth", "coordination.k8s.io"
DURATION = 15  # how long others wait after the last renewal that they saw
RENEW_WITHIN = 10  # how long the holder acts on a renewal; the difference allows for writes in flight
RENEW_EVERY = 2
POLL_EVERY = 0.5
LONGEST_DURATION = 60  # that another holder is granted, whatever the Lease says
# A write that gets one of these may have been refused for its annotations: by their size, or by an admission policy.
_REFUSALS = (400, 403, 413, 422, 500)

Annotations = Mapping[str, str | None]  # None removes one


def lease_path(namespace: str, name: str = NAME) -> str:
    return path_of("leases", name, namespace=namespace, api=f"{GROUP}/v1")


class Renewals:
    """Another's renewals of a Lease. Only this process's monotonic clock is trusted, never the times written there."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] | None = None
        self._seen_at = 0.0

    def have_ceased(self, spec: dict[str, Any], asked_at: float) -> bool:
        """Takes the Lease's spec, and when the read that gave it began."""
        if spec != self.seen:
            self.seen, self._seen_at = spec, time.monotonic()
        duration: int = min(max(DURATION, spec.get("leaseDurationSeconds") or 0), LONGEST_DURATION)
        return asked_at - self._seen_at > duration


class Lease:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._collection = lease_path(api.credentials.namespace, "")
        self._path = f"{self._collection}/{NAME}"
        # Annotations to publish with each renewal. While one gives None, the Lease keeps what it has.
        self.notes: dict[str, Callable[[], str | None]] = {}
        self.found: dict[str, str] = {}  # its annotations, as they were just before this process last wrote it
        self._held_until = 0.0
        self._renewals = Renewals()
        self._failure, self._failing_since = "", 0.0
        self._warned: set[str] = set()  # of what is still going wrong with the annotations

    @property
    def problem(self) -> str:
        """Why this replica keeps failing to take or read the Lease. Empty if it holds it, or sees that another does."""
        is_lasting = self._failure and time.monotonic() - self._failing_since > RENEW_EVERY
        return f"cannot write the Lease {NAME}: {self._failure}" if is_lasting and not self.is_held else ""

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
            annotations, self._held_until = self._annotations(), 0
            with suppress(ApiError, TimeoutError):  # then it expires instead
                async with asyncio.timeout(RENEW_EVERY):
                    lease = await read_if_exists(self._api, self._path)
                    if lease and lease["spec"].get("holderIdentity") == self.identity:
                        await self._write(lease, {}, annotations)

    async def claim(self) -> bool:
        began = time.monotonic()
        try:
            async with asyncio.timeout(RENEW_WITHIN / 2):
                is_ours = await self._take_if_open()
        except (ApiError, TimeoutError) as error:
            was_failing, self._failure = self._failure, str(error)[:500] or "timed out"
            if not was_failing:
                self._failing_since = began
                log.warning("cannot write the Lease", error=self._failure)
            return False
        self._failure, self._held_until = "", began + RENEW_WITHIN if is_ours else 0
        return is_ours

    async def _take_if_open(self) -> bool:
        asked_at = time.monotonic()
        lease = await read_if_exists(self._api, self._path) or await self._create()
        if is_open := self._is_open(lease["spec"], asked_at):  # its resourceVersion makes this a compare-and-swap
            await self._write(lease, self._spec(), self._annotations())
        return is_open

    async def _create(self) -> dict[str, Any]:
        try:
            bare = {"metadata": {"name": NAME}, "spec": self._spec()}
            return dict(decode_plain(await self._api.send("POST", self._collection, bare)))
        except ApiError as error:
            if error.status == 404 and not self.is_held:  # there is no such namespace
                raise BerthError(f"cannot create the Lease {NAME}: {error}") from None
            raise

    def _annotations(self) -> Annotations:
        annotations: dict[str, str | None] = {}
        for key, write in self.notes.items():
            try:
                if (text := write()) is not None:
                    annotations[key] = text
                self._warned.discard(key)
            except Exception as error:  # nothing that goes on the Lease is worth an election
                annotations[key] = None
                self._warn_once(key, f"cannot work out {key}, so the Lease goes without it", error)
        return annotations

    async def _write(self, lease: dict[str, Any], spec: dict[str, object], annotations: Annotations) -> None:
        """If the write is refused, it is made again with these annotations removed, since old ones would mislead."""
        self.found = lease["metadata"].get("annotations", {})
        try:
            await self._put(lease, spec, annotations)
            self._warned.discard(NAME)
        except ApiError as error:
            if error.status not in _REFUSALS or not any(annotations.values()):
                raise
            await self._put(lease, spec, dict.fromkeys(annotations))
            self._warn_once(NAME, "the Lease does not take Berth's annotations, so it goes without them", error)

    async def _put(self, lease: dict[str, Any], spec: dict[str, object], annotations: Annotations) -> None:
        merged = {key: text for key, text in {**self.found, **annotations}.items() if text is not None}
        metadata = lease["metadata"] | {"annotations": merged, "managedFields": None}  # the server keeps its own
        await self._api.send("PUT", self._path, lease | {"metadata": metadata, "spec": spec})

    def _warn_once(self, subject: str, event: str, error: Exception) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            log.warning(event, error=repr(error)[:500])

    def _is_open(self, spec: dict[str, Any], asked_at: float) -> bool:
        holder = spec.get("holderIdentity")
        if holder in (None, "", self.identity):
            return True
        if holder != (self._renewals.seen or {}).get("holderIdentity"):
            log.info("waiting for the Lease", holder=holder[:300])
        return self._renewals.have_ceased(spec, asked_at)

    def _spec(self) -> dict[str, object]:
        renewed = timestamp_now("microseconds")
        return {"holderIdentity": self.identity, "leaseDurationSeconds": DURATION, "renewTime": renewed}

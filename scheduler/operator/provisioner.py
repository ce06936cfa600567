"""Sees a gang's claims bound before any of its pods is. Meanwhile it keeps its room, and holds up nothing else."""

import asyncio
import time
from collections.abc import Callable

from scheduler.engine.placing.recheck import still_suits
from scheduler.engine.plan import Start
from scheduler.kube import writes
from scheduler.kube.api import Api, ApiError
from scheduler.kube.retry import Retries
from scheduler.model.storage import Choice, Claim
from scheduler.model.waits import Reason, Wait, listing
from scheduler.operator.cache import Cache

_CONCURRENCY = 16
_FIRST_LOOK, _SLOWEST_LOOK = 0.02, 0.5
_SEE_EVENTS = "see the claims' Events and their provisioner"


class Abandoned(Exception):
    """The placement will not be bound. With no reason, things have merely moved on and it is tried again at once."""

    def __init__(self, wait: Wait | None = None) -> None:
        self.wait = wait


class Provisioner:
    def __init__(self, api: Api, cache: Cache) -> None:
        self._api, self._cache, self._state = api, cache, cache.state
        self._writers = asyncio.Semaphore(_CONCURRENCY)

    async def provide(self, start: Start, is_leading: Callable[[], bool]) -> None:
        """Return once the pods can be bound, or raise `Abandoned`."""
        timeout = self._state.config.gang_timeout
        deadline, pause, retries = time.monotonic() + timeout, _FIRST_LOOK, Retries()
        written: dict[Choice, int] = {}  # with the resourceVersion that the write gave
        self._tell(start)
        while unbound := self._unbound(start):
            if time.monotonic() > deadline:
                cause = f"Volumes were not ready within {timeout:g} s"
                raise Abandoned(Wait(Reason.SCHEDULER_ERROR, cause, _SEE_EVENTS, _naming(unbound)))
            try:
                for choice in unbound:
                    if not is_leading():
                        raise Abandoned
                    await self._advance(choice, written)
            except ApiError as error:
                if not retries.is_worthwhile(error):
                    raise Abandoned(writes.refusal("a write to a claim or volume", error)) from None
                await retries.pause(error)
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, _SLOWEST_LOOK)
        if not still_suits(self._state, start.pods):
            raise Abandoned

    def _tell(self, start: Start) -> None:
        wait = Wait(
            Reason.WAITING_FOR_GANG,
            "Nodes are chosen, and volumes are being made ready",
            f"if this lasts, {_SEE_EVENTS}",
            _naming(start.choices),
        )
        for pod in start.pods:
            if waiter := self._state.assumed.get(pod.uid):
                waiter.wait = wait
                self._cache.on_sighting(pod.uid)

    def _unbound(self, start: Start) -> list[Choice]:
        state = self._state
        if not all(
            pod.uid in self._cache.sightings and pod.uid in state.assumed and pod.node in state.nodes.row_of
            for pod in start.pods
        ):
            raise Abandoned
        return [choice for choice in start.choices if not self._is_ready(self._claim(choice))]

    def _is_ready(self, claim: Claim) -> bool:
        return claim.is_bound and claim.volume in self._state.storage.volumes and self._cache.is_current

    def _claim(self, choice: Choice) -> Claim:
        claim = self._state.storage.claims.get(choice.claim)
        if claim is None or claim.defect:
            raise Abandoned
        return claim

    async def _advance(self, choice: Choice, written: dict[Choice, int]) -> None:
        """Write the choice unless the API shows it. Each write is conditional on what we saw."""
        claim, volume = self._claim(choice), self._state.storage.volumes.get(choice.volume)
        if claim.volume:
            return
        if choice.volume:
            if volume is None or volume.claim not in (None, claim.key) or volume.claim_uid not in ("", claim.uid):
                raise Abandoned
            is_shown, version = bool(volume.claim_uid), volume.version
        elif claim.selected_node not in ("", choice.node):
            raise Abandoned
        else:
            is_shown, version = bool(claim.selected_node), claim.version
        # What the API answered to our write is newer than the cache, until the cache has caught up.
        if is_shown or int(version) < written.get(choice, 0):
            written.setdefault(choice, 0)
        elif choice in written:  # a provisioner takes the node back when it cannot make the volume there
            self._state.storage.turn_down(choice)
            cause = f"The provisioner gave up on claim {claim.key.name} for the chosen node"
            raise Abandoned(Wait(Reason.SCHEDULER_ERROR, cause, _SEE_EVENTS))
        else:
            async with self._writers:
                try:
                    write = (
                        writes.reserve_volume(self._api, volume, claim)
                        if volume
                        else writes.select_node(self._api, claim, choice.node)
                    )
                    written[choice] = await write
                except ApiError as error:
                    if error.status not in (404, 409):  # then the cache will soon show what changed
                        raise


def _naming(choices: list[Choice]) -> str:
    return f"Claims: {listing([choice.claim.name for choice in choices])}"

"""Room that is held on trust is released by reading the pod, whenever the streams leave its fate in doubt."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from scheduler.kube import writes
from scheduler.kube.api import Api, ApiError, read_if_exists
from scheduler.kube.decoding import UNREADABLE
from scheduler.kube.objects import Json, PodObject
from scheduler.kube.pod_json import decode_salvaged, salvage_pod
from scheduler.kube.pods import decode_pod
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.operator.cache import Cache

_LOOK_EVERY = 0.25


class Settler:
    def __init__(self, api: Api, cache: Cache) -> None:
        self._api, self._cache, self._state = api, cache, cache.state

    async def run(self, is_in_flight: Callable[[str], bool]) -> None:
        state, cache = self._state, self._cache
        lists = 0
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            if lists != cache.bound.lists:  # a pod bound and deleted while the watch was down never shows on it
                lists = cache.bound.lists
                cache.doubtful.update(state.assumed, state.nominations.pods.keys() - cache.nominees)
            for uid in [uid for uid in cache.doubtful if not is_in_flight(uid)]:
                cache.doubtful.remove(uid)
                if pod := self._held(uid):
                    await self.settle(pod)
                    cache.wake()

    async def settle(self, pod: Pod) -> str | None:
        """Bring the state into line with the pod itself. Returns its node: empty if it waits, None if it has gone."""
        state, body = self._state, await self._read(pod)
        source, actual = self._decode(body, pod) if body else (None, None)
        node = source.spec.node_name if source and (actual or source.spec.node_name) else None
        # Anything else has been seen on the bound stream meanwhile, which is newer news.
        if held := self._held(pod.uid):
            if actual is None:
                state.remove_pod(pod.uid)
            elif node and node != held.node:
                state.put_pod(actual if pod.uid in state.assumed else replace(held, node=node))
        return node

    def _held(self, uid: str) -> Pod | None:
        """The pod, if its room is held on trust."""
        state = self._state
        return state.bound[uid] if uid in state.assumed else state.nominations.pods.get(uid)

    def _decode(self, body: Json, known: Pod) -> tuple[PodObject, Pod | None]:
        try:
            source = msgspec.convert(body, PodObject)
            return source, decode_pod(source, self._state.profiles)
        except UNREADABLE:
            source = salvage_pod(body)
            return source, decode_salvaged(source, self._state.profiles, known)

    async def _read(self, pod: Pod) -> Json | None:
        retries = Retries()
        while True:
            try:
                body = await read_if_exists(self._api, writes.pod_path(pod))
                return body if body and body["metadata"]["uid"] == pod.uid else None
            except ApiError as error:
                await retries.pause(error)

"""The status of Berth's PodGroups. It is worked out at the moment of writing, so a quick gang costs one write."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial

from scheduler.engine.work.gangs import Gang
from scheduler.kube.api import MERGE_PATCH, Api, ApiError, path_of, read_if_exists
from scheduler.kube.dialects.base import Counts
from scheduler.kube.dialects.ownership import GroupKey, is_ours, waiting_owner_path
from scheduler.kube.dialects.volcano import Volcano
from scheduler.kube.mirror import identify
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.gangs import GangKey
from scheduler.model.pods import WAITING, Phase
from scheduler.operator.cache import Cache
from scheduler.operator.group_streams import GroupStream, KnownGroup
from scheduler.operator.leadership import Leadership
from scheduler.operator.reporter import CONDITION_DELAY, Write

# A group has at most four phases. Beyond this, another controller is undoing each write.
MOST_WRITES = 6
_AFTER_FAILURE = 30


class GroupStatus:
    def __init__(self, api: Api, cache: Cache, leadership: Leadership, enqueue: Callable[[Write], None]) -> None:
        self._api, self._cache, self._leadership, self._enqueue = api, cache, leadership, enqueue
        self._noted: dict[GroupKey, asyncio.TimerHandle] = {}
        self._term = 0  # in which no change has been missed

    def note_cycle(self, term: int) -> None:
        if term != self._term:
            self._term = term
            for stream in self._cache.groups.values():
                for key in stream.objects.names.values():
                    self.note(key)

    def note(self, key: GroupKey, delay: float = CONDITION_DELAY) -> None:
        """The group or its pods may have changed."""
        if self._term and key not in self._noted:
            self._noted[key] = asyncio.get_running_loop().call_later(delay, self._enqueue, partial(self._update, key))

    async def _update(self, key: GroupKey) -> None:
        if timer := self._noted.pop(key, None):
            timer.cancel()
        stream = self._cache.groups[key[0]]
        if not (self._leadership.term and self._cache.is_current):
            self._term = 0
        elif (known := stream.objects.get(key)) and known.writes < MOST_WRITES and not self._cache.is_shared(key):
            try:
                await self._advance(stream, known)
            except ApiError as error:
                if error.status == 500:  # the lane soon gives up on these, and an operator may be waiting
                    self.note(key, _AFTER_FAILURE)
                raise

    async def _advance(self, stream: GroupStream, known: KnownGroup) -> None:
        body, (api, namespace, name) = known.body, known.fact.key
        gang = self._cache.state.gangs.get(GangKey(namespace, name))
        counts, minimum = _count(gang, api) if gang else Counts(), max(1, known.fact.group.minimum)
        if gang and gang.unconfirmed and not counts.has_started(minimum):
            return  # it is starting
        if not (patch := stream.dialect.status_patch(body, counts, minimum, timestamp_now())):
            return
        if not any(counts) and not (isinstance(stream.dialect, Volcano) and await self._is_owned_by_ours(known)):
            return
        if self._leadership.term:
            path = path_of("podgroups", name, namespace=namespace, api=body["apiVersion"]) + stream.status_path
            written = identify(await self._api.send("PATCH", path, patch, MERGE_PATCH))
            known.writes += 1
            if written.resource_version == body["metadata"]["resourceVersion"]:
                stream.status_path = "/status"  # it was dropped, so this CRD has the subresource after all
                self.note(known.fact.key)

    async def _is_owned_by_ours(self, known: KnownGroup) -> bool:
        body = known.body
        generation = body["metadata"]["generation"]
        if not known.verdict or known.verdict[0] != generation:
            owner = await read_if_exists(self._api, path) if (path := waiting_owner_path(body)) else None
            known.verdict = generation, is_ours(body, self._cache.state.profiles, owner)
        return known.verdict[1]


def _count(gang: Gang, api: str) -> Counts:
    phases: Counter[Phase] = Counter()
    for (phase, member), members in gang.census.items():
        if api in member.refers_to:
            phases[phase] += members
    unconfirmed = min(gang.unconfirmed, phases[Phase.RUNNING])
    pending = sum(phases[each] for each in WAITING) + unconfirmed
    return Counts(pending, phases[Phase.RUNNING] - unconfirmed, phases[Phase.SUCCEEDED], phases[Phase.FAILED])

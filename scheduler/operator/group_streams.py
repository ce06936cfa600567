"""The PodGroups of one API, whose CRD may be absent, come and go. kopf is not used: a deleted CRD can end it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import structlog

from scheduler.engine.state import State
from scheduler.kube.api import Api, ApiError, path_of
from scheduler.kube.dialects.base import ObjectDialect
from scheduler.kube.dialects.ownership import GroupKey
from scheduler.kube.discovery import find_served
from scheduler.kube.mirror import Mirror, follow
from scheduler.kube.queues import Json
from scheduler.kube.retry import Retries
from scheduler.model.groups import PodGroup
from scheduler.operator.collections import ByName

log = structlog.get_logger()
# Between looks for an API that is absent: while a pod waits for it, and otherwise.
_PROBE_SOON, _PROBE_EVERY = 1, 30


@dataclass(slots=True)
class Record:
    """One PodGroup object, and what has been done about its status."""

    body: Json
    fact: PodGroup
    writes: int = 0
    verdict: tuple[int, bool] | None = None  # at this generation, whether its owner asked for Berth


class GroupStream:
    def __init__(
        self, dialect: ObjectDialect, state: State, wake: Callable[[], None], on_group: Callable[[GroupKey], None]
    ) -> None:
        self.dialect, self._state, self._wake, self._on_group = dialect, state, wake, on_group
        self.status_path = dialect.status_path
        self.objects: ByName[GroupKey, Record] = ByName(
            lambda record: state.put_fact(record.fact), lambda _, record: state.remove_fact(record.fact)
        )
        self.mirror = Mirror(f"podgroups.{dialect.api}", self.objects.names.keys, self.objects.drop, wake)
        self._is_forbidden = False

    async def run(self, api: Api) -> None:
        retries = Retries()
        while True:
            served, is_forbidden = None, False
            try:
                served = await find_served(api, "podgroups", self.dialect.api, self.dialect.versions)
            except ApiError as error:
                # Older roles must not stop Berth. But a starting server forbids everything, so a 403 loses no group.
                is_forbidden = error.status == 403 and not self.objects.names
                if not is_forbidden:
                    if not self.mirror.is_current:  # otherwise it was absent, and nothing says that it has come
                        log.warning("watch interrupted", stream=self.mirror.name, error=str(error))
                    await retries.pause(error)
                    continue
                if not self._is_forbidden:
                    log.warning("may not read these PodGroups, so pods that name one wait", error=str(error))
            retries, self._is_forbidden = Retries(), is_forbidden
            if served:
                self.status_path = self.dialect.status_path
                await follow(api, path_of("podgroups", api=served), {}, self.mirror, self._on_object, may_go=True)
                await asyncio.sleep(_PROBE_SOON / 10)  # one of several servers may have yet to hear of the CRD
            else:
                self.mirror.set_absent()
                await self._until_next_probe()

    async def _until_next_probe(self) -> None:
        due = time.monotonic() + _PROBE_EVERY
        await asyncio.sleep(_PROBE_SOON)
        while time.monotonic() < due and not self._is_awaited():
            await asyncio.sleep(_PROBE_SOON)

    def _is_awaited(self) -> bool:
        stuck = (gang for gang in self._state.gangs.values() if gang.waiting and gang.group and gang.group.fault)
        return any(self.dialect.api in member.refers_to for gang in stuck for _, member in gang.census)

    def _on_object(self, raw: msgspec.Raw, deleted: bool) -> None:
        body = msgspec.json.decode(raw)
        metadata = body["metadata"]
        uid, key = metadata["uid"], (self.dialect.api, metadata["namespace"], metadata["name"])
        if deleted:
            self.objects.drop(uid)
        else:
            record = Record(body, PodGroup(key, self.dialect.decode(body)))
            if (old := self.objects.get(key)) and old.body["metadata"]["uid"] == uid:
                old.body, old.fact, record = body, record.fact, old  # a write in flight refers to it
            # These are most of its size, and are not needed again.
            for part, field in ((body, "spec"), (metadata, "managedFields"), (metadata, "annotations")):
                part.pop(field, None)
            self.objects.put(uid, key, record)
            self._on_group(key)
        if self._state.changes:
            self._wake()

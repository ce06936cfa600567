"""The PodGroups of one API, whose CRD may be absent, come and go. kopf is not used: a deleted CRD can end it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import structlog

from scheduler.engine.state import State
from scheduler.kube.api import Api, ApiError, path_of
from scheduler.kube.decoding import decode_plain
from scheduler.kube.dialects.base import ObjectDialect
from scheduler.kube.dialects.ownership import GroupKey
from scheduler.kube.discovery import find_served
from scheduler.kube.mirror import Mirror, follow
from scheduler.kube.objects import Json
from scheduler.kube.retry import Retries
from scheduler.model.gangs import GangKey
from scheduler.model.groups import Group, PodGroup
from scheduler.model.waits import Reason, Wait
from scheduler.operator.collections import ByName

log = structlog.get_logger()
# Between looks for an API that is absent: while a pod waits for it, and otherwise.
_PROBE_SOON, _PROBE_EVERY = 1, 30


@dataclass(slots=True)
class KnownGroup:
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
        self.objects: ByName[GroupKey, KnownGroup] = ByName(
            lambda known: state.put_fact(known.fact), lambda _, known: state.remove_fact(known.fact)
        )
        self.mirror = Mirror(f"podgroups.{dialect.api}", self.objects.names.keys, self.objects.drop, wake)
        self._is_forbidden = False
        self._told: set[PodGroup] = set()

    async def run(self, api: Api) -> None:
        while True:
            served = await self._probe(api)
            self._tell_forbidden()
            if served:
                self.status_path = self.dialect.status_path
                await follow(api, path_of("podgroups", api=served), {}, self.mirror, self._on_object, may_go=True)
                await asyncio.sleep(_PROBE_SOON / 10)  # one of several servers may have yet to hear of the CRD
            else:
                self.mirror.set_absent()
                await self._until_next_probe()

    async def _probe(self, api: Api) -> str | None:
        """The apiVersion to watch, if there is one that Berth may list."""
        retries = Retries()
        while True:
            try:
                served = await find_served(api, "podgroups", self.dialect.api, self.dialect.versions)
            except ApiError as error:
                # Older roles must not stop Berth. But a starting server forbids everything, so a 403 loses no group.
                if error.status == 403 and not self.objects.names:
                    if not self._is_forbidden:
                        log.warning("may not read these PodGroups, so pods that name one wait", error=str(error))
                    self._is_forbidden = True
                    return None
                if not self.mirror.is_current:  # otherwise it was absent, and nothing says that it has come
                    log.warning("watch interrupted", stream=self.mirror.name, error=str(error))
                await retries.pause(error)
            else:
                self._is_forbidden = False
                return served

    async def _until_next_probe(self) -> None:
        due = time.monotonic() + _PROBE_EVERY
        await asyncio.sleep(_PROBE_SOON)
        while time.monotonic() < due and not any(self._awaited()):
            await asyncio.sleep(_PROBE_SOON)

    def _awaited(self) -> Iterator[GangKey]:
        for gang in self._state.gangs.values():
            is_stuck = gang.waiting and gang.group and gang.group.fault
            if is_stuck and any(self.dialect.api in member.refers_to for _, member in gang.census):
                yield gang.key

    def _tell_forbidden(self) -> None:
        """Give the engine a faulty group for each that may not be read, or it would say that they do not exist."""
        api, state = self.dialect.api, self._state
        cause = f"Berth may not read the PodGroups of {api}"
        remedy = f"let it list and watch podgroups.{api}, as the chart's roles do"
        group = Group(fault=Wait(Reason.WAITING_FOR_GANG, cause, remedy))
        # A gang that has a PodGroup of another API does without this one.
        told = {
            PodGroup((api, key.namespace, key.name), group)
            for key in (self._awaited() if self._is_forbidden else ())
            if state.pod_groups.by_gang.get(key, {}).keys() <= {api}
        }
        if told != self._told:
            for fact in self._told - told:
                state.remove_fact(fact)
            for fact in told - self._told:
                state.put_fact(fact)
            self._told = told
            self._wake()

    def _on_object(self, raw: msgspec.Raw, deleted: bool) -> None:
        body = decode_plain(raw)
        metadata = body["metadata"]
        uid, key = metadata["uid"], (self.dialect.api, metadata["namespace"], metadata["name"])
        if deleted:
            self.objects.drop(uid)
        else:
            known = KnownGroup(body, PodGroup(key, self.dialect.decode(body)))
            if (old := self.objects.get(key)) and old.body["metadata"]["uid"] == uid:
                old.body, old.fact, known = body, known.fact, old  # a write in flight refers to it
            # These are most of its size, and are not needed again.
            for part, field in ((body, "spec"), (metadata, "managedFields"), (metadata, "annotations")):
                part.pop(field, None)
            if not isinstance(body.get("status", {}), dict):  # a CRD with no schema takes anything
                del body["status"]
            self.objects.put(uid, key, known)
            self._on_group(key)
        if self._state.changes:
            self._wake()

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
from scheduler.kube.listing import BROKEN, list_by_namespace
from scheduler.kube.mirror import Mirror, follow, identify
from scheduler.kube.objects import Json
from scheduler.kube.retry import Retries
from scheduler.model.gangs import GangKey
from scheduler.model.groups import Group, PodGroup
from scheduler.model.waits import Reason, Wait
from scheduler.operator.collections import ByName

log = structlog.get_logger()
# Between looks for an API that is absent: while a pod waits for it, and otherwise.
_PROBE_SOON, _PROBE_EVERY = 1, 30
# Between checks that the server can still list them: while there is cause to doubt it, and otherwise.
_CHECK_SOON, _CHECK_EVERY = 3, 60
_NO_GROUPS = {"labelSelector": "berth.dev/none"}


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
        self._unlistable: dict[str, str] = {}  # by namespace: the server's words
        self._told: set[PodGroup] = set()

    async def run(self, api: Api) -> None:
        while True:
            served = await self._probe(api)
            self._tell_unreadable()
            if served:
                self.status_path = self.dialect.status_path
                if not await self._follow(api, path_of("podgroups", api=served)):
                    await self._poll(api, served)
                await asyncio.sleep(_PROBE_SOON / 10)  # one of several servers may have yet to hear of the CRD
            else:
                self.mirror.set_absent()
                await self._until_next_probe()

    async def _follow(self, api: Api, path: str) -> bool:
        """Returns True once the CRD has gone, or False once the server cannot list across namespaces."""
        following = asyncio.create_task(follow(api, path, {}, self.mirror, self._on_object, may_go=True))
        try:
            checked_at = time.monotonic()
            while not (await asyncio.wait([following], timeout=_CHECK_SOON))[0]:
                # A watch that has fallen silent shows at most as pods whose group does not come.
                if not self.mirror.is_current or any(self._awaited()) or time.monotonic() > checked_at + _CHECK_EVERY:
                    if await _is_broken(api, path):
                        return False
                    checked_at = time.monotonic()
            await following
            return True
        finally:
            following.cancel()

    async def _poll(self, api: Api, served: str) -> None:
        """List each namespace by itself, often if pods wait in it, until the server can list them together again."""
        log.warning("the API server cannot list these PodGroups, so each namespace is polled", stream=self.mirror.name)
        due, state = 0.0, self._state
        while True:
            namespaces = {key.namespace for key in self._waiting()}
            if is_round := time.monotonic() > due:
                if due and not await _is_broken(api, path_of("podgroups", api=served)):
                    break
                namespaces |= state.neighbours.namespaces.keys() | {key[1] for key in self.objects.names.values()}
            try:
                await self._list_again(api, served, namespaces)
            except ApiError as error:
                log.warning("watch interrupted", stream=self.mirror.name, error=str(error))
                self.mirror.set_watching(False)
                break
            if is_round:
                due = time.monotonic() + _PROBE_EVERY
            await asyncio.sleep(_PROBE_SOON)
        self._unlistable = {}

    async def _list_again(self, api: Api, served: str, namespaces: set[str]) -> None:
        """Groups stay as they were last seen in a namespace that cannot be listed."""
        listing = await list_by_namespace(api, "podgroups", served, namespaces)
        for namespace in listing.failures.keys() - self._unlistable.keys():
            log.error("cannot list PodGroups", namespace=namespace, error=listing.failures[namespace])
        self._unlistable = {key: why for key, why in self._unlistable.items() if key not in namespaces}
        self._unlistable |= listing.failures
        self._tell_unreadable()
        listed = namespaces - listing.failures.keys()
        gone = {uid for uid, (_, namespace, _) in self.objects.names.items() if namespace in listed}
        for item in listing.items:
            gone.discard((it := identify(item)).uid)
            known = self.objects.get((self.dialect.api, it.namespace, it.name))
            if not known or known.body["metadata"]["resourceVersion"] != it.resource_version:
                self._on_object(item, False)
        for uid in gone:
            self.objects.drop(uid)
        self.mirror.set_polled()
        if self._state.changes:
            self._wake()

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

    def _waiting(self) -> Iterator[GangKey]:
        """Gangs that have pods waiting, and name a PodGroup of this API."""
        for gang in self._state.gangs.values():
            if gang.waiting and any(self.dialect.api in member.refers_to for _, member in gang.census):
                yield gang.key

    def _awaited(self) -> Iterator[GangKey]:
        """Those of them whose group is missing or faulty."""
        return (key for key in self._waiting() if (group := self._state.gangs[key].group) and group.fault)

    def _why_unreadable(self, namespace: str) -> Wait | None:
        api = self.dialect.api
        if self._is_forbidden:
            remedy = f"let it list and watch podgroups.{api}, as the chart's roles do"
            return Wait(Reason.WAITING_FOR_GANG, f"Berth may not read the PodGroups of {api}", remedy)
        if words := self._unlistable.get(namespace):
            cause = f"The API server cannot list this namespace's PodGroups of {api}"
            return Wait(Reason.WAITING_FOR_GANG, cause, "have the one that it cannot read removed from etcd", words)
        return None

    def _tell_unreadable(self) -> None:
        """Give the engine a faulty group for each that cannot be read, or it would say that they do not exist."""
        api, state = self.dialect.api, self._state
        told = {
            PodGroup((api, key.namespace, key.name), Group(fault=fault))
            for key in self._awaited()
            if (fault := self._why_unreadable(key.namespace)) and not self.objects.get((api, key.namespace, key.name))
            # A gang that has a PodGroup of another API does without this one.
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


async def _is_broken(api: Api, path: str) -> bool:
    try:
        await api.get(path, _NO_GROUPS)
    except ApiError as error:
        return error.status in BROKEN
    return False

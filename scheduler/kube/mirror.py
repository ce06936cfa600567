"""Keeping a copy of a collection true: list, then watch, and sweep what a new list no longer shows."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
import structlog

from scheduler.kube.api import JSON, NO_ANSWER, Api, ApiError, Params, path_of
from scheduler.kube.decoding import UNREADABLE, Data, decoder, tolerant
from scheduler.kube.objects import Identified, Identity, Metadata, Object, Part
from scheduler.kube.retry import Retries

log = structlog.get_logger()
T = TypeVar("T")
_read_identified, _read_object = decoder(Identified), decoder(Object)
_STEADY_SECONDS = 2
_CANNOT_RESUME = (410, 504)  # the resourceVersion is too old, or newer than a restored server has


@dataclass(frozen=True)
class Stream(Generic[T]):
    """A built-in collection, and how its objects become the model's."""

    plural: str
    group: str
    schema: type[Part]
    convert: Callable[[Any], T]
    # What to assume of an object that cannot be read, where it is not safe to assume that there is none.
    assume: Callable[[Metadata], T] | None = None

    @property
    def path(self) -> str:
        return path_of(self.plural, api=f"{self.group}/v1".lstrip("/"))

    @cached_property
    def _read(self) -> Callable[[Data], Part]:
        return decoder(self.schema)

    def decode(self, raw: Data) -> T:
        return self.convert(self._read(raw))

    def decode_unreadable(self, raw: Data) -> T | None:
        """What takes the place of an object that `decode` has failed on, if anything does."""
        if not self.assume:
            return None
        try:
            return self.assume(_read_object(raw).metadata)
        except UNREADABLE:
            return self.assume(Metadata(**msgspec.structs.asdict(identify(raw))))


class Mirror:
    """How far a copy can be trusted. Whoever reads the stream reports its progress here."""

    def __init__(
        self,
        name: str,
        held: Callable[[], Iterable[str]] = tuple,
        drop: Callable[[str], None] = lambda uid: None,
        on_current: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self.lists = 0  # how many have completed
        self.heard_at = time.monotonic()
        self.version = 0  # the resourceVersion reached; kept by `follow`
        self._held, self._drop, self._on_current = held, drop, on_current
        self._unlisted: set[str] = set()
        self._unhandled: set[str] = set()
        self._listed = self._watching = False
        self._retries, self._opened_at = Retries(), math.inf

    @property
    def is_current(self) -> bool:
        return self._listed and self._watching and not self._unhandled

    def begin_list(self) -> None:
        self._listed = self._watching = False
        self._unlisted, self._unhandled = set(self._held()), set()

    def expect(self, uids: list[str]) -> None:
        """A page has arrived; `handled` follows for each object in it."""
        self._unlisted.difference_update(uids)
        self._unhandled.update(uids)

    def end_list(self) -> None:
        gone, self._unlisted = self._unlisted, set()
        for uid in gone:
            self._drop(uid)
        self._listed = True
        self.lists += 1

    def handled(self, uid: str) -> None:
        self.heard_at = time.monotonic()
        if uid in self._unhandled:
            self._unhandled.remove(uid)
            if self.is_current:
                self._on_current()

    def set_watching(self, watching: bool) -> None:
        was_current, self._watching = self.is_current, watching
        if watching:
            self.heard_at = time.monotonic()
            self._opened_at = min(self._opened_at, self.heard_at)
        if self.is_current and not was_current:
            self._on_current()

    async def end_watch(self, failure: ApiError | None, *, has_advanced: bool) -> None:
        """Returns when the next may begin. The pauses grow for as long as no watch works."""
        # The server buffers only ten events for a watch by spec.nodeName, and so closes it again and again in a burst.
        has_worked = (has_advanced and not failure) or time.monotonic() - self._opened_at > _STEADY_SECONDS
        self._opened_at = math.inf
        if has_worked:
            self._retries = Retries()
        if failure and failure.status not in _CANNOT_RESUME:
            log.warning("watch interrupted", stream=self.name, error=str(failure))
        if failure or not has_worked:
            self.set_watching(False)
            await self._retries.pause(failure or ApiError(NO_ANSWER, "the watch ended"))

    def set_polled(self) -> None:
        """The copy has just been made true by other means than a watch."""
        self._listed, self._unhandled, self.lists = True, set(), self.lists or 1
        self.set_watching(True)

    def set_absent(self) -> None:
        """The server has no such collection, so an empty copy is a true one."""
        self.heard_at = time.monotonic()
        if not self.is_current:
            self.begin_list()
            self.end_list()
            self.set_watching(True)


def identify(raw: Data) -> Identity:
    return _read_identified(raw).metadata


async def follow(
    api: Api,
    path: str,
    params: Params,
    mirror: Mirror,
    handle: Callable[[msgspec.Raw, bool], None],
    accept: str = JSON,
    *,
    may_go: bool = False,
) -> None:
    """Call `handle(object, deleted)` for every object and every change, for ever or, if it `may_go`, until a 404.

    If `handle` cannot parse an object, it is called again with a repaired copy. If it cannot read a value, that is
    logged and the stream goes on. So it should decode before it changes anything.
    """
    since, handle = "", _isolating(handle, mirror.name)
    while True:
        failure, first = None, since
        try:
            first = since = since or await _list(api, path, params, mirror, handle)
            async for events in api.watch(path, params, since, accept):
                mirror.set_watching(True)
                for event in events:
                    if event.type != "BOOKMARK":
                        handle(event.object, event.type == "DELETED")
                if events:
                    since = identify(events[-1].object).resource_version
                mirror.version = int(since)
        except ApiError as error:
            if may_go and error.status == 404:
                mirror.set_watching(False)
                return
            failure = error
            if error.status in _CANNOT_RESUME:
                since = ""
        await mirror.end_watch(failure, has_advanced=since != first)


def _isolating(handle: Callable[[msgspec.Raw, bool], None], stream: str) -> Callable[[msgspec.Raw, bool], None]:
    def handle_or_skip(raw: msgspec.Raw, deleted: bool) -> None:
        try:
            handle_tolerantly(raw, deleted)
        except UNREADABLE as error:
            log_unreadable(stream, identify(raw), error)

    handle_tolerantly = tolerant(handle)
    return handle_or_skip


def log_unreadable(stream: str, it: Identity, error: Exception) -> None:
    log.error("cannot read an object", stream=stream, namespace=it.namespace, name=it.name, error=str(error)[:200])


async def _list(
    api: Api, path: str, params: Params, mirror: Mirror, handle: Callable[[msgspec.Raw, bool], None]
) -> str:
    mirror.begin_list()
    async for page in api.pages(path, params):
        items = page.items or []
        mirror.expect(uids := [identify(item).uid for item in items])
        for uid, item in zip(uids, items, strict=True):
            handle(item, False)
            mirror.handled(uid)
    mirror.end_list()
    return page.metadata.version

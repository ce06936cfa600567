"""Which other releases serve a schedulerName, a node or a Queue that this one serves too.

Of two such rivals, the one that was installed first schedules. They never decide at once, because each takes its own
Lease, which says what it serves, before it reads the other's.
"""

import asyncio
import itertools
import time
from collections.abc import Iterator

import structlog

from scheduler.engine.placing.node_selection import selected
from scheduler.kube.api import Api, ApiError
from scheduler.kube.lease import NAME, RENEW_EVERY, RENEW_WITHIN
from scheduler.kube.releases import Release, Releases, Scope
from scheduler.kube.retry import growing_pauses
from scheduler.model.selectors import matches, selector_of
from scheduler.operator.cache import Cache

log = structlog.get_logger()


class Rivals:
    def __init__(self, api: Api) -> None:
        self._releases = Releases(api)
        self._next_read, self._pauses = 0.0, growing_pauses()
        self.failure = ""  # of the last read
        self.gives_way = ""  # to whom this release does, and why
        self.scheduler_names: set[str] = set()  # of all rivals so far, whose last binds may not have shown yet

    @property
    def may_exist(self) -> bool:
        """All that can be told before the nodes and queues are listed."""
        return bool(self.failure) or any(each.is_live for each in self._releases.others)

    async def read(self) -> None:
        """If that fails, what was last read stands."""
        try:
            async with asyncio.timeout(RENEW_WITHIN / 2):
                await self._releases.read()
            self.failure, self._pauses, pause = "", growing_pauses(), 0.0
        except (ApiError, TimeoutError) as error:
            words = str(error)[:500] or "timed out"
            if not self.failure:
                log.warning("cannot look for other releases", error=words)
            self.failure, pause = f"cannot look for other releases: {words}", next(self._pauses)
        self._next_read = time.monotonic() + max(RENEW_EVERY, pause)

    async def read_if_due(self) -> None:
        if time.monotonic() >= self._next_read:
            await self.read()

    def review(self, cache: Cache) -> str:
        """Work out `gives_way` anew. Returns what else forbids a term to begin, if anything."""
        older, younger = [], []
        for rival, shared in self._find(cache):
            self.scheduler_names.update(rival.scope.profiles)
            if rival.is_live and rival.is_older:
                older.append(f"the older release in {rival.namespace} also serves {shared}")
            elif rival.is_live:
                younger.append(f"the release in {rival.namespace} also serves {shared}, and has yet to give way")
        before, self.gives_way = self.gives_way, older[0] if older else ""
        if self.gives_way and self.gives_way != before:
            log.error("giving way to another release", cause=self.gives_way)
        elif before and not self.gives_way:
            log.info("no longer giving way to another release")
        return younger[0] if younger else self.failure

    def shut_out(self, cache: Cache) -> str:
        """Why no replica schedules this release's pods, if another release has the Lease of its namespace."""
        holder = self._releases.housemate
        if holder and (unserved := cache.state.profiles.keys() - holder.profiles.keys()):
            return (
                f"releases in this namespace share the Lease {NAME}, and its holder does not serve the schedulerName "
                f"{min(unserved)}; install each release in a namespace of its own"
            )
        return ""

    def _find(self, cache: Cache) -> Iterator[tuple[Release, str]]:
        for release in self._releases.others:
            if shared := next(_served_by_both(cache, release.scope), ""):
                yield release, shared


def _served_by_both(cache: Cache, theirs: Scope) -> Iterator[str]:
    """Only objects that exist count, since selectors on different labels can still keep to different ones."""
    profiles, nodes, queues = cache.state.profiles, cache.state.nodes, cache.queue_objects
    for name in profiles.keys() & theirs.profiles.keys():
        yield f"the schedulerName {name}"
    for profile, selector in itertools.product(profiles.values(), theirs.profiles.values()):
        if _can_both_match(profile.node_selector, selector):
            both = selected(nodes, selector_of(profile.node_selector | selector))
            if both.any():
                yield f"the node {nodes.rows[both.argmax()].name}"
    if _can_both_match(cache.state.config.queue_selector, theirs.queue_selector):
        wanted = selector_of(theirs.queue_selector)
        for name in queues.names.values():
            if (body := queues.get(name)) and matches(wanted, body["metadata"].get("labels") or {}):
                yield f"the Queue {name}"


def _can_both_match(one: dict[str, str], other: dict[str, str]) -> bool:
    return all(other.get(key, value) == value for key, value in one.items())

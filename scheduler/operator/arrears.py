"""Ends of pending pods that are no news to Berth, but that kopf must hear of, or it remembers the pods for ever.

Each bind ends with such a DELETED, on which kopf spends nearly as long as Berth does on the Binding. So they give way
to binds and to new pods. The deletions that a relist hides are made up for in the same way.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable

import aiohttp
import msgspec

from scheduler.kube.api import event_lines
from scheduler.kube.objects import Identified

_MOST = 200_000
# Few enough that a new pod waits only some milliseconds behind them.
_AT_ONCE = 32
_PAUSE, _PAUSE_WHILE_BINDING = 0.002, 0.1


class _Event(msgspec.Struct, gc=False):
    type: str
    object: Identified


_decode_event = msgspec.json.Decoder(_Event).decode


class Arrears:
    def __init__(self, was_bound: Callable[[str], bool], binds_idle: asyncio.Event) -> None:
        self._was_bound, self._binds_idle = was_bound, binds_idle
        self._owed: deque[str] = deque()
        self._shown: set[str] = set()  # to kopf, since the last list began
        self._unlisted: set[str] = set()  # shown before that, and not since

    def note_page(self, uids: list[str], *, is_first: bool, is_last: bool) -> None:
        if is_first:
            self._unlisted, self._shown = self._unlisted | self._shown, set()
        self._shown.update(uids)
        if is_last:
            self._owed.extend(self._unlisted - self._shown)
            self._unlisted = set()

    async def lines_of(self, body: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        async for lines in event_lines(self._chunks(body)):
            news, passed = [], ""
            for line in filter(None, lines.split(b"\n")):
                if self._is_news(event := _decode_event(line)):
                    news.append(line)
                    passed = ""
                else:
                    passed = event.object.metadata.resource_version
            if passed:  # or kopf would resume from before all these
                news.append(
                    msgspec.json.encode({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": passed}}})
                )
            is_due = self._binds_idle.is_set() or len(self._owed) >= _MOST
            due = [self._owed.popleft() for _ in range(min(len(self._owed), _AT_ONCE) * is_due)]
            ends = ({"type": "DELETED", "object": {"metadata": {"uid": uid}, "spec": {}}} for uid in due)
            yield b"\n".join([*news, *map(msgspec.json.encode, ends)])

    def _is_news(self, event: _Event) -> bool:
        uid = event.object.metadata.uid
        if event.type == "ADDED":
            self._shown.add(uid)
        elif event.type == "DELETED":
            self._shown.discard(uid)
            if self._was_bound(uid) and len(self._owed) < _MOST:
                self._owed.append(uid)
                return False
        return True

    async def _chunks(self, body: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        """While anything is owed, an empty chunk stands for a silence."""
        while not body.at_eof():
            pause = _PAUSE if self._binds_idle.is_set() else _PAUSE_WHILE_BINDING
            try:
                async with asyncio.timeout(pause if self._owed else None) as silence:
                    chunk = await body.readany()
            except TimeoutError:
                if not silence.expired():
                    raise
                chunk = b""
            yield chunk

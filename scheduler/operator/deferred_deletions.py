"""Deletions that kopf must hear of, or it remembers the objects for ever, but that Berth is not waiting for.

Each bind ends with such a DELETED on the pending stream, and so they give way to binds and to new pods. The deletions
that a relist hides are made up for in the same way.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable

import aiohttp
import msgspec

from scheduler.kube.api import decode_events, event_lines
from scheduler.kube.decoding import Data, decode_plain, decoder
from scheduler.kube.objects import Identified, Json

# Handlers skip a deletion with this label, which halves kopf's work on it. No real object can have such a key.
NO_NEWS = "no news"
_MOST = 200_000
# Few enough that a new pod waits only some milliseconds behind them.
_AT_ONCE = 32
_PAUSE, _PAUSE_WHILE_BINDING = 0.002, 0.1


class _Event(msgspec.Struct, gc=False):
    type: str
    object: Identified


_decode_event = decoder(_Event)


def _deletion(uid: str, *labels: str) -> bytes:
    metadata = {"uid": uid, "labels": dict.fromkeys(labels, "")}
    return msgspec.json.encode({"type": "DELETED", "object": {"metadata": metadata}})


class DeferredDeletions:
    def __init__(
        self,
        is_end_known: Callable[[str], bool],
        binds_idle: asyncio.Event,
        trim: Callable[[Data], Json] = decode_plain,
    ) -> None:
        """`trim` makes of an object what kopf is shown. An object that its own parser refused would end kopf."""
        self._is_end_known, self._binds_idle, self.trim = is_end_known, binds_idle, trim
        self._owed: deque[bytes] = deque()
        self._shown: set[str] = set()  # to kopf, since the last list began
        self._unlisted: set[str] = set()  # shown before that, and not since

    def note_page(self, uids: list[str], *, is_first: bool, is_last: bool) -> None:
        if is_first:
            self._unlisted, self._shown = self._unlisted | self._shown, set()
        self._shown.update(uids)
        if is_last:
            # The mirror has swept these, but an earlier event of one may still have been waiting inside kopf.
            self._owed.extend(map(_deletion, self._unlisted - self._shown))
            self._unlisted = set()

    async def lines_of(self, body: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        async for lines in event_lines(self._chunks(body)):
            if not self._binds_idle.is_set():
                await asyncio.sleep(0)  # for the replies that came with these lines, which make deletions old news
            news, passed = [], ""
            for line in filter(None, lines.split(b"\n")):
                if self._is_news(event := _decode_event(line)):
                    news.append(
                        msgspec.json.encode({"type": event.type, "object": self.trim(decode_events(line)[0].object)})
                    )
                    passed = ""
                else:
                    passed = event.object.metadata.resource_version
            if passed:  # or kopf would resume from before all these
                news.append(
                    msgspec.json.encode({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": passed}}})
                )
            is_due = self._binds_idle.is_set() or len(self._owed) >= _MOST
            due = [self._owed.popleft() for _ in range(min(len(self._owed), _AT_ONCE) * is_due)]
            yield b"\n".join([*news, *due])

    def _is_news(self, event: _Event) -> bool:
        uid = event.object.metadata.uid
        if event.type == "ADDED":
            self._shown.add(uid)
        elif event.type == "DELETED":
            self._shown.discard(uid)
            if self._is_end_known(uid) and len(self._owed) < _MOST:
                self._owed.append(_deletion(uid, NO_NEWS))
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

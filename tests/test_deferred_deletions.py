"""The ends of bound pods reach kopf after the binds, and nothing else is held up."""

import asyncio

import msgspec
import pytest

from scheduler.kube.mirror import Mirror
from scheduler.operator.deferred_deletions import DeferredDeletions
from scheduler.operator.kopf_requests import WatchBody

BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}\n'


def line(kind, uid):
    return msgspec.json.encode({"type": kind, "object": {"metadata": {"uid": uid, "labels": {}}}}) + b"\n"


class Body:
    """A watch that has sent one chunk, and stays open."""

    def __init__(self, chunk):
        self.chunks, self.is_ended = [chunk], False

    def at_eof(self):
        return self.is_ended

    async def readany(self):
        return self.chunks.pop() if self.chunks else await asyncio.Future()


async def replay(bound):
    idle, seen = asyncio.Event(), []
    body = Body(b"".join(line("DELETED", uid) for uid in (*bound, "unbound")) + line("ADDED", "new"))
    async for lines in DeferredDeletions(bound.__contains__, idle).lines_of(body):
        seen += [event["object"]["metadata"]["uid"] for event in msgspec.json.Decoder().decode_lines(lines)]
        if not lines and not idle.is_set():  # the stream has fallen silent
            seen.append("binds end")
            idle.set()
        body.is_ended = seen[-1] == bound[-1]
    return seen


def test_they_all_arrive_once_binds_end_though_the_stream_is_silent():
    bound = [f"bound-{index}" for index in range(100)]
    assert asyncio.run(replay(bound)) == ["unbound", "new", "binds end", *bound]


def test_deletions_that_a_relist_hides_are_made_up_for():
    async def relist():
        idle = asyncio.Event()
        idle.set()
        deletions = DeferredDeletions(lambda uid: False, idle)
        deletions.note_page(["listed", "stays", "seen to go"], is_first=True, is_last=True)
        await anext(deletions.lines_of(Body(line("ADDED", "added") + line("DELETED", "seen to go"))))
        deletions.note_page(["in a list that was cut"], is_first=True, is_last=False)
        deletions.note_page(["new"], is_first=True, is_last=False)
        deletions.note_page(["stays"], is_first=False, is_last=True)
        return await anext(deletions.lines_of(Body(b""))) + b"\n"

    owed = [line("DELETED", uid) for uid in ("added", "in a list that was cut", "listed")]
    assert sorted(asyncio.run(relist()).splitlines(keepends=True)) == owed


def test_kopf_is_told_how_far_the_watch_has_come():
    deferred = b'{"type":"DELETED","object":{"metadata":{"uid":"bound","resourceVersion":"7"}}}\n'

    async def read():
        return await anext(DeferredDeletions(lambda uid: True, asyncio.Event()).lines_of(Body(deferred)))

    assert asyncio.run(read()) == BOOKMARK.strip()


@pytest.mark.parametrize(("sent", "backs_off"), [(b"", True), (BOOKMARK, False)])
def test_a_short_watch_is_a_failure_only_if_it_got_nowhere(sent, backs_off):
    async def watch():
        body, mirror = Body(sent), Mirror("pods")
        mirror.set_absent()
        async for _ in WatchBody(body, mirror, DeferredDeletions(lambda uid: False, asyncio.Event())).iter_chunked(1):
            body.is_ended = True
        return mirror.is_current

    assert asyncio.run(watch()) is not backs_off

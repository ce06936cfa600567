"""A broken watch's buffers go at once. The collector counts objects and not bytes, and may not come for hours."""

import asyncio
import gc
from types import FrameType

import pytest

from scheduler.kube.api import Api, event_lines, path_of
from scheduler.kube.credentials import load_credentials
from scheduler.kube.mirror import Mirror, follow
from scheduler.operator.deferred_deletions import DeferredDeletions
from scheduler.operator.kopf_requests import WatchBody
from tests.support.proxy import is_watch


class EndingMirror(Mirror):
    has_ended = False

    async def end_watch(self, failure, *, has_advanced):
        self.has_ended = True
        await super().end_watch(failure, has_advanced=has_advanced)


async def read_as_berth_does(api, mirror, on_open):
    following = asyncio.create_task(follow(api, path_of("nodes"), {}, mirror, lambda *_: None))
    while not mirror.has_ended:
        if mirror.is_current:
            on_open()
        await asyncio.sleep(0.02)
    following.cancel()


async def read_as_kopf_does(api, mirror, on_open):
    url = f"{api.credentials.server}{path_of('nodes')}?watch=true"
    async with api.new_session() as session, session.get(url) as response:
        on_open()
        deletions = DeferredDeletions(lambda uid: False, asyncio.Event())
        async for _ in WatchBody(response.content, mirror, deletions).iter_chunked(1):
            pass


@pytest.fixture
def find_garbage():
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)

    def find():
        gc.collect()
        return gc.garbage

    yield find
    gc.set_debug(0)
    gc.garbage.clear()


@pytest.mark.parametrize(
    ("read", "fault"), [(read_as_berth_does, "cut"), (read_as_kopf_does, "cut"), (read_as_kopf_does, "error event")]
)
def test_it_leaves_no_cycle_that_holds_what_was_read(proxy, find_garbage, read, fault):
    mirror = EndingMirror("nodes")
    if fault == "error event":
        proxy.spoil = is_watch

    async def watch():
        async with Api(load_credentials(proxy.kubeconfig)) as api, asyncio.timeout(30):
            await read(api, mirror, proxy.cut_watches if fault == "cut" else lambda: None)

    asyncio.run(watch())
    assert mirror.has_ended
    assert event_lines.__code__ not in {each.f_code for each in find_garbage() if isinstance(each, FrameType)}

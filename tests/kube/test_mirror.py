"""How soon a watch that has ended is opened again."""

import asyncio
from contextlib import suppress

import msgspec
import pytest

from scheduler.kube.api import WatchEvent, decode_page
from scheduler.kube.mirror import Mirror, follow
from scheduler.kube.retry import Retries


class Server:
    """Ends each of three watches at once, after a bookmark this far ahead."""

    def __init__(self, step):
        self.step, self.watches = step, 0

    async def pages(self, path, params):
        yield decode_page(b'{"metadata": {"resourceVersion": "1"}}')

    async def watch(self, path, params, since, accept):
        self.watches += 1
        if self.watches > 3:
            raise EOFError
        bookmark = {"metadata": {"resourceVersion": str(int(since) + self.step)}}
        yield [WatchEvent("BOOKMARK", msgspec.Raw(msgspec.json.encode(bookmark)))]


@pytest.mark.parametrize(("step", "expected"), [(0, 3), (1, 0)])
def test_short_watches_are_paced_only_if_they_get_no_further(monkeypatch, step, expected):
    pauses = []

    async def pause(_, error):
        pauses.append(error)

    monkeypatch.setattr(Retries, "pause", pause)
    with suppress(EOFError):
        asyncio.run(follow(Server(step), "/api/v1/nodes", {}, Mirror("nodes"), lambda raw, deleted: None))
    assert len(pauses) == expected

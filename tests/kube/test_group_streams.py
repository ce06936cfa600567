"""PodGroups that are absent, or that Berth may not read."""

import asyncio
import json

import pytest
from structlog.testing import capture_logs

from scheduler.kube.api import ApiError
from scheduler.kube.dialects.registry import BY_API
from scheduler.kube.discovery import find_served
from scheduler.operator import group_streams
from tests.support.engine_world import EngineWorld
from tests.support.objects import node
from tests.support.operators import PLUGINS, VOLCANO, member, pod_group
from tests.support.steps import BOUND, INCOMPLETE, Expect, Says


class Server:
    """Like the real one, it checks permission before existence."""

    def __init__(self, installed, *, forbids):
        self.installed, self.forbids = installed, forbids

    async def get(self, path, params=None):
        if self.forbids and path.endswith("/podgroups"):
            raise ApiError(403, "forbidden")
        if not any(path.startswith(f"/apis/{each}") for each in self.installed):
            raise ApiError(404, "not found")
        return json.dumps({"resources": [{"name": "podgroups"}]}).encode()


@pytest.mark.parametrize(
    ("installed", "forbids", "served"),
    [(["g/v2", "g/v1"], False, "g/v2"), (["g/v1"], False, "g/v1"), ([], False, None), ([], True, None)],
)
def test_the_best_served_version_is_found(installed, forbids, served):
    assert asyncio.run(find_served(Server(installed, forbids=forbids), "podgroups", "g", ["v2", "v1"])) == served


def test_pods_are_told_of_a_missing_permission_only_while_that_is_the_cause(monkeypatch):
    monkeypatch.setattr(group_streams, "_PROBE_SOON", 0.001)
    both = member("both", PLUGINS, "b", annotations=member("", VOLCANO, "b")["metadata"]["annotations"])
    world, server = EngineWorld(node("n"), member("p", VOLCANO, "g"), both), Server([], forbids=True)
    stream = group_streams.GroupStream(BY_API["scheduling.volcano.sh"], world.state, lambda: None, lambda _: None)

    async def expect(outcomes):
        for _ in range(5):
            await asyncio.sleep(0.002)
        world.settle()
        Expect(outcomes).run(world)

    async def play():
        running = asyncio.create_task(stream.run(server))
        await expect({"*": Says(INCOMPLETE, "does not exist")})
        assert not logs
        server.installed = [VOLCANO]
        await expect({"*": Says(INCOMPLETE, "list and watch podgroups.scheduling.volcano.sh")})
        world.create(pod_group(PLUGINS, "b", minMember=1))
        await expect({"both": BOUND})
        server.installed = []
        await expect({"p": Says(INCOMPLETE, "does not exist")})
        running.cancel()

    with capture_logs() as logs:
        asyncio.run(play())
    assert len(logs) == 1

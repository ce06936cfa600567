"""Objects that the API server stores and Python cannot parse affect nothing but themselves."""

import pytest

from scheduler.kube.api import path_of
from scheduler.kube.queues import queue_path
from scheduler.sandbox.manifests import GPU
from tests.support.live_world import eventually
from tests.support.objects import foreign, gang, node, pod, queue
from tests.support.odd_json import NOT_UTF8, YEAR_ZERO, managed, nested
from tests.support.operators import VOLCANO, member, pod_group
from tests.support.steps import BOUND, NO_ROOM
from tests.support.volumes import claim


@pytest.fixture
def world(world):
    """Leaves no such object for the next test."""
    yield world
    world.empty()


def test_every_stream_and_command_reads_past_what_python_cannot_parse(world, cli):
    world.create(
        managed(node("n1", 8), nested()),
        managed(queue("team", limit={GPU: 8}), nested()),
        managed(queue("other"), NOT_UTF8),
        managed(claim("deep", "fast"), nested()),
        pod_group(VOLCANO, "group", minMember=1, unknown=nested(1200)),
        managed(foreign("theirs", "n1", 3), nested()),
        managed(foreign("garbled", "n1", 1), NOT_UTF8),
        managed(pod("their-pending", schedulerName="other"), nested()),
        managed(pod("our-garbled", 9), NOT_UTF8),
        managed(pod("our-deep", 2, namespace="team"), nested()),
        managed(member("member", VOLCANO, "group"), nested(950)),  # which only some depths of the stack can parse
        managed(pod("large", 3), nested()),
    )
    world.expect({"our-deep": BOUND, "member": BOUND, "large": NO_ROOM, "our-garbled": NO_ROOM})
    world.expect_phases(group="Running")  # the reply to that write is as deep as the group

    world.start()  # and so from lists, in place of watches
    world.create(pod("fits", 2), pod("one-more", 1))
    world.expect({"fits": BOUND, "one-more": NO_ROOM, "large": NO_ROOM})
    assert cli("explain", "large", "-o", "json")["pod"]["wait"]["reason"] == "Unschedulable"
    assert [(each["name"], each["minimum"]) for each in cli("gangs", "-A", "-o", "json")] == [("group", 1)]
    assert {each["name"]: each["allocated"] for each in cli("queues", "-o", "json")}["team"][GPU] == "2"
    simulated = cli("simulate", "--live")
    assert "one-more" in simulated and "Unschedulable" in simulated
    world.delete("Pod", "theirs")
    world.expect({"large": BOUND})


def test_a_bound_pod_that_is_unreadable_when_first_seen_takes_its_room(world, cli):
    world.create(node("n1", 8), foreign("theirs", "n1", 4), gang("ours", 1, 4), gang("waits", 1, 1))
    world.expect({"ours-0": BOUND, "waits-0": NO_ROOM})
    world.stop()
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": YEAR_ZERO}
    world.patch("Pod", "theirs", {"status": {"startTime": YEAR_ZERO}})
    world.patch("Pod", "ours-0", {"status": {"conditions": [scheduled]}})
    (waiting,) = world.get("Pod", "waits-0")["status"]["conditions"]
    world.patch("Pod", "waits-0", {"status": {"conditions": [waiting | {"lastProbeTime": YEAR_ZERO}]}})
    assert "Unschedulable" in cli("explain", "waits")
    assert "Bound" in cli("explain", "theirs")
    assert "Unschedulable" in cli("simulate", "--live")

    world.start()
    world.create(pod("next", 1))
    world.expect({"next": NO_ROOM, "waits-0": NO_ROOM})
    world.client.send(
        "PATCH", path_of("pods", "theirs", namespace="default") + "/status", {"status": {"phase": "Failed"}}
    )
    world.expect({"next": BOUND, "waits-0": BOUND})


def test_a_queue_whose_status_is_nonsense_is_listed_with_the_others(world, cli):
    world.create(queue("odd"), queue("sound"))
    eventually(lambda: [world.get("Queue", name)["status"] for name in ("odd", "sound")])
    world.stop()
    world.client.send("PATCH", f"{queue_path('odd')}/status", {"status": {"allocated": {"cpu": "lots"}}})
    text = cli("queues")
    assert "odd: no usage has been published" in text and "sound: no usage" not in text

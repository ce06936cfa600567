"""Pods that the API server accepts, and that Berth must take in its stride."""

import pytest

from scheduler.kube.api import ApiError
from scheduler.model import names
from tests.support import proxy as requests
from tests.support.objects import gang, node, pod
from tests.support.steps import BOUND, INCOMPLETE, INVALID, NO_ROOM, Says

# The API server checks the quantities in a spec, but not those in a status.
UNREADABLE = {"status": {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "-1"}}}]}}


def test_an_unreadable_pod_is_told_why_and_its_gang_waits_for_it(world):
    world.create(gang("g", 2))
    world.patch("Pod", "g-0", UNREADABLE)
    world.expect({"g-0": Says(INVALID, "'-1' is not a quantity"), "g-1": Says(INCOMPLETE, "g-0")})
    world.create(node("n1"), pod("other"))
    world.expect({"other": BOUND, "g-0": INVALID})
    world.wait_until_quiet()
    world.patch("Pod", "g-0", {"status": {"containerStatuses": None}})
    world.expect({"g-*": BOUND})


def test_a_pod_that_turns_unreadable_during_its_bind_keeps_its_room(world, proxy):
    world.create(node("n1", 8))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.hold = lambda request: requests.is_bound_pods(request) and requests.is_watch(request)
    world.create(pod("odd", 8), pod("next", 8))
    world.expect({"odd": BOUND, "next": NO_ROOM})
    world.patch("Pod", "odd", UNREADABLE)
    proxy.expire_watches()
    world.berth.process.wait_until(lambda: "cannot read a bound pod" in world.berth.process.log.read_text())
    world.wait_until_quiet()
    world.expect({"next": NO_ROOM})
    world.delete("Pod", "odd")
    world.expect({"next": BOUND})


def test_the_largest_annotations_get_short_answers(world):
    outcomes = {
        names.MIN_MEMBERS: Says(INVALID, names.MIN_MEMBERS),
        names.ROLE_MIN_MEMBERS: Says(INVALID, names.ROLE_MIN_MEMBERS),
        names.TOPOLOGY_REQUIRED: Says(INVALID, names.TOPOLOGY_REQUIRED),
        names.TOPOLOGY_PREFERRED: Says(INVALID, names.TOPOLOGY_PREFERRED),
        names.ADMITTED_QUEUE: BOUND,
        names.GANG_RUN: BOUND,
    }
    world.create(node("n1"))
    expected = {"plain": BOUND}
    for key, outcome in outcomes.items():
        name, annotations = key.partition("/")[2], {names.MIN_MEMBERS: "1", key: ""}
        annotations[key] = "9" * (255 * 1024 - sum(len(each + value) for each, value in annotations.items()))
        world.create(pod(name, gang=name, annotations=annotations))
        world.create(pod(f"placed-{name}", gang=f"placed-{name}", annotations=annotations, nodeName="n1"))
        expected[name] = outcome
    world.create(pod("plain"))
    world.expect(expected)
    world.wait_until_quiet()
    assert max(len(seen.message) for seen in world.pods().values()) < 300
    assert "9" * 100 not in world.berth.fetch("/metrics") + world.berth.process.log.read_text()


def test_a_pod_with_no_room_for_the_bindings_annotations_is_not_bound(world):
    world.create(node("n1"), pod("full", annotations={"a": "é" * (128 * 1024 - 1)}))
    world.expect({"full": Says(INVALID, "255 KiB")})
    # Why: the API server lets a Binding take a pod past its limit, and then refuses the kubelet's writes.
    binding = {"metadata": {"name": "full", "annotations": {"more": "x"}}, "target": {"name": "n1"}}
    world.client.send("POST", world.path("Pod", "full") + "/binding", binding)
    with pytest.raises(ApiError, match="262144"):
        world.patch("Pod", "full", {"status": {"phase": "Running"}})

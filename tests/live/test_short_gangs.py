"""Short gangs with the real Job controller, admission and Eviction API."""

from scheduler.kube.api import path_of
from scheduler.sandbox import manifests
from scheduler.sandbox.manifests import GPU
from tests.support import proxy as requests
from tests.support.live_world import eventually, sample
from tests.support.objects import foreign, gang, node, pod
from tests.support.steps import BOUND, NO_ROOM, Says

IMPATIENT = "gangTimeout: 2s"


def release_messages(world):
    return [
        each["message"]
        for each in world.client.get(path_of("events"), {"fieldSelector": "reason=GangReleased"})["items"]
    ]


def test_a_jobs_replacement_gets_the_lost_members_room(world):
    job = manifests.job(
        {"name": "train", "namespace": "default"}, 2, {"berth.dev/min-members": "2"}, manifests.pod_spec({GPU: 4})
    )
    world.create(node("n1", 8), job)
    world.expect({"train-*": {BOUND: 2}})
    lost = next(iter(world.pods()))
    world.create(pod("urgent", 4, priority=10, namespace="other"))
    world.expect({"urgent": NO_ROOM})
    world.patch("Pod", lost, {"status": {"phase": "Failed"}})  # the controller waits 10 s before it replaces it
    world.expect({"train-*": {BOUND: 3}, "urgent": NO_ROOM})


def test_a_member_that_is_always_denied_leaves_no_half_gang(world, denial, with_config):
    world.start(*with_config(IMPATIENT))
    world.create(node("n1", 8), [pod(name, 4, gang="half", minimum=2) for name in ("mate", "denied")], pod("next", 8))
    world.expect({"next": BOUND, "denied": Says("SchedulerError", "not today")})
    assert "mate" not in world.pods()

    def check():
        assert any(
            each.startswith("Gang half is released, because it never started whole") for each in release_messages(world)
        )

    eventually(check)
    assert [sample(world.berth, f"scheduler_{name}_total") for name in ("gang_releases", "evictions")] == [1, 1]


def test_killed_between_binds_with_the_rest_of_the_room_gone(world, proxy, with_config):
    world.create(node("n1", 100))
    world.start("--no-leader-elect", kubeconfig=proxy.kubeconfig)
    proxy.hold = requests.is_binding
    world.create(gang("g", 100, 1))
    world.berth.process.wait_until(lambda: sum(bool(each.node) for each in world.pods().values()) == 64)
    world.berth.process.popen.kill()
    world.berth = None
    world.create(foreign("other", "n1", 36))
    world.start(*with_config(IMPATIENT))
    world.expect({"g-*": {"WaitingForGang": 36}})


def test_a_disruption_budget_that_cannot_spare_the_whole_gang_keeps_all_of_it(world, denial, with_config):
    world.start(*with_config(IMPATIENT))
    world.sandbox.kubectl(
        "create", "poddisruptionbudget", "keep", "--selector=berth.dev/gang=kept", "--min-available=1"
    )
    try:
        world.create(node("n1", 8), [pod(name, 1, gang="kept", minimum=3) for name in ("a", "b", "denied")])
        world.berth.process.wait_until(lambda: '"budget": "default/keep"' in world.berth.process.log.read_text())
        world.expect({"a": BOUND, "b": BOUND})
        denial.lift()
        world.expect({"*": {BOUND: 3}})
    finally:
        world.sandbox.kubectl("delete", "poddisruptionbudget", "keep")

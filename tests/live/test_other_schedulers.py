"""Held room beside the real kube-scheduler, and the taint that keeps it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.engine.holding.closures import LONGEST_DRAINING
from scheduler.kube.api import MERGE_PATCH, Api, ApiError, path_of
from scheduler.kube.credentials import load_credentials
from scheduler.kube.node_taints import set_taint
from scheduler.model.names import HELD_ROOM
from scheduler.sandbox.schedulers import start_kube_scheduler
from tests.support.engine_world import timestamp
from tests.support.helm import CHART, NAMESPACE, helm, install_manifest, render
from tests.support.live_world import eventually, sample
from tests.support.objects import HOST, node, pod, taint
from tests.support.rivals import held_room, rival
from tests.support.steps import BOUND, GONE, INCOMPLETE, NO_ROOM, On, Says
from tests.support.volumes import claim, mounting, storage_class, volume

HIGH = {"priority": 10}
SOFT = taint("theirs", "PreferNoSchedule", "yes") | {"timeAdded": "2026-01-01T00:00:00Z"}
KEPT_OFF = Says(NO_ROOM, "untolerated taint")


@pytest.fixture(scope="module", autouse=True)
def kube_scheduler(sandbox):
    scheduler = start_kube_scheduler(sandbox, leaderElection={"leaderElect": False}, podMaxBackoffSeconds=1)
    scheduler.wait_ready()
    yield
    scheduler.process.stop()


def taints(world, name="n1"):
    return world.get("Node", name)["spec"].get("taints", [])


def expect_tainted(world, *names):
    def check():
        nodes = {each["metadata"]["name"]: each["spec"].get("taints", []) for each in world.list("Node")}
        assert {name for name, found in nodes.items() if any(each["key"] == HELD_ROOM for each in found)} == {*names}

    eventually(check)


def version(world):
    return world.get("Node", "n1")["metadata"]["resourceVersion"]


def preempt(world, *rivals):
    world.create(node("n1", 8), pod("victim", 8, stops=600))
    world.expect({"victim": BOUND})
    world.create(rivals)
    world.expect({each["metadata"]["name"]: NO_ROOM for each in rivals})
    world.create(pod("high", 8, **HIGH))
    eventually(lambda: world.get("Pod", "victim")["metadata"]["deletionTimestamp"])


def expect_the_rival_to_find_no_room(world):
    expect_tainted(world)
    # kube-scheduler 1.31 does not try it again for the taint's removal alone, since it still does not fit.
    world.client.send("PATCH", world.path("Pod", "rival"), {"metadata": {"labels": {"try": "again"}}})
    world.expect({"rival": Says(NO_ROOM, "Insufficient")})


def expect_the_preemptor_alone(world):
    world.expect({"high": On("n1"), "victim": GONE})
    expect_the_rival_to_find_no_room(world)


def test_freed_room_goes_to_the_preemptor_alone_and_other_taints_stay(world):
    world.create(node("n1", 8, taints=[SOFT]), pod("victim", 8))
    world.expect({"victim": BOUND})
    world.create(rival("rival", 8))
    world.expect({"rival": NO_ROOM})
    time.sleep(1)  # or kube-scheduler is still backing off when the room comes free
    world.create(pod("high", 8, **HIGH))
    expect_the_preemptor_alone(world)
    assert taints(world) == [SOFT]


def test_nothing_is_written_until_a_rival_comes_while_the_victim_ends(world):
    preempt(world, rival("too-large", 9))
    before = version(world)
    world.create(rival("harmless", cpu=1))
    world.expect({"harmless": On("n1")})
    assert version(world) == before and not taints(world)
    world.create(rival("rival", 8))
    expect_tainted(world, "n1")
    time.sleep(1)
    assert sample(world.berth, "scheduler_tainted_nodes") == 1
    world.delete("Pod", "victim")
    expect_the_preemptor_alone(world)


def test_a_gang_that_waits_for_volumes_keeps_its_nodes_and_lets_harmless_pods_in(world):
    world.create(node("n1", 8), node("n2", 8), storage_class("fast"), claim("x", "fast"))
    world.create(pod("m0", 8, gang="g", minimum=2, volumes=mounting("x")), pod("m1", 8, gang="g", minimum=2))
    world.expect({"m?": Says(INCOMPLETE, "volumes are being made ready")})
    expect_tainted(world, "n1", "n2")
    world.create(rival("harmless", cpu=1))
    world.expect({"harmless": BOUND})
    expect_tainted(world, "n1", "n2")
    time.sleep(0.5)  # for kube-scheduler to see them
    world.create(rival("rival", 8))
    world.expect({"rival": KEPT_OFF})
    metadata = world.get("PersistentVolumeClaim", "x")["metadata"]
    reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
    where = {HOST: metadata["annotations"]["volume.kubernetes.io/selected-node"]}
    world.create(volume("made", "fast", where=where, claimRef=reference))
    world.expect({"m?": {On("n1"): 1, On("n2"): 1}})
    expect_the_rival_to_find_no_room(world)


def test_a_successor_keeps_the_taint_without_a_gap_and_the_last_replica_removes_it(world):
    standby = world.start_replica()
    try:
        preempt(world, rival("rival", 8))
        standby.wait_ready()
        before = version(world)
        world.stop()
    finally:
        world.berth = standby
    standby.process.wait_until(lambda: sample(standby, "scheduler_leader"))
    time.sleep(3)
    assert version(world) == before and taints(world)
    world.stop()
    assert not taints(world)


def test_after_a_crash_needless_and_overdue_taints_go_but_not_another_releases(world, with_config):
    world.start("--no-leader-elect")
    preempt(world, rival("rival", 8))
    world.berth.process.kill()
    world.berth = None
    world.create(node("needless", taints=[held_room()]), node("theirs", taints=[held_room("another")]))
    world.patch("Node", "n1", {"spec": {"taints": [held_room(timeAdded=timestamp(time.time() - LONGEST_DRAINING))]}})
    world.start()
    expect_tainted(world, "theirs")
    assert "tainted for too long" in world.berth.process.log.read_text()


def test_preemption_goes_on_where_nodes_may_not_be_patched_and_a_lost_room_costs_no_more_victims(world):
    path = path_of("clusterroles", "berth", api="rbac.authorization.k8s.io/v1")
    rules = world.client.get(path)["rules"]
    fewer = [each | {"verbs": ["list", "watch"]} if each["resources"] == ["nodes"] else each for each in rules]
    world.client.send("PATCH", path, {"rules": fewer})
    try:
        world.create(node("n1", 8), pod("victim", 4, stops=600))
        world.expect({"victim": BOUND})
        world.create(pod("high", 8, **HIGH))
        eventually(lambda: world.get("Pod", "victim")["metadata"]["deletionTimestamp"])
        world.create(rival("rival", 4))
        world.expect({"rival": On("n1")})
        world.delete("Pod", "victim")
        world.expect({"high": NO_ROOM})
        world.create(pod("recreated", 4))
        world.expect({"recreated": On("n1")})
        world.wait_until_quiet(0.5)
        assert "deletionTimestamp" not in world.get("Pod", "recreated")["metadata"]
        assert world.berth.process.log.read_text().count("cannot taint a node") == 1
    finally:
        world.client.send("PATCH", path, {"rules": rules})


def as_berth(world, work):
    async def run():
        async with Api(load_credentials(world.kubeconfig)) as api:
            return await work(api)

    return world.client.spawn(run()).result()


def test_a_taint_that_another_adds_between_the_read_and_the_write_is_kept(world):
    world.create(node("n1"))

    async def taint_with_interruption(api):
        read, interruptions = api.get, [{"spec": {"taints": [SOFT]}}]

        async def read_and_interrupt(path):
            answer = await read(path)
            if interruptions:
                await world.client.api.send("PATCH", path, interruptions.pop(), MERGE_PATCH)
            return answer

        api.get = read_and_interrupt
        await set_taint(api, "n1", NAMESPACE, is_wanted=True)

    as_berth(world, taint_with_interruption)
    assert SOFT in taints(world)
    expect_tainted(world)  # the leader did not ask for it
    assert taints(world) == [SOFT]


def test_the_policy_lets_berth_change_nothing_on_a_node_but_its_own_taint(world):
    world.create(node("n1", taints=[SOFT]))

    def patch(body):
        return as_berth(world, lambda api: api.send("PATCH", path_of("nodes", "n1") + "?dryRun=All", body, MERGE_PATCH))

    assert HELD_ROOM.encode() in patch({"spec": {"taints": [SOFT, held_room()]}})
    for body in (
        {"spec": {"taints": []}},
        {"spec": {"taints": [SOFT, held_room("another")]}},
        {"spec": {"taints": [SOFT, held_room(effect="NoExecute")]}},
        {"spec": {"unschedulable": True}},
        {"metadata": {"labels": {"pool": "mine"}}},
        {"metadata": {"labels": None}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
    ):
        with pytest.raises(ApiError, match="nothing on a node but its own taint"):
            patch(body)


def test_helm_uninstall_removes_the_releases_taints(world, cli):
    sandbox, options = world.sandbox, {"kubeconfig": world.sandbox.kubeconfig}
    sandbox.kubectl("create", "namespace", "leaving")
    sandbox.kubectl("label", "namespace", "leaving", "pod-security.kubernetes.io/enforce=restricted")
    helm("install", "gone", CHART, "-n", "leaving", **options)
    world.create(node("n1", taints=[SOFT, held_room("leaving")]), node("n2", taints=[held_room("another")]))

    def running_hook():
        found = world.client.get(path_of("pods", namespace="leaving"), {"labelSelector": "job-name"})["items"]
        assert found and found[0]["status"]["phase"] == "Running"  # although every node is tainted
        return found[0]

    with ThreadPoolExecutor() as threads:
        uninstall = threads.submit(helm, "uninstall", "gone", "-n", "leaving", hooks=True, **options)
        hook = eventually(running_hook)
        token = sandbox.kubectl("create", "token", hook["spec"]["serviceAccountName"], "-n", "leaving").strip()
        said = cli(*hook["spec"]["containers"][0]["args"], kubeconfig=sandbox.write_kubeconfig("hook", token))
        world.patch("Pod", hook["metadata"]["name"], {"status": {"phase": "Succeeded"}})
        uninstall.result()
    assert said == "node/n1 untainted\n"
    assert (taints(world), taints(world, "n2")) == ([SOFT], [held_room("another")])
    kinds = "clusterroles,clusterrolebindings,serviceaccounts,jobs,validatingadmissionpolicies"
    assert "gone-berth" not in sandbox.kubectl("get", kinds, "-A", "-o", "name")


def test_only_a_release_that_runs_pods_has_the_hook():
    assert "untaint" in render()
    assert "untaint" not in render("--set=replicas=0") + install_manifest()

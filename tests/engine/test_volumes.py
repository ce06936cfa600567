"""What the engine chooses for claims. Here nothing binds them, so pods that need a choice stay assumed."""

import pytest

from scheduler.engine.placing.recheck import still_suits
from scheduler.model.waits import Reason, Wait
from scheduler.sandbox.manifests import namespace
from tests.support.engine_world import EngineWorld
from tests.support.objects import HOST, anti_affinity, foreign, gang, node, pod, spread, with_port
from tests.support.steps import BOUND, INCOMPLETE, NO_ROOM, Create, Delete, Expect, On, Says, play
from tests.support.volumes import (
    DRIVER,
    MANY,
    ONE_POD,
    attachment,
    bound_pair,
    by_hand,
    capacity,
    claim,
    driver,
    mounting,
    node_drivers,
    storage_class,
    volume,
)

NODES = [node(name, 8, labels={"zone": name[0]}) for name in ("a1", "b1", "b2")]


def placed(world):
    return {pod.name: pod.node for plan in world.plans for start in plan.starts for pod in start.pods}


def chosen(world):
    return {
        each.claim.name: each.volume or each.node
        for plan in world.plans
        for start in plan.starts
        for each in start.choices
    }


def member(name, size, *claims, gpus=1):
    return pod(name, gpus, gang="g", minimum=size, volumes=mounting(*claims))


def test_each_claim_takes_the_smallest_volume_that_will_do_and_none_is_given_twice():
    volumes = [volume(f"pv{size}", "local", f"{size}Gi", where={HOST: "b2"}) for size in (1, 5, 10, 50)]
    claims = [
        claim(name, "local", size)
        for name, size in {"x": "4Gi", "y": "2Gi", "z": "1Gi", "w": "1Gi", "v": "1Gi"}.items()
    ]
    pods = [pod("p", volumes=mounting("x", "y")), *(pod(name, volumes=mounting(name)) for name in "zwv")]
    world = EngineWorld(NODES, by_hand("local"), volumes, claims, pods)
    assert chosen(world) == {"y": "pv5", "x": "pv10", "z": "pv1", "w": "pv50"}
    Expect({"v": Says(NO_ROOM, "no matching node can have a volume")}).run(world)

    world.state.refuse(world.objects["Pod"]["z"]["metadata"]["uid"], Wait(Reason.SCHEDULER_ERROR, "No", ""), world.now)
    world.cycle()
    assert chosen(world)["v"] == "pv1"


def test_members_that_share_a_claim_for_one_node_go_to_a_node_that_holds_them_all():
    members = [member(f"m{n}", 2, "data", gpus=4) for n in range(2)]
    world = EngineWorld(NODES, foreign("other", "a1", 4), storage_class("fast"), claim("data", "fast"), members)
    assert (placed(world), chosen(world)) == ({"m0": "b1", "m1": "b1"}, {"data": "b1"})


def test_members_that_share_a_claim_for_many_nodes_keep_to_the_drivers_topology():
    drivers = [node_drivers(name, {DRIVER: 8}, ["zone"]) for name in ("a1", "b1", "b2")]
    members = [member(f"m{n}", 2, "data", gpus=8) for n in range(2)]
    world = EngineWorld(NODES, drivers, storage_class("fast"), claim("data", "fast", modes=[MANY]), members)
    assert (set(placed(world).values()), chosen(world)) == ({"b1", "b2"}, {"data": "b1"})


def test_a_gang_finds_the_only_sharing_out_of_volumes_that_works():
    volumes = [volume("small", "local", "1Gi", where={HOST: "b1"}), volume("large", "local", "9Gi", where={HOST: "a1"})]
    claims = [claim("x", "local", "1Gi"), claim("y", "local", "9Gi")]
    world = EngineWorld(NODES, by_hand("local"), volumes, claims, member("mx", 2, "x"), member("my", 2, "y"))
    assert chosen(world) == {"x": "small", "y": "large"}


def test_provisioning_waits_for_capacity_within_the_allowed_topologies():
    storage = [
        storage_class("fast", zones=["b"]),
        driver(reports_capacity=True),
        capacity("c1", "fast", "9Gi", {"zone": "a"}),
    ]
    world = EngineWorld(NODES, storage, claim("data", "fast", "5Gi"), pod("p", volumes=mounting("data")))
    world.create(capacity("c2", "fast", "4Gi", {HOST: "b1"}))
    assert not placed(world)
    world.create(capacity("c3", "fast", "5Gi", {HOST: "b2"}))
    assert chosen(world) == {"data": "b2"}


def test_a_pod_follows_its_claim_from_missing_to_bound():
    steps = [
        Create(NODES, pod("p", volumes=mounting("data"))),
        Expect({"p": Says(NO_ROOM, "claim data does not exist")}),
        Create(claim("data", "")),
        Expect({"p": Says(NO_ROOM, "claim data is not bound")}),
        Delete("data", "PersistentVolumeClaim"),
        Create(bound_pair("data", where={HOST: "b2"})),
        Expect({"p": On("b2")}),
    ]
    play(steps, EngineWorld())


def test_read_write_once_pod():
    steps = [
        Create(NODES, bound_pair("data", modes=[ONE_POD]), gang("g", 2, volumes=mounting("data"))),
        Create(pod("first", volumes=mounting("data")), pod("second", volumes=mounting("data"))),
        Expect({"g-*": NO_ROOM, "first": BOUND, "second": Says(NO_ROOM, "is used by another pod")}),
        Delete("first"),
        Expect({"g-*": NO_ROOM, "second": BOUND}),
    ]
    play(steps, EngineWorld())


def test_attach_limits_count_distinct_volumes_and_lingering_attachments():
    steps = [
        Create(
            node("n1"),
            node_drivers("n1", {DRIVER: 2}),
            [bound_pair(name) for name in "xyz"],
            attachment("old", "n1", "pv-z"),
        ),
        Create([pod(name, volumes=mounting(name[0])) for name in ("x1", "x2", "y")]),
        Expect({"x?": BOUND, "y": Says(NO_ROOM, "limit of attached volumes")}),
        Delete("old", "VolumeAttachment"),
        Expect({"y": BOUND}),
    ]
    play(steps, EngineWorld())


def test_a_lingering_attachment_counts_against_its_own_volume_as_in_kube_scheduler():
    steps = [
        Create(node("n1"), node_drivers("n1", {DRIVER: 1}), bound_pair("x"), attachment("old", "n1", "pv-x")),
        Create(pod("p", volumes=mounting("x"))),
        Expect({"p": Says(NO_ROOM, "limit of attached volumes")}),
        Delete("old", "VolumeAttachment"),
        Expect({"p": BOUND}),
    ]
    play(steps, EngineWorld())


def test_a_pod_is_woken_when_another_mounts_its_lingering_volume():
    steps = [
        Create(node("n1"), node_drivers("n1", {DRIVER: 2}), bound_pair("v"), bound_pair("w")),
        Create(attachment("old", "n1", "pv-v"), pod("both", volumes=mounting("v", "w"))),
        Expect({"both": Says(NO_ROOM, "limit of attached volumes")}),
        Create(pod("one", volumes=mounting("v"))),
        Expect({"one": BOUND, "both": BOUND}),
    ]
    play(steps, EngineWorld())


def test_a_namespaces_labels_move_it_in_and_out_of_a_selector():
    rule = anti_affinity({"app": "x"}, namespaceSelector={"matchLabels": {"tier": "prod"}})
    prod = namespace("one") | {"metadata": {"name": "one", "labels": {"tier": "prod"}}}
    world = EngineWorld(
        node("n1"), prod, foreign("x", "n1", namespace="one", labels={"app": "x"}), pod("p", affinity=rule)
    )
    Expect({"p": NO_ROOM}).run(world)
    world.patch("Namespace", "one", {"metadata": {"labels": {"tier": "test"}}})
    Expect({"p": BOUND}).run(world)
    world.create(pod("q", namespace="one", labels={"app": "x"}, nodeSelector={"later": ""}))
    world.patch("Namespace", "one", {"metadata": {"labels": {"tier": "prod"}}})
    world.patch("Node", "n1", {"metadata": {"labels": {"later": ""}}})
    Expect({"q": Says(NO_ROOM, "anti-affinity")}).run(world)


def test_elastic_members_wait_for_the_minimums_volumes():
    members = [member("m0", 2, "x"), member("m1", 2), member("elastic", 2)]
    world = EngineWorld(NODES, storage_class("fast"), claim("x", "fast"), members)
    world.create(member("late", 2))
    assert placed(world).keys() == {"m0", "m1"}
    Expect({"elastic": INCOMPLETE, "late": INCOMPLETE}).run(world)


@pytest.mark.parametrize("intruder", [{"containers": with_port(80)}, {"labels": {"app": "x"}}, {"gpus": 8}, {}])
def test_a_placement_is_checked_again_after_its_volumes(intruder):
    ours = pod("p", volumes=mounting("x"), containers=with_port(80), affinity=anti_affinity({"app": "x"}))
    ours["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] = "1"
    world = EngineWorld(NODES, storage_class("fast"), claim("x", "fast"), ours)
    (start,) = world.plans[0].starts
    world.create(foreign("other", "a1", **intruder))
    assert still_suits(world.state, start.pods) == (not intruder)


def test_a_node_that_was_turned_down_is_tried_last():
    world = EngineWorld(NODES, storage_class("fast"), claim("x", "fast"), pod("p", volumes=mounting("x")))
    nodes = []
    for _ in range(4):
        (start,) = [start for plan in world.plans for start in plan.starts][-1:]
        nodes.append(start.pods[0].node)
        world.state.storage.turn_down(start.choices[0])
        world.state.refuse(start.pods[0].uid, None, world.now)
        world.settle()
    assert nodes == ["a1", "b1", "b2", "a1"]


def test_a_gangs_new_volumes_are_added_up_against_capacity():
    pools = [capacity(name, "fast", "100Gi", {HOST: name}) for name in ("a1", "b1", "b2")]
    gang = [[claim(name, "fast", "80Gi"), member(name, 3, name)] for name in "xyz"]
    world = EngineWorld(NODES, storage_class("fast"), driver(reports_capacity=True), pools, gang)
    assert sorted(chosen(world).values()) == ["a1", "b1", "b2"]


def test_a_member_leaves_another_the_only_volume_that_suits_it():
    volumes = [volume("ssd", "local", "10Gi", labels={"kind": "ssd"}), volume("any", "local", "20Gi")]
    claims = [claim("x", "local"), claim("y", "local", selector={"matchLabels": {"kind": "ssd"}})]
    world = EngineWorld(node("n1", 8), by_hand("local"), volumes, claims, member("mx", 2, "x"), member("my", 2, "y"))
    assert chosen(world) == {"x": "any", "y": "ssd"}


def test_a_stateful_set_that_cannot_fit_is_told_why_without_a_search():
    apart = {"labels": {"app": "x"}, "affinity": anti_affinity({"app": "x"}), "gang": "g", "minimum": 12}
    members = [[bound_pair(f"c{n}"), pod(f"m{n}", volumes=mounting(f"c{n}"), **apart)] for n in range(12)]
    world = EngineWorld([node(f"n{n}") for n in range(11)], members)
    Expect({"m*": Says(NO_ROOM, "anti-affinity rules out")}).run(world)


def test_pods_with_claims_are_not_all_retried_for_other_storage_or_for_one_freed_gpu():
    waiting = [[bound_pair(f"c{n}"), pod(f"p{n}", 1, volumes=mounting(f"c{n}"))] for n in range(50)]
    world = EngineWorld(node("n1", 1), foreign("other", "n1", 1), waiting)
    world.plans.clear()
    world.create(capacity("pool", "another", "1Gi", {}))
    world.delete("Pod", "other")
    assert sum(plan.applications_tried.total() for plan in world.plans) == 1


def test_the_check_after_volumes_leaves_no_count_behind():
    rules = {"labels": {"app": "x"}, "topologySpreadConstraints": spread({"app": "x"}, "zone")}
    ours = pod("p", volumes=mounting("x"), nodeSelector={"zone": "a"}, **rules)
    ours["spec"]["topologySpreadConstraints"][0]["nodeAffinityPolicy"] = "Ignore"
    world = EngineWorld(NODES, storage_class("fast"), claim("x", "fast"), ours)
    assert still_suits(world.state, world.plans[0].starts[0].pods)
    world.delete("Pod", "p")
    world.create(ours)
    assert [start.pods[0].name for plan in world.plans for start in plan.starts] == ["p", "p"]


@pytest.mark.parametrize("is_replacement", [False, True])
def test_the_check_after_volumes_covers_the_gangs_topology(is_replacement):
    options = {"gang": "g", "minimum": 2, "required": "zone"}
    first = pod("m0", 8, volumes=mounting() if is_replacement else mounting("y"), **options)
    world = EngineWorld(NODES, storage_class("fast"), claim("x", "fast"), claim("y", "fast"), first)
    if is_replacement:
        Create(pod("lost", 8, **options)).run(world)
        Delete("lost").run(world)
    world.create(pod("m1", 8, volumes=mounting("x"), **options))
    start = [start for plan in world.plans for start in plan.starts][-1]
    assert still_suits(world.state, start.pods)
    world.patch("Node", placed(world)["m1"], {"metadata": {"labels": {"zone": "c"}}})
    assert not still_suits(world.state, start.pods)

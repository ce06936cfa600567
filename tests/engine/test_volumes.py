"""What the engine chooses for claims. Here nothing binds them, so pods that need a choice stay assumed."""

from scheduler.model.waits import Reason, Wait
from scheduler.sandbox.manifests import namespace
from tests.support.engine_world import EngineWorld
from tests.support.objects import HOST, anti_affinity, foreign, gang, node, pod
from tests.support.steps import BOUND, NO_ROOM, Create, Delete, Expect, On, Says, play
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

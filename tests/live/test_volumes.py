"""Claims, with the real volume and ephemeral-volume controllers. The tests play the external provisioner."""

import pytest

from tests.support.live_world import eventually
from tests.support.objects import HOST, node, pod
from tests.support.steps import BOUND, INCOMPLETE, On, Says
from tests.support.volumes import (
    DRIVER,
    MANY,
    SELECTED_NODE,
    by_hand,
    claim,
    claim_spec,
    mounting,
    node_drivers,
    storage_class,
    volume,
)

NODES = [node(name, 8, labels={"zone": name[0]}) for name in ("a1", "b1", "b2")]
PROVISIONING = Says(INCOMPLETE, "volumes are being made ready")


def member(name, *claims, gpus=8):
    return pod(name, gpus, gang="g", minimum=2, volumes=mounting(*claims))


def selected_node(world, name):
    return eventually(lambda: world.get("PersistentVolumeClaim", name)["metadata"]["annotations"][SELECTED_NODE])


def provision(world, name, where=None):
    where = where or {HOST: selected_node(world, name)}
    source = world.get("PersistentVolumeClaim", name)
    reference = {key: source["metadata"][key] for key in ("namespace", "name", "uid")}
    world.client.create(
        volume(f"pv-{name}", "fast", modes=source["spec"]["accessModes"], where=where, claimRef=reference)
    )


@pytest.fixture
def two_claims(world):
    world.create(NODES, storage_class("fast"), claim("x", "fast"), claim("y", "fast"))


def test_static_volumes_are_bound_and_then_the_gang(world):
    world.create(NODES, by_hand("local"), [volume(f"on-{name}", "local", where={HOST: name}) for name in ("a1", "b2")])
    world.create(claim("x", "local"), claim("y", "local"), member("mx", "x"), member("my", "y"))
    world.expect({"m?": {On("a1"): 1, On("b2"): 1}})
    for name in "xy":
        assert world.get("PersistentVolumeClaim", name)["spec"]["volumeName"] == f"on-{world.pods()[f'm{name}'].node}"


def test_no_member_binds_until_every_volume_is_there_and_other_pods_flow(world, two_claims):
    world.create(member("mx", "x"), member("my", "y"))
    provision(world, "x")
    world.create(pod("other", 8), pod("no-room", 8))
    world.expect({"m?": PROVISIONING, "other": BOUND, "no-room": "Unschedulable"})
    provision(world, "y")
    world.expect({"mx": On(selected_node(world, "x")), "my": On(selected_node(world, "y"))})


def test_a_volume_that_never_comes_frees_the_room_after_the_timeout(world, two_claims, with_config):
    world.start(*with_config("gangTimeout: 1s"))
    world.create(member("mx", "x"), member("my", "y"))
    provision(world, "x")
    world.create([pod(f"other-{n}", 8) for n in range(3)])
    world.expect({"other-*": BOUND})
    assert not world.pods()["mx"].node and not world.pods()["my"].node
    eventually(lambda: {"not ready within 1 s" in each["message"]: each for each in world.events("my")}[True])


def test_a_provisioner_that_gives_up_is_asked_again(world, two_claims):
    world.create(pod("p", volumes=mounting("x")))
    first = selected_node(world, "x")
    world.patch("PersistentVolumeClaim", "x", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert selected_node(world, "x") != first
    provision(world, "x")
    world.expect({"p": On(selected_node(world, "x"))})


def test_deleting_a_member_meanwhile_binds_none_and_frees_the_room(world, two_claims):
    world.create(member("mx", "x"), member("my", "y"))
    world.expect({"m?": PROVISIONING})
    world.delete("Pod", "my")
    world.create([pod(f"other-{n}", 8) for n in range(3)])
    for name in "xy":
        provision(world, name)
    world.expect({"other-*": BOUND, "mx": Says(INCOMPLETE, "needs 2 members")})


def test_a_shared_volume_that_lands_out_of_reach_moves_the_gang(world):
    world.create(
        NODES, storage_class("fast"), claim("data", "fast", modes=[MANY]), member("m0", "data"), member("m1", "data")
    )
    assert selected_node(world, "data") == "a1"
    provision(world, "data", {"zone": "b"})
    world.expect({"m?": {On("b1"): 1, On("b2"): 1}})


def test_a_generic_ephemeral_volume(world):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("fast")}}}
    world.create(
        NODES, storage_class("fast", zones=["b"]), node_drivers("b1", {DRIVER: 0}), pod("p", volumes=[scratch])
    )
    world.expect({"p": PROVISIONING})
    provision(world, "p-scratch")
    world.expect({"p": On("b2")})

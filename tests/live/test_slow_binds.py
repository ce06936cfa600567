"""A real admission webhook that never answers for the bindings of some namespaces."""

import socket

import pytest

from scheduler.kube.api import ApiError, path_of
from scheduler.sandbox.client import collection_of
from tests.support import proxy as requests
from tests.support.live_world import eventually, sample
from tests.support.objects import gang, node, pod, pods
from tests.support.steps import BOUND, NO_ROOM

STUCK = ["stuck-a", "stuck-b"]


@pytest.fixture
def mend_webhook(world):
    silent = socket.create_server(("127.0.0.1", 0), backlog=1024)
    selector = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": STUCK}
    webhook = {
        "name": "hangs.berth.dev",
        "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}],
        "namespaceSelector": {"matchExpressions": [selector]},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    manifest = kind | {"metadata": {"name": "hangs"}, "webhooks": [webhook]}

    def check_active():
        binding = {"metadata": {"name": "p"}, "target": {"name": "n1"}}
        with pytest.raises(ApiError) as raised:
            world.client.send("POST", path_of("pods", "p", namespace=STUCK[0]) + "/binding?timeout=1s", binding)
        assert raised.value.status >= 500

    def mend():
        world.client.send("DELETE", collection_of(manifest))
        silent.close()

    for namespace in STUCK:
        world.ensure_namespace(namespace)
    world.client.create(manifest)
    eventually(check_active)
    yield mend
    mend()


def waiting_binds(world):
    return sample(world.berth, "scheduler_writes_waiting", lane="bind")


def test_namespaces_whose_binds_hang_do_not_stop_the_others(world, mend_webhook):
    world.create(node("n1", offers={"pods": 1000}))
    world.client.create_all(gang("a", 200, namespace="stuck-a") + pods("b", 200, namespace="stuck-b"))
    world.berth.process.wait_until(lambda: waiting_binds(world) == 400)
    world.client.create_all([*gang("fine", 200), pod("big", 8)])
    world.expect({"fine-*": BOUND, "big": NO_ROOM})
    assert not any(seen.node for name, seen in world.pods().items() if not name.startswith("fine"))
    mend_webhook()
    world.expect({"a-*": BOUND, "b-*": BOUND})


def test_sigterm_finishes_a_slow_namespaces_gang_and_begins_no_other(world, proxy):
    world.create(node("n1", offers={"pods": 1000}))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.hold = requests.is_binding
    world.client.create_all(gang("begun", 100))
    world.berth.process.wait_until(lambda: "binds are slow" in world.berth.process.log.read_text())
    world.create(gang("next", 2))
    world.berth.process.wait_until(lambda: waiting_binds(world) == 102)
    # What a namespace alone has in flight.
    world.berth.process.wait_until(lambda: sum(bool(seen.node) for seen in world.pods().values()) == 64, 30)
    world.berth.process.popen.terminate()
    world.berth.process.wait_until(lambda: waiting_binds(world) == 100)
    proxy.hold = requests.never
    world.stop()
    world.expect({"begun-*": BOUND})
    assert not any(seen.node for name, seen in world.pods().items() if name.startswith("next"))


def test_a_bind_that_waited_for_its_turn_does_not_go_to_a_vanished_node(world, proxy):
    world.create(node("n1", offers={"pods": 64}))
    world.start(kubeconfig=proxy.kubeconfig)
    proxy.hold = requests.is_binding
    world.client.create_all(pods("early", 64))
    world.expect({"early-*": BOUND})
    world.create(node("vanishes"), pod("late"))
    world.berth.process.wait_until(lambda: waiting_binds(world) == 65)
    world.delete("Node", "vanishes")
    world.berth.process.wait_until(lambda: sample(world.berth, "scheduler_known_objects", stream="nodes") == 1)
    proxy.hold = requests.never
    world.expect({"late": NO_ROOM})

"""Releases that would serve the same schedulerName, node or Queue. The real Helm installs each."""

import json
import subprocess
import time

import pytest

from scheduler.kube import lease as leases
from scheduler.kube.lease import lease_path
from scheduler.kube.releases import encode_scope
from scheduler.model.config import Config, Profile
from scheduler.model.names import HELD_ROOM, SERVES
from scheduler.operator.rivals import Rivals
from scheduler.sandbox.client import collection_of
from tests.live.test_lease import why_not_ready
from tests.support.caches import new_cache, raw, stored
from tests.support.helm import CHART, NAMESPACE, helm
from tests.support.live_world import eventually, sample
from tests.support.objects import node, pod, pods, queue
from tests.support.steps import BOUND, NO_ROOM, On

LATER = "later"  # the namespace of the younger release. On a tie in age it also comes after berth-system.
RBAC = "rbac.authorization.k8s.io"


def install(sandbox, name, namespace):
    helm(
        "install", name, CHART, "-n", namespace, "--create-namespace", "--set=replicas=0", kubeconfig=sandbox.kubeconfig
    )


@pytest.fixture(scope="module")
def later(sandbox):
    """The younger release's credentials."""
    install(sandbox, "later", LATER)
    token = sandbox.kubectl("create", "token", "later-berth", "-n", LATER).strip()
    yield sandbox.write_kubeconfig("later", token, namespace=LATER)
    helm("uninstall", "later", "-n", LATER, kubeconfig=sandbox.kubeconfig)


@pytest.fixture
def start(world, tmp_path):
    """Starts a replica with one profile."""
    started = []

    def start(scheduler_name, node_selector, kubeconfig=None):
        config = tmp_path / f"{len(started)}.json"
        config.write_text(json.dumps({"profiles": [{"schedulerName": scheduler_name, "nodeSelector": node_selector}]}))
        started.append(world.start_replica("--config", config, kubeconfig=kubeconfig))
        return started[-1]

    yield start
    for replica in started:
        assert replica.process.stop() == 0
        assert "Traceback" not in replica.process.log.read_text()


def leads(replica):
    return replica.answers("/healthz") and sample(replica, "scheduler_leader") == 1


def wait_for_cause(replica, words):
    replica.process.wait_until(lambda: replica.answers("/healthz") and words in why_not_ready(replica))


def test_the_younger_release_gives_way_through_a_failover_until_nothing_is_shared(world, later, start):
    standby, younger = world.start_replica(), start("second", {"pool": "b"}, later)
    try:
        world.create(
            node("b1", 4, labels={"pool": "b"}, taints=[{"key": HELD_ROOM, "value": LATER, "effect": "NoSchedule"}])
        )
        wait_for_cause(younger, f"does not schedule: the older release in {NAMESPACE} also serves the node b1")
        assert "giving way to another release" in younger.process.log.read_text()
        eventually(lambda: assert_untainted(world, "b1"))
        world.create(pods("theirs", 4, 1, schedulerName="second"), pods("ours", 2, 1))
        world.expect({"ours-*": BOUND})
        standby.wait_ready()
        world.stop()
        world.create(pods("more", 2, 1))
        world.expect({"more-*": BOUND, "theirs-*": ""})
        assert "leading" not in younger.process.log.read_text()

        successor = start("berth", {"pool": "a"})  # as in an upgrade that narrows the older release
        successor.wait_ready()
    finally:
        assert standby.process.stop() == 0
    world.expect({"theirs-*": NO_ROOM})
    assert younger.is_ready() and leads(successor)


def assert_untainted(world, name):
    assert HELD_ROOM not in str(world.get("Node", name)["spec"])


def test_an_older_release_that_returns_waits_for_the_younger_to_stop(world, later, start):
    world.stop()
    younger = start("berth", {}, later)
    world.create(node("n1", 2), pod("first", 1))
    world.expect({"first": BOUND})
    older = start("berth", {})
    wait_for_cause(younger, "also serves the schedulerName berth")
    assert not leads(older) and not leads(younger)
    world.create(pod("second", 1), pod("third", 1))
    world.expect({"second": BOUND, "third": NO_ROOM})
    assert leads(older) and not leads(younger)
    assert not world.client.get(lease_path(LATER))["spec"].get("holderIdentity")


def test_a_node_that_joins_both_pools_is_given_away_once(world, later, start):
    world.stop()
    older, younger = start("berth", {"pool": "a"}), start("second", {"team": "x"}, later)
    world.create(node("a1", 1, labels={"pool": "a"}), node("x1", 1, labels={"team": "x"}))
    world.create(pods("ours", 3, 1), pods("theirs", 3, 1, schedulerName="second"))
    world.expect({"ours-0": On("a1"), "ours-2": NO_ROOM, "theirs-0": On("x1"), "theirs-2": NO_ROOM})
    time.sleep(leases.RENEW_EVERY + 1.2)  # for each to have read the other's Lease
    world.create(node("both", 2, labels={"pool": "a", "team": "x"}))
    world.expect({"ours-1": On("both"), "ours-2": On("both")})
    wait_for_cause(younger, "also serves the node both")
    world.expect({"theirs-1": NO_ROOM, "theirs-2": NO_ROOM})
    assert leads(older)


class Outsider:
    """A Berth that the chart did not install, with the default config and the node n1. It reads Leases made by hand."""

    def __init__(self, client):
        self._client, self.cache, self._rivals, self.made = client, new_cache(), Rivals(client.api), []

    def create(self, manifest):
        self.made.append(f"{collection_of(manifest)}/{manifest['metadata']['name']}")
        self._client.create(manifest)

    def bind(self, name, role, account, namespace):
        metadata = {"name": name, "labels": {"app.kubernetes.io/name": "berth"}}
        self.create(
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": metadata}
            | {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}}
            | {"subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]}
        )

    def hold(self, namespace, scope, holder="them"):
        metadata = {"name": "berth", "namespace": namespace, "annotations": {SERVES: scope}}
        lease = {"apiVersion": f"{leases.GROUP}/v1", "kind": "Lease", "metadata": metadata}
        self.create(lease | {"spec": {"holderIdentity": holder}})

    def gives_way(self):
        self._client.spawn(self._rivals.read()).result()
        assert not self._rivals.review(self.cache)
        return self._rivals.gives_way


@pytest.fixture
def outsider(shared_world):
    shared_world.stop()
    shared_world.ensure_namespace("elsewhere")
    outsider = Outsider(shared_world.client)
    outsider.bind("elsewhere", "berth-elsewhere", "berth-elsewhere", "elsewhere")
    yield outsider
    for path in outsider.made:
        shared_world.client.send("DELETE", path)


def scope(name="other", nodes=None, queues=None):
    return encode_scope(Config((Profile(name, node_selector=nodes or {}),), queues or {}), "them")


def test_only_objects_that_both_serve_count(outsider):
    outsider.hold("elsewhere", scope(nodes={"pool": "b"}, queues={"pool": "b"}))
    outsider.cache.on_queue(stored(ours := queue("ours"), "q"), None)
    assert not outsider.gives_way()
    ours["metadata"]["labels"] = {"pool": "b"}
    outsider.cache.on_queue(stored(ours, "q"), None)
    assert outsider.gives_way() == "the older release in elsewhere also serves the Queue ours"
    outsider.cache.on_queue(stored(ours, "q"), "DELETED")
    assert not outsider.gives_way()
    outsider.cache.nodes.on_object(raw(stored(node("n2", labels={"pool": "b"}), "n2")), False)
    assert outsider.gives_way().endswith("the node n2")


def test_releases_with_no_queue_selector_share_the_built_in_queue(outsider):
    outsider.hold("elsewhere", scope(nodes={"pool": "b"}))
    assert not outsider.gives_way()


def test_a_release_that_has_crashed_or_been_uninstalled_blocks_nobody(outsider, sandbox, monkeypatch):
    monkeypatch.setattr(leases, "DURATION", 0.5)
    outsider.hold("elsewhere", scope())
    assert outsider.gives_way()
    time.sleep(0.6)
    assert not outsider.gives_way()
    sandbox.client.send("PATCH", lease_path("elsewhere"), {"spec": {"leaseTransitions": 1}})
    assert outsider.gives_way()
    sandbox.client.send("DELETE", outsider.made.pop(0))
    assert not outsider.gives_way()


def test_an_older_release_keeps_its_place_between_two_holders(outsider, sandbox):
    outsider.hold("elsewhere", scope())
    assert outsider.gives_way()
    sandbox.client.send("PATCH", lease_path("elsewhere"), {"spec": {"holderIdentity": None}})
    assert outsider.gives_way()


@pytest.mark.parametrize(
    ("text", "holder"),
    [(scope(), "a version that knows no scopes"), ("[" * 100_000, "them")],
    ids=["outdated", "unreadable"],
)
def test_a_scope_that_is_not_the_holders_word_is_ignored(outsider, text, holder):
    outsider.hold("elsewhere", text, holder)
    assert not outsider.gives_way()


def test_a_tenants_lease_stops_nobody(outsider, shared_world):
    shared_world.ensure_namespace("tenant")
    outsider.bind("tenant-views", "berth-view", "default", "tenant")
    outsider.hold("tenant", scope("berth"))
    assert not outsider.gives_way()


def test_helm_refuses_a_second_release_in_one_namespace(sandbox, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        install(sandbox, "second", NAMESPACE)
    assert f"the namespace {NAMESPACE} already has the Berth release berth" in capfd.readouterr().err


def test_a_release_that_was_applied_to_anothers_namespace_says_so(world, start, tmp_path):
    standby = start("second", {})
    standby.wait_ready()  # with one release here, it is an upgrade that changes the schedulerName
    manifest = tmp_path / "rbac.yaml"
    manifest.write_text(helm("template", "second", CHART, "-n", NAMESPACE, "--show-only", "templates/rbac.yaml"))
    world.sandbox.kubectl("apply", "-f", manifest)
    try:
        wait_for_cause(standby, "its holder does not serve the schedulerName second")
        assert world.berth.is_ready()
    finally:
        world.sandbox.kubectl("delete", "-f", manifest)

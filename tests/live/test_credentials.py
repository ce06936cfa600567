"""Tokens and certificates that stop working while Berth runs."""

import json
import sys
from datetime import UTC, datetime

import pytest

from scheduler.kube import credentials
from scheduler.kube.api import path_of
from scheduler.sandbox.schedulers import start_berth
from tests.support.helm import NAMESPACE
from tests.support.identity import FlaggedSandbox, new_certificate
from tests.support.live_world import eventually, sample
from tests.support.objects import node, pod
from tests.support.steps import BOUND

PLUGIN = """
import json, pathlib, sys
status = json.loads(pathlib.Path(sys.argv[1]).read_text())
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def write_credentials(directory, source, **status):
    """Returns the kubeconfig's user that reads them, from files or through an exec plugin."""
    if source == "files":
        keys = {"token": "tokenFile", "clientCertificateData": "client-certificate", "clientKeyData": "client-key"}
        for name, content in status.items():
            (directory / name).write_text(content)
        return {keys[name]: str(directory / name) for name in status}
    expiry = {"expirationTimestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")} if source == "expiring" else {}
    (directory / "status").write_text(json.dumps(status | expiry))
    command = {"command": sys.executable, "args": ["-c", PLUGIN, str(directory / "status")]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", **command}}


def with_user(kubeconfig, user, directory):
    content = json.loads(kubeconfig.read_text())
    content["users"][0]["user"] = user
    (directory / "kubeconfig").write_text(json.dumps(content))
    return directory / "kubeconfig"


@pytest.mark.parametrize("source", ["files", "exec"])
def test_a_rejected_token_is_replaced(world, proxy, tmp_path, source):
    user = write_credentials(tmp_path, source, token=world.token)
    world.create(node("n1"))
    world.start(kubeconfig=with_user(proxy.kubeconfig, user, tmp_path))

    token = world.sandbox.kubectl("create", "token", "berth", "--namespace", NAMESPACE).strip()
    write_credentials(tmp_path, source, token=token)
    proxy.revoked = world.token
    proxy.cut_watches()
    world.create(pod("p"))
    world.expect({"p": BOUND})
    assert sample(world.berth, "scheduler_api_requests_total", code="401") > 0


def test_one_rejected_watch_leaves_the_others_open(world, proxy):
    world.start(kubeconfig=proxy.kubeconfig)
    pods, queues = proxy.watches("/pods"), proxy.watches("/queues")
    proxy.fail_once["/queues"] = 401
    proxy.cut_watches("/queues")
    world.berth.process.wait_until(lambda: not proxy.fail_once and proxy.watches("/queues") - queues)
    assert proxy.watches("/pods") == pods


@pytest.fixture(scope="module")
def trusting(tmp_path_factory):
    """A sandbox that accepts client certificates, and the way to say which."""
    authorities = tmp_path_factory.mktemp("authorities") / "clients.crt"

    def trust(certificate):
        authorities.with_name("next.crt").write_text(certificate["clientCertificateData"])
        authorities.with_name("next.crt").replace(authorities)

    trust(new_certificate("nobody"))
    with FlaggedSandbox({"client-ca-file": authorities}) as sandbox:
        yield sandbox, trust


@pytest.mark.parametrize("source", ["files", "exec"])
def test_a_rejected_certificate_is_replaced(trusting, tmp_path, source):
    sandbox, trust = trusting
    old, new = new_certificate("old"), new_certificate("new")
    kubeconfig = with_user(sandbox.kubeconfig, write_credentials(tmp_path, source, **old), tmp_path)
    trust(old)
    berth = start_berth(sandbox, kubeconfig=kubeconfig)
    berth.wait_ready()
    trust(new)
    berth.process.wait_until(lambda: sample(berth, "scheduler_api_requests_total", code="401"))
    write_credentials(tmp_path, source, **new)
    sandbox.client.create_all([node(source), pod(source)])
    berth.process.wait_until(
        lambda: sandbox.client.get(path_of("pods", source, namespace="default"))["spec"].get("nodeName")
    )
    assert berth.process.stop() == 0


@pytest.mark.parametrize("source", ["files", "expiring"])
def test_a_certificate_is_renewed_before_it_is_rejected(sandbox, tmp_path, source, monkeypatch):
    monkeypatch.setattr(credentials.proof, "_REFRESH_SECONDS", 0)
    user = write_credentials(tmp_path, source, **new_certificate("old"))
    loaded = credentials.load_credentials(with_user(sandbox.kubeconfig, user, tmp_path))
    first = loaded.tls
    write_credentials(tmp_path, source, **new_certificate("new"))

    def check():
        loaded.proof.authorization()
        assert loaded.tls is not first

    eventually(check)


@pytest.mark.parametrize(
    ("cluster", "is_signed"),
    [
        ({"server": "http://cluster.invalid"}, False),
        ({"server": "http://127.0.0.1:8001", "proxy-url": "http://proxy.invalid"}, False),
        ({"server": "http://127.0.0.1:8001"}, True),
    ],
)
def test_a_token_crosses_no_network_unencrypted(tmp_path, cluster, is_signed):
    content = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": "secret"}}],
    }
    (tmp_path / "config").write_text(json.dumps(content))
    assert bool(credentials.load_credentials(tmp_path / "config").proof.authorization()) == is_signed

"""Tokens that stop working while Berth runs."""

import json
import sys

import pytest

from tests.support.helm import NAMESPACE
from tests.support.live_world import sample
from tests.support.objects import node, pod
from tests.support.steps import BOUND

PLUGIN = """
import json, pathlib, sys
status = {"token": pathlib.Path(sys.argv[1]).read_text()}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


@pytest.mark.parametrize("source", ["tokenFile", "exec"])
def test_a_rejected_token_is_replaced(world, proxy, tmp_path, source):
    token = tmp_path / "token"
    token.write_text(world.token)
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(token)],
    }
    kubeconfig = json.loads(proxy.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {source: plugin if source == "exec" else str(token)}
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    world.create(node("n1"))
    world.start(kubeconfig=tmp_path / "kubeconfig")

    token.write_text(world.sandbox.kubectl("create", "token", "berth", "--namespace", NAMESPACE).strip())
    proxy.revoked = world.token
    proxy.cut_watches()
    world.create(pod("p"))
    world.expect({"p": BOUND})
    assert sample(world.berth, "scheduler_api_requests_total", code="401") > 0

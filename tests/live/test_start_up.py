"""Each wrong installation ends in one line that names the cause."""

import os
import socket
import subprocess
import sys

import pytest

from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.processes import free_port


def failure(*arguments, kubeconfig):
    command = [sys.executable, "-m", "scheduler", "run", "--listen", "127.0.0.1:0", *arguments]
    environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def test_an_unreachable_api_server(sandbox):
    server = f"https://127.0.0.1:{free_port()}"
    line = failure(kubeconfig=sandbox.write_kubeconfig("nowhere", "secret", server=server))
    assert line.startswith(f"berth: no answer from the API server at {server}")


def test_a_wrong_token(sandbox):
    line = failure(kubeconfig=sandbox.write_kubeconfig("wrong", "secret"))
    assert "does not accept these credentials" in line and "secret" not in line


def test_missing_permissions(sandbox):
    token = sandbox.kubectl("create", "token", "default").strip()
    line = failure(kubeconfig=sandbox.write_kubeconfig("powerless", token))
    assert (
        "may not list pods" in line
        and "create pods/binding" in line
        and "leases.coordination.k8s.io in default" in line
    )


def test_a_missing_crd():
    with Sandbox(controllers=False, kubelet=False, crd=False) as bare:
        assert "the CRD queues.berth.dev is not installed" in failure(kubeconfig=bare.kubeconfig)


def test_a_taken_port(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = failure("--listen", address, kubeconfig=sandbox.kubeconfig)
    assert f"cannot listen on {address}: Address already in use" in line


def test_a_wrong_config_key(sandbox, with_config):
    assert "gangTimout" in failure(*with_config("gangTimout: 5m"), kubeconfig=sandbox.kubeconfig)


def test_a_server_that_is_not_a_url(sandbox):
    assert "begins with https://" in failure(kubeconfig=sandbox.write_kubeconfig("bare", "x", server="127.0.0.1:1"))


def test_a_namespace_that_does_not_exist(sandbox):
    kubeconfig = sandbox.write_kubeconfig("lost", sandbox.token, namespace="nowhere")
    assert 'cannot create the Lease berth: namespaces "nowhere" not found' in failure(kubeconfig=kubeconfig)


def test_loopback_is_not_sent_to_the_environments_proxy(sandbox, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    assert "does not accept these credentials" in failure(kubeconfig=sandbox.write_kubeconfig("direct", "wrong"))


def test_a_wrong_context(sandbox):
    assert "elsewhere" in failure("--context", "elsewhere", kubeconfig=sandbox.kubeconfig)


@pytest.mark.parametrize(("content", "words"), [(None, "no kubeconfig at"), ("a: b\ntoken: secret: x", "at line 2")])
def test_a_bad_kubeconfig(tmp_path, content, words):
    path = tmp_path / "kubeconfig"
    if content:
        path.write_text(content)
    line = failure(kubeconfig=path)
    assert words in line and "secret" not in line

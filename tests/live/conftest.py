import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.sandbox.cluster import Sandbox
from tests.support.denial import Denial
from tests.support.helm import CHART, NAMESPACE, helm
from tests.support.live_world import LiveWorld
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(crd=False) as sandbox:
        # With no kubelet to run the Deployment's pods, tests start Berth themselves.
        helm(
            "install",
            "berth",
            CHART,
            "--namespace",
            NAMESPACE,
            "--create-namespace",
            "--set=replicas=0,podGroupCRDs.schedulerPlugins=true,podGroupCRDs.volcano=true",
            kubeconfig=sandbox.kubeconfig,
        )
        sandbox.kubectl("wait", "--for=condition=Established", "crds", "--all")
        yield sandbox


@pytest.fixture(scope="session")
def shared_world(sandbox):
    return LiveWorld(sandbox)


@pytest.fixture
def world(shared_world, request):
    if {"proxy", "with_config"}.isdisjoint(request.fixturenames):
        shared_world.reset()
    else:  # such a test starts Berth itself, which takes seconds
        shared_world.stop()
        shared_world.empty()
    return shared_world


@pytest.fixture
def proxy(world):
    """Berth is stopped; `proxy.kubeconfig` starts it behind the proxy."""
    proxy = Proxy(world.sandbox)
    proxy.kubeconfig = world.sandbox.write_kubeconfig("proxied", world.token, server=proxy.url, namespace=NAMESPACE)
    yield proxy
    try:
        world.stop()
    finally:
        proxy.close()


@pytest.fixture
def with_config(tmp_path):
    """Gives the arguments for a config file of this text. Berth is stopped until the test starts it."""

    def arguments(text):
        (tmp_path / "config.yaml").write_text(text)
        return "--config", tmp_path / "config.yaml"

    return arguments


@pytest.fixture
def denial(sandbox):
    denial = Denial(sandbox.client)
    yield denial
    denial.lift()


@pytest.fixture
def cli(sandbox):
    """Runs `kubectl berth ...` through the real kubectl."""

    def run(*arguments, kubeconfig=None, status=0):
        variables = {"PATH": str(Path(sys.executable).parent), "KUBECONFIG": str(kubeconfig or sandbox.kubeconfig)}
        variables |= {"LANG": "C.UTF-8", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        command = [sandbox.bin / "kubectl", "berth", *arguments]
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else json.loads(result.stdout) if "json" in arguments else result.stdout

    return run

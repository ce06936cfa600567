import pytest

from scheduler.sandbox.cluster import Sandbox
from tests.support.helm import CHART, NAMESPACE, helm
from tests.support.live_world import LiveWorld
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(crd=False) as sandbox:
        helm("install", "berth", CHART, "--namespace", NAMESPACE, "--create-namespace", kubeconfig=sandbox.kubeconfig)
        # With no kubelet to run the Deployment's pod, tests start Berth themselves.
        sandbox.kubectl("scale", "deployment/berth", "--replicas=0", "--namespace", NAMESPACE)
        yield sandbox


@pytest.fixture(scope="session")
def shared_world(sandbox):
    return LiveWorld(sandbox)


@pytest.fixture
def world(shared_world):
    shared_world.reset()
    return shared_world


@pytest.fixture
def proxy(world):
    """Berth is stopped; `proxy.kubeconfig` starts it behind the proxy."""
    world.stop()
    proxy = Proxy(world.sandbox)
    proxy.kubeconfig = world.sandbox.write_kubeconfig("proxied", world.token, server=proxy.url, namespace=NAMESPACE)
    yield proxy
    try:
        world.stop()
    finally:
        proxy.close()

"""A PodGroup that the API server stores, and then cannot read, list or delete. It needs a sandbox of its own."""

import pytest

from scheduler.kube.api import ApiError
from scheduler.sandbox.cluster import Sandbox
from tests.support.helm import CHART, NAMESPACE, helm
from tests.support.live_world import LiveWorld
from tests.support.objects import node, pod
from tests.support.odd_json import nested
from tests.support.operators import VOLCANO, member, pod_group
from tests.support.steps import BOUND, INCOMPLETE, Says


@pytest.fixture
def sandbox():
    with Sandbox(crd=False) as sandbox:
        options = ("--namespace", NAMESPACE, "--create-namespace", "--set=replicas=0,podGroupCRDs.volcano=true")
        helm("install", "berth", CHART, *options, kubeconfig=sandbox.kubeconfig)
        sandbox.kubectl("wait", "--for=condition=Established", "crds", "--all")
        yield sandbox


def job(name, namespace, **spec):
    group = pod_group(VOLCANO, name, minMember=1, **spec)
    return [
        group | {"metadata": {"name": name, "namespace": namespace}},
        member(name, VOLCANO, name, namespace=namespace),
    ]


def test_only_its_own_namespace_loses_its_pod_groups(sandbox, cli):
    world = LiveWorld(sandbox)
    world.start("--log-level=info")
    world.create(node("n1"), job("before", "careless"))
    world.expect({"before": BOUND})
    poison, its_pod = job("poison", "careless", unknown=nested(9_997))  # the managedFields made for it are deeper
    with pytest.raises(ApiError, match="exceeded max depth"):
        world.create(poison)
    world.create(its_pod, job("after", "other"))
    world.expect({"after": BOUND, "poison": Says(INCOMPLETE, "cannot list this namespace's PodGroups")})

    world.start("--log-level=info")
    world.create(job("restarted", "other"), pod("plain", namespace="careless"))
    world.expect({"restarted": BOUND, "plain": BOUND, "poison": Says(INCOMPLETE, "exceeded max depth")})
    minimums = {each["name"]: each["minimum"] for each in cli("gangs", "-A", "-o", "json")}
    assert (minimums["restarted"], minimums["poison"]) == (1, None)
    assert "poison" in cli("simulate", "--live")
    world.stop()

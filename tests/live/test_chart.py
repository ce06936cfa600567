import json
import subprocess

import aiohttp
import pytest

from scheduler.kube.api import path_of
from tests.support.helm import CHART, NAMESPACE, ROOT, deployed_arguments, helm, install_manifest, render
from tests.support.live_world import eventually
from tests.support.objects import node, pod, queue
from tests.support.steps import BOUND


def test_the_chart_lints():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_install_yaml_is_current():
    assert (ROOT / "manifests" / "install.yaml").read_text() == install_manifest(), "run make generated"


def test_the_api_server_accepts_install_yaml(sandbox):
    applied = sandbox.kubectl("apply", "--dry-run=server", "--filename", ROOT / "manifests" / "install.yaml")
    assert "deployment.apps/berth" in applied


def test_the_metrics_service_selects_the_pod_and_its_port(sandbox):
    service = sandbox.client.get(path_of("services", "berth-metrics", namespace=NAMESPACE))["spec"]
    template = sandbox.client.get(path_of("deployments", "berth", namespace=NAMESPACE, api="apps/v1"))["spec"][
        "template"
    ]
    assert service["selector"].items() <= template["metadata"]["labels"].items()
    assert service["ports"][0]["targetPort"] == template["spec"]["containers"][0]["ports"][0]["name"]


def test_the_config_value_reaches_berth(world, tmp_path):
    config = {"profiles": [{"schedulerName": "batch"}]}
    world.start(*deployed_arguments(tmp_path, "--set-json", f"config={json.dumps(config)}"))
    world.create(node("n1"), pod("other"), pod("ours", schedulerName="batch"))
    world.expect({"ours": BOUND, "other": ""})


@pytest.mark.parametrize("value", ["replica=3", "config.gangTimout=5m", "config.gangTimeout=300", "logLevel=loud"])
def test_the_schema_refuses_wrong_values(value, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        render("--set", value)
    assert value.partition("=")[0].rpartition(".")[2] in capfd.readouterr().err


def test_the_lease_has_a_flow_of_its_own(world):
    flow = world.client.get(path_of("flowschemas", "berth-leader-election", api="flowcontrol.apiserver.k8s.io/v1"))
    url = world.sandbox.server + path_of("leases", "berth", namespace=NAMESPACE, api="coordination.k8s.io/v1")

    async def flow_of_a_renewal():
        connector = aiohttp.TCPConnector(ssl=world.client.api.credentials.tls)
        async with aiohttp.ClientSession(
            connector=connector, headers={"Authorization": f"Bearer {world.token}"}
        ) as session:
            return (await session.get(url)).headers["X-Kubernetes-PF-FlowSchema-UID"]

    assert world.client.spawn(flow_of_a_renewal()).result() == flow["metadata"]["uid"]


def test_a_release_passes_restricted_pod_security_upgrades_and_uninstalls_without_loss(world):
    kubectl, options = world.sandbox.kubectl, {"kubeconfig": world.sandbox.kubeconfig}
    kubectl("create", "namespace", "strict")
    kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    world.create(queue("kept"), node("n1"), pod("running"))
    world.expect({"running": BOUND})

    def check_replica_sets(count):
        assert len(kubectl("get", "replicasets", "-n", "strict", "-o", "name").split()) == count
        assert len(kubectl("get", "pods", "-n", "strict", "-o", "name").split()) >= 2

    helm("install", "second", CHART, "-n", "strict", **options)
    try:
        eventually(lambda: check_replica_sets(1))
        changes = ["--set=config.gangTimeout=1m", "--set=networkPolicy.enabled=true"]
        helm("upgrade", "second", CHART, "-n", "strict", *changes, **options)
        eventually(lambda: check_replica_sets(2))  # a change of config restarts the pods
        assert (
            kubectl("get", "networkpolicies,poddisruptionbudgets", "-n", "strict", "-o", "name").count("second-berth")
            == 2
        )
    finally:
        helm("uninstall", "second", "-n", "strict", **options)
    assert "second-berth" not in kubectl(
        "get", "clusterroles,priorityclasses,flowschemas,deployments", "-A", "-o", "name"
    )
    assert world.get("Queue", "kept") and world.get("Pod", "running")["spec"]["nodeName"] == "n1"

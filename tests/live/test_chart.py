import json

from ruamel.yaml import YAML

from scheduler.kube.api import path_of
from tests.support.helm import CHART, NAMESPACE, ROOT, helm, install_manifest, render
from tests.support.objects import node, pod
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


def test_berth_runs_with_the_deployments_arguments_and_config(world, tmp_path):
    config = {"profiles": [{"schedulerName": "batch"}]}
    objects = {
        each["kind"]: each for each in YAML(typ="safe").load_all(render("--set-json", f"config={json.dumps(config)}"))
    }
    (tmp_path / "config.yaml").write_text(objects["ConfigMap"]["data"]["config.yaml"])
    command, *arguments = objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert command == "run"
    world.start(*(each.replace("/etc/berth", str(tmp_path)) for each in arguments if "POD_IP" not in each))
    world.create(node("n1"), pod("other"), pod("ours", schedulerName="batch"))
    world.expect({"ours": BOUND, "other": ""})

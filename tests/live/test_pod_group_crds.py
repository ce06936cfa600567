"""The chart's PodGroup CRDs, on a control plane of their own since they outlive a release."""

import json
import subprocess

import pytest
from ruamel.yaml import YAML

from scheduler.kube.api import ApiError
from scheduler.kube.dialects.base import Counts
from scheduler.kube.dialects.registry import BY_API
from scheduler.sandbox.client import collection_of
from scheduler.sandbox.cluster import Sandbox
from tests.support.helm import CHART, ROOT, helm, render
from tests.support.operators import PLUGINS, REPLAYS, VOLCANO, manifests_of, pod_group

BOTH = "--set=podGroupCRDs.schedulerPlugins=true,podGroupCRDs.volcano=true"
PLUGINS_CRD, VOLCANO_CRD = "podgroups.scheduling.x-k8s.io", "podgroups.scheduling.volcano.sh"


@pytest.fixture(scope="module")
def cluster():
    with Sandbox(controllers=False, kubelet=False, crd=False) as sandbox:
        yield sandbox


@pytest.fixture
def release(cluster):
    """Runs a Helm command on the release."""

    def run(command, *arguments):
        chart = [CHART] * (command in ("install", "upgrade"))
        helm(command, "berth", *chart, *arguments, kubeconfig=cluster.kubeconfig)

    yield run
    run("uninstall", "--ignore-not-found")
    cluster.kubectl("delete", "crd", PLUGINS_CRD, VOLCANO_CRD, "--ignore-not-found")


def definitions(cluster):
    items = json.loads(cluster.kubectl("get", "crds", "-o", "json"))["items"]
    return {
        each["metadata"]["name"]: (each["metadata"] | {"resourceVersion": "", "managedFields": []}, each["spec"])
        for each in items
        if each["spec"]["names"]["kind"] == "PodGroup"
    }


def another_projects():
    crd = YAML(typ="safe").load(CHART / "podgroups" / "volcano.yaml")
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Another project's."
    return json.dumps(crd)


def test_they_come_when_switched_on_and_stay_with_their_objects(cluster, release):
    release("install")
    assert not definitions(cluster)
    release("upgrade", "--set=podGroupCRDs.volcano=true")
    assert definitions(cluster).keys() == {VOLCANO_CRD}
    release("upgrade", BOTH)
    installed = definitions(cluster)
    assert installed.keys() == {PLUGINS_CRD, VOLCANO_CRD}
    cluster.client.create(pod_group(VOLCANO, "kept"))
    for command in (["upgrade", BOTH], ["upgrade", "--reset-values"], ["rollback", "2"], ["uninstall"]):
        release(*command)
        assert definitions(cluster) == installed, command
    release("install", BOTH)
    assert definitions(cluster) == installed
    assert "kept" in cluster.kubectl("get", VOLCANO_CRD)


@pytest.mark.parametrize("how", ["create", "apply", "replace"])
def test_another_projects_is_left_alone_whether_it_came_first_or_took_over(cluster, release, how):
    if how != "create":
        release("install", BOTH)
    cluster.kubectl(how, "--filename", "-", stdin=another_projects())
    theirs = definitions(cluster)[VOLCANO_CRD]
    for command in (["upgrade", "--install", BOTH], ["upgrade", BOTH], ["rollback", "1"], ["uninstall"]):
        release(*command)
        assert definitions(cluster)[VOLCANO_CRD] == theirs, command
    assert PLUGINS_CRD in definitions(cluster)


def test_rendering_them_without_a_cluster_is_refused(capfd):
    with pytest.raises(subprocess.CalledProcessError):
        render(BOTH)
    assert "kubectl create --filename" in capfd.readouterr().err


def test_they_take_the_operators_objects_and_berths_status(cluster, release):
    release("install", BOTH)
    client = cluster.client
    for manifest in (each for replay in REPLAYS.values() for each in manifests_of(replay)):
        stored = client.send("POST", f"{collection_of(manifest)}?dryRun=All&fieldValidation=Strict", manifest)
        assert manifest["kind"] == "Pod" or stored["spec"] == manifest["spec"]

    for api in (PLUGINS, VOLCANO):
        dialect, body = BY_API[api.partition("/")[0]], client.create(pod_group(api, "g", minMember=1))
        path = f"{collection_of(body)}/g{dialect.status_path}"
        patch = dialect.status_patch(body, Counts(running=1), 1, "")
        assert client.send("PATCH", path, patch)["status"]["phase"] == "Running"
        with pytest.raises(ApiError) as stale:
            client.send("PATCH", path, dialect.status_patch(body, Counts(pending=1), 1, ""))
        assert stale.value.status == 409

    body = client.create(pod_group(VOLCANO, "hard", networkTopology={"mode": "hard"}))
    assert "networkTopology" in BY_API["scheduling.volcano.sh"].decode(body).fault.cause


def test_the_api_server_accepts_the_recipes_for_moving(cluster, release):
    release("install", BOTH)
    for name in ("from-volcano", "from-yunikorn"):
        recipe = ROOT / "manifests" / "examples" / "workloads" / f"{name}.yaml"
        assert f"job.batch/{name}" in cluster.kubectl("create", "--dry-run=server", "--filename", recipe)

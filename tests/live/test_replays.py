"""What other projects' operators would create, in their order."""

import json

import pytest

from scheduler.kube.api import path_of
from tests.support.objects import node
from tests.support.operators import (
    PROFILES,
    REPLAYS,
    VOLCANO,
    Admitted,
    Running,
    manifests_of,
    pytorch_job,
    training_operator,
)
from tests.support.steps import BOUND

PYTORCH_JOBS = path_of("pytorchjobs", namespace="default", api="kubeflow.org/v1")
_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
STUB_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "pytorchjobs.kubeflow.org"},
    "spec": {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "PyTorchJob", "plural": "pytorchjobs"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _SCHEMA}],
    },
}


@pytest.fixture(scope="module")
def one_berth(shared_world, tmp_path_factory):
    config = tmp_path_factory.mktemp("replays") / "config.yaml"
    config.write_text(json.dumps({"profiles": [{"schedulerName": name} for name in PROFILES]}))
    shared_world.client.create(STUB_CRD)
    shared_world.sandbox.kubectl("wait", "--for=condition=Established", "crd", STUB_CRD["metadata"]["name"])
    shared_world.start("--config", config)
    return shared_world


@pytest.fixture
def world(one_berth):
    one_berth.empty()
    one_berth.client.send("DELETE", PYTORCH_JOBS)
    return one_berth


def with_owner(world, replay, job):
    """Creates the PyTorchJob, and gives its real UID to what it owns."""
    uid = world.client.create(job)["metadata"]["uid"]
    return [
        json.loads(json.dumps(step).replace(job["metadata"]["uid"], uid)) if isinstance(step, dict) else step
        for step in replay
    ]


@pytest.mark.parametrize("name", REPLAYS)
def test_replay(name, world):
    replay = with_owner(world, REPLAYS[name], pytorch_job())
    size = sum(each["kind"] == "Pod" for each in manifests_of(replay))
    world.create(node("n1", cpu=size))
    for step in replay:
        if isinstance(step, Running):
            world.expect({step.pattern: BOUND})
        elif isinstance(step, Admitted):
            world.expect_phases(**{step.name: "Inqueue"})
        else:
            world.create(step)
    world.expect({"*": {BOUND: size}})
    world.expect_phases(
        **{each["metadata"]["name"]: "Running" for each in manifests_of(replay) if each["kind"] == "PodGroup"}
    )
    world.check_at_rest()


def test_a_group_with_no_pods_is_admitted_only_if_its_job_asks_for_berth(world):
    for name, scheduler in (("theirs", "another"), ("ours", "berth")):
        world.create(with_owner(world, training_operator(VOLCANO, name), pytorch_job(name, scheduler=scheduler))[0])
    world.expect_phases(ours="Inqueue")
    world.wait_until_quiet(1)
    world.expect_phases(theirs=None)

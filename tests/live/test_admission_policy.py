"""The chart's ValidatingAdmissionPolicy, against tenants that hold a built-in role in one namespace."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from scheduler.kube.api import ApiError, path_of
from scheduler.kube.credentials import load_credentials
from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Client
from tests.support.helm import CHART, NAMESPACE, helm, render
from tests.support.live_world import eventually
from tests.support.objects import gang, node, pod, queue
from tests.support.steps import BOUND, NO_ROOM

HOME = "guarded"
WRITTEN = (names.ADMITTED_QUEUE, names.GANG_RUN, names.ELASTIC, names.RUN_MINIMUM, names.RUN_PRIORITY)
OTHERS = {"namespace": HOME, "schedulerName": "default-scheduler"}


@contextmanager
def holder_of(role, world):
    world.ensure_namespace(HOME)
    kubectl, options = world.sandbox.kubectl, ("--namespace", HOME)
    kubectl("create", "serviceaccount", role, *options)
    kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--serviceaccount={HOME}:{role}", *options)
    kubeconfig = world.sandbox.write_kubeconfig(role, kubectl("create", "token", role, *options).strip())
    with Client(load_credentials(kubeconfig)) as client:
        forged = pod("probe", namespace=HOME, annotations={names.ELASTIC: "true"})
        eventually(lambda: check_refused("Only Berth", rehearse, client, forged))
        yield client


@pytest.fixture(scope="module")
def tenant(shared_world):
    with holder_of("edit", shared_world) as client:
        yield client


@pytest.fixture(scope="module")
def owner(shared_world):
    """May do anything in its namespace, and so may also bind pods and write their status."""
    with holder_of("cluster-admin", shared_world) as client:
        yield client


def path(name=""):
    return path_of("pods", name, namespace=HOME)


def rehearse(client, manifest):
    return client.send("POST", path_of("pods", namespace=manifest["metadata"]["namespace"]) + "?dryRun=All", manifest)


def check_refused(words, write, *arguments):
    try:
        write(*arguments)
    except ApiError as error:
        assert error.status == 403 and words in str(error), error
    else:
        raise AssertionError("it was allowed")


def annotate(client, name, key, value, route=""):
    return client.send("PATCH", path(name) + route, {"metadata": {"annotations": {key: value}}})


def test_a_tenant_cannot_create_a_pod_with_what_berth_writes(world, tenant):
    for key in WRITTEN:
        for place in ({}, {"nodeName": "nosuch"}):
            forged = pod("forged", 100, namespace=HOME, annotations={key: "b"}, **place)
            check_refused(f"Only Berth sets or changes {key}, when it binds a pod. Remove", tenant.create, forged)


def test_a_tenant_cannot_change_what_berth_wrote_and_can_change_the_rest(world, tenant):
    world.create(queue(HOME), node("n1", 8), gang("g", 1, 1, namespace=HOME), pod("waits", 9, namespace=HOME))
    world.expect({"g-0": BOUND, "waits": NO_ROOM})
    for key in WRITTEN:
        for name in ("g-0", "waits"):
            check_refused(key, annotate, tenant, name, key, "7")
    check_refused("Leave that annotation as it is", annotate, tenant, "g-0", names.ADMITTED_QUEUE, None)
    check_refused(names.GANG_RUN, tenant.send, "PATCH", path("g-0"), {"metadata": {"annotations": None}})
    for value in ("other", None):
        check_refused(names.GANG, tenant.send, "PATCH", path("g-0"), {"metadata": {"labels": {names.GANG: value}}})

    harmless = {"labels": {"app": "x", names.QUEUE: "b"}, "annotations": {"note": "x"}, "finalizers": ["x.io/y"]}
    tenant.send("PATCH", path("g-0"), {"metadata": harmless})
    tenant.send("PATCH", path("g-0"), {"metadata": {"finalizers": None}})
    tenant.send("PATCH", path("waits"), {"metadata": {"labels": {names.GANG: "g"}}})
    assert world.get("Pod", "g-0")["metadata"]["annotations"][names.ADMITTED_QUEUE] == HOME


def test_a_tenant_may_not_bind_and_the_status_is_guarded_too(world, tenant, owner):
    world.create(pod("p", 1, namespace=HOME))
    world.expect({"p": NO_ROOM})
    binding = {"metadata": {"name": "p", "annotations": {names.ADMITTED_QUEUE: "b"}}, "target": {"name": "n1"}}
    nomination = {"status": {"nominatedNodeName": "n1"}}
    late = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2999-01-01T00:00:00Z"}
    for route in (path("p") + "/binding", path_of("bindings", namespace=HOME)):
        check_refused("is forbidden: User", tenant.send, "POST", route, binding)
    for client, words in ((tenant, "is forbidden: User"), (owner, "Only Berth")):
        check_refused(words, annotate, client, "p", names.RUN_PRIORITY, "7", "/status")
        check_refused(words, client.send, "PATCH", path("p") + "/status", nomination)
        check_refused(words, client.send, "PATCH", path("p") + "/status", {"status": {"conditions": [late]}})
    owner.send("PATCH", path("p") + "/status", {"status": {"message": "x"}})
    as_kubelet = f"--as=system:serviceaccount:{HOME}:cluster-admin", "--as-group=system:nodes"
    patch = "--subresource=status", "--patch", json.dumps({"status": {"conditions": [late]}})
    assert "patched" in world.sandbox.kubectl("patch", "pod", "p", "--namespace", HOME, *patch, *as_kubelet)


def check_usage_is_shown(cli):
    (default,) = cli("queues", "-o", "json")
    assert default["allocated"] is not None and not default["stale"]


def test_a_tenants_lease_cannot_pass_for_berths(world, tenant, cli):
    leases = path_of("leases", namespace=HOME, api="coordination.k8s.io/v1")
    usage = {"annotations": {names.DEFAULT_USAGE: "{}"}}
    check_refused(names.DEFAULT_USAGE, tenant.send, "POST", leases, {"metadata": {"name": "berth", **usage}})
    renewed = {"holderIdentity": "tenant", "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    tenant.send("POST", leases, {"metadata": {"name": "berth"}, "spec": renewed})
    try:
        eventually(lambda: check_usage_is_shown(cli))
        world.stop()
        assert cli("queues", "-o", "json")[0]["stale"]
        check_refused(names.DEFAULT_USAGE, tenant.send, "PATCH", f"{leases}/berth", {"metadata": usage})
    finally:
        tenant.send("DELETE", f"{leases}/berth")


def test_pods_of_other_schedulers_are_left_alone(world, tenant, owner):
    tenant.create(pod("other", gang="g", annotations=dict.fromkeys(WRITTEN, "1"), **OTHERS))
    owner.send("PATCH", path("other") + "/status", {"status": {"nominatedNodeName": "n1"}})
    owner.send("POST", path("other") + "/binding", {"metadata": {"name": "other"}, "target": {"name": "n1"}})
    tenant.send("PATCH", path("other"), {"metadata": {"annotations": None, "labels": None}})
    assert world.get("Pod", "other")["spec"]["nodeName"] == "n1"


def test_an_administrator_may_restore_a_pod_and_run_berth(world):
    world.start(kubeconfig=world.sandbox.write_kubeconfig("outside", world.sandbox.token, namespace=NAMESPACE))
    world.create(node("n1"), pod("restored", annotations={names.ADMITTED_QUEUE: "gone"}))
    world.expect({"restored": BOUND})
    assert world.get("Pod", "restored")["metadata"]["annotations"][names.ADMITTED_QUEUE] == "default"


def test_the_priority_class_is_for_berths_own_pods(world, tenant):
    for options in ({"namespace": HOME}, OTHERS, OTHERS | {"serviceAccountName": "berth"}):
        check_refused("is for Berth's own pods", tenant.create, pod("high", priorityClassName="berth", **options))
    deployment = world.client.get(path_of("deployments", "berth", namespace=NAMESPACE, api="apps/v1"))
    for account in ("berth", "one-with-no-rights-yet"):
        spec = deployment["spec"]["template"]["spec"] | {"serviceAccountName": account}
        own = rehearse(world.client, manifests.pod({"name": "own", "namespace": NAMESPACE}, spec))
        assert own["spec"]["priority"] == 1_000_000_000


def test_a_second_release_may_share_the_class_and_guards_all_its_profiles(world, tenant):
    options = {"kubeconfig": world.sandbox.kubeconfig}
    values = "--set=priorityClassName=berth,config.profiles[0].schedulerName=x,config.profiles[1].schedulerName=y"
    helm("install", "sharer", CHART, "-n", "sharer", "--create-namespace", values, **options)
    try:

        def check():
            assert len(world.client.get(path_of("pods", namespace="sharer"))["items"]) == 2
            for profile in "xy":
                forged = pod("forged", namespace=HOME, schedulerName=profile, annotations={names.ELASTIC: "true"})
                check_refused("sharer-berth", rehearse, tenant, forged)

        eventually(check)
    finally:
        helm("uninstall", "sharer", "-n", "sharer", **options)


def test_the_policy_can_be_left_out():
    assert "ValidatingAdmissionPolicy" not in render("--set=admissionPolicy.enabled=false")
    assert render("--set=admissionPolicy=null") == render()  # as after an upgrade with --reuse-values

"""PodGroups whose CRDs come and go, and their status."""

import json

import pytest
from ruamel.yaml import YAML

from scheduler.operator.group_status import MOST_WRITES
from tests.support import proxy as requests
from tests.support.helm import CHART, ROOT
from tests.support.live_world import sample
from tests.support.objects import node, pod
from tests.support.operators import PLUGINS, VOLCANO, member, pod_group
from tests.support.steps import BOUND, INCOMPLETE, End, Says

VOLCANO_CRD = "podgroups.scheduling.volcano.sh"
MISSING = Says(INCOMPLETE, "does not exist")


def members(api, group, count, **options):
    return [member(f"{group}-{index}", api, group, **options) for index in range(count)]


def is_volcano(request):
    return VOLCANO in request.path


def log_of(world):
    return world.berth.process.log.read_text()


@pytest.fixture
def install_volcano(sandbox):
    """Applies the chart's CRD, with these fields in its version. The test ends with the plain one installed."""

    def install(**fields):
        crd = YAML(typ="safe").load(CHART / "podgroups" / "volcano.yaml")
        crd["spec"]["versions"][0] |= fields
        sandbox.kubectl("apply", "--filename", "-", stdin=json.dumps(crd))
        sandbox.kubectl("wait", "--for=condition=Established", "crd", VOLCANO_CRD)

    yield install
    sandbox.kubectl("delete", "crd", VOLCANO_CRD, "--ignore-not-found")
    install()


def test_a_crd_goes_and_returns_as_another_projects(world, install_volcano):
    world.create(node("n1"), pod_group(VOLCANO, "g", minMember=2), member("g-0", VOLCANO, "g"))
    world.expect({"g-0": Says(INCOMPLETE, "1 of 2")})
    world.sandbox.kubectl("delete", "crd", VOLCANO_CRD)
    world.create(pod("plain"), member("g-1", VOLCANO, "g"))
    world.expect({"g-*": MISSING, "plain": BOUND})

    world.start()
    world.create(pod("after-a-restart"))
    world.expect({"after-a-restart": BOUND})
    assert '"warning"' not in log_of(world)
    install_volcano(subresources={"status": {}})
    world.create(pod_group(VOLCANO, "g", minMember=2))
    world.expect({"g-*": BOUND})
    world.expect_phases(g="Running")


def test_errors_are_not_absence_and_older_roles_stop_nothing_else(world, proxy):
    world.create(node("n1"), pod_group(VOLCANO, "g", minMember=2), member("g-0", VOLCANO, "g"))
    world.create(pod_group(PLUGINS, "hidden", minMember=1), member("hidden-0", PLUGINS, "hidden"))
    proxy.fail_once = {f"{VOLCANO}/podgroups": 503}
    proxy.refuse = lambda request: PLUGINS in request.path
    world.start("--no-leader-elect", kubeconfig=proxy.kubeconfig)
    world.expect({"g-0": Says(INCOMPLETE, "1 of 2"), "hidden-0": Says(INCOMPLETE, "may not read the PodGroups")})
    assert not proxy.fail_once
    proxy.refuse = requests.never
    world.expect({"hidden-0": BOUND})
    assert log_of(world).count("may not read these PodGroups") == 1

    proxy.refuse = is_volcano
    proxy.cut_watches()
    refusals = {"name": "scheduler_api_requests_total", "verb": "WATCH", "code": "403"}
    world.berth.process.wait_until(lambda: sample(world.berth, **refusals) >= 2)
    assert sample(world.berth, "scheduler_known_objects", stream=VOLCANO_CRD) == 1
    proxy.refuse = requests.never
    world.create(member("g-1", VOLCANO, "g"))
    world.expect({"g-*": BOUND})
    assert not any("g of scheduling.volcano.sh does not" in each["message"] for each in world.events("g-0"))


def test_each_phase_is_written_once_and_not_again_by_the_next_leader(world):
    world.create(node("n1"), [pod_group(api, name, minMember=2) for name, api in (("p", PLUGINS), ("v", VOLCANO))])
    world.create(pod_group(PLUGINS, "failing", minMember=1), members(PLUGINS, "failing", 1))
    world.create(members(PLUGINS, "p", 1), members(VOLCANO, "v", 1))
    world.expect_phases(p="Pending", v="Inqueue", failing="Running")
    world.create(members(PLUGINS, "p", 6)[1:], members(VOLCANO, "v", 6)[1:])
    world.expect({"*": BOUND})
    world.expect_phases(p="Running", v="Running")
    world.stop()
    End("failing-0", "Failed").run(world)
    world.start()
    world.expect_phases(failing="Failed")
    End("[pv]-*").run(world)
    world.expect_phases(p="Finished", v="Completed")
    world.wait_until_quiet(1)
    assert world.get("PodGroup", "v")["status"]["succeeded"] == 6
    assert sample(world.berth, "scheduler_api_requests_total", verb="PATCH") == 3


def test_berth_gives_way_to_a_controller_that_undoes_its_writes(world):
    world.create(node("n1"), pod_group(VOLCANO, "g", minMember=1), members(VOLCANO, "g", 1))
    for _ in range(MOST_WRITES):
        world.expect_phases(g="Running")
        world.patch("PodGroup", "g", {"status": {"phase": "Pending"}})
    world.wait_until_quiet(1)
    world.expect_phases(g="Pending")


def test_groups_with_another_schedulers_pods_or_none_are_untouched(world):
    other = {"schedulerName": "volcano"}
    world.create(node("n1"), members(VOLCANO, "theirs", 1, **other), member("waits", VOLCANO, "mixed", **other))
    world.create(member("runs", PLUGINS, "shared", nodeName="n1", **other))
    world.create([pod_group(VOLCANO, name, minMember=1) for name in ("theirs", "mixed", "empty")])
    world.create(pod_group(PLUGINS, "shared", minMember=1), members(VOLCANO, "mixed", 1), members(PLUGINS, "shared", 1))
    world.expect({"mixed-0": BOUND, "shared-0": BOUND})
    world.wait_until_quiet(1)
    world.expect_phases(theirs=None, mixed=None, shared=None, empty=None)
    world.delete("Pod", "waits")
    world.delete("Pod", "runs")
    world.expect_phases(theirs=None, mixed="Running", shared="Running", empty=None)


def test_the_recipes_for_moving_run(world):
    world.create(node("n1"))
    for name in ("from-volcano", "from-yunikorn"):
        world.sandbox.kubectl("apply", "--filename", ROOT / "manifests" / "examples" / "workloads" / f"{name}.yaml")
    world.expect({"from-volcano-*": {BOUND: 4}, "from-yunikorn-*": {BOUND: 4}})
    world.expect_phases(**{"from-volcano": "Running"})

"""What pods and PodGroups declare, in each dialect."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.engine.work.pod_groups import merge_declarations
from scheduler.kube.dialects import scheduler_plugins, volcano, yunikorn
from scheduler.kube.dialects.registry import BY_API, decode_declaration
from scheduler.kube.objects import PodObject
from scheduler.model.groups import Expected, Group
from scheduler.model.rules import NodeRules, Toleration
from scheduler.model.selectors import selector_of
from tests.support.objects import affinity, anti_affinity, expression, node_affinity, pod, spread
from tests.support.operators import (
    NATIVE,
    PLUGINS,
    REPLAYS,
    VOLCANO,
    Running,
    manifests_of,
    member,
    pod_group,
    task_groups,
)
from tests.support.steps import INCOMPLETE, INVALID, UNSUPPORTED

IN_PLUGINS, IN_VOLCANO = {scheduler_plugins.POD_GROUP: "g"}, {volcano.GROUP_NAME: "g"}
IN_TASK = {yunikorn.TASK_GROUP_NAME: "a"}
ONE_CPU = (("cpu", 1000), ("pods", 1))


def declared(manifest):
    return decode_declaration(msgspec.convert(manifest, PodObject))


def p(labels=None, annotations=None, **options):
    return pod("p", labels=labels, annotations=annotations, **options)


def carrying(groups, **annotations):
    text = groups if isinstance(groups, str) else json.dumps(groups)
    return p({"applicationId": "g"}, {yunikorn.TASK_GROUPS: text} | annotations)


def task(**fields):
    return {"name": "a", "minMember": 2, "minResource": {"cpu": "1"}} | fields


def api_of(manifest):
    return manifest["apiVersion"].partition("/")[0]


def decoded(manifest):
    return BY_API[api_of(manifest)].decode(manifest)


def settled(*manifests):
    declarations = [declared(each).membership for each in manifests if each["kind"] == "Pod"]
    objects = {api_of(each): decoded(each) for each in manifests if each["kind"] == "PodGroup"}
    return merge_declarations("g", declarations, objects)


def check_fault(fault, reason, words):
    assert fault.reason == reason and words in fault.message
    assert fault.message.isprintable() and len(fault.message) < 400


@pytest.mark.parametrize(
    ("manifest", "gang", "role", "queue", "refers_to"),
    [
        (p(), "", "", "", []),
        (p(gang="g", role="r", queue="q"), "g", "r", "q", []),
        (p(IN_PLUGINS, role="r", queue="q", minimum=2), "g", "r", "q", [PLUGINS]),
        (p({scheduler_plugins.POD_GROUP: ""}), "", "", "", []),
        (p({}, IN_VOLCANO | {volcano.TASK: "r", volcano.QUEUE_NAME: "q"}), "g", "r", "q", [VOLCANO]),
        (p({volcano.TASK: "r"}, {"scheduling.volcano.sh/group-name": "g"}), "g", "r", "", [VOLCANO]),
        (p({}, {volcano.QUEUE_NAME: "default"}, queue="q"), "", "", "q", []),
        (p({}, {"volcano.sh/network-topology-mode": "Soft"}), "", "", "", []),
        (p({}, {"volcano.sh/numa-topology-policy": "best-effort"}), "", "", "", []),
        (p(schedulingGroup={"podGroupName": "g"}), "g", "", "", [NATIVE]),
        (p(IN_PLUGINS, IN_VOLCANO, gang="g"), "g", "", "", [PLUGINS, VOLCANO]),
        (p({yunikorn.APP_ID: "g", "applicationId": "x"}, IN_TASK | {yunikorn.APP_ID: "y"}), "g", "a", "", []),
        (p({"applicationId": "x"}, IN_TASK | {yunikorn.APP_ID: "g"}), "g", "a", "", []),
        (p({"spark-app-selector": "g", "queue": "q"}, IN_TASK), "g", "a", "q", []),
        (p({}, IN_TASK, gang="g"), "g", "a", "", []),
        (p({"applicationId": "alone", "queue": "q"}), "", "", "q", []),
        (p({"queue": "root.x"}, {yunikorn.QUEUE: "root.Org.Team"}), "", "", "team", []),
        (p({"queue": "root.org.team"}), "", "", "team", []),
        (p({yunikorn.QUEUE: "root.default"}), "", "", "", []),
        (p({"queue": "emails", "spark-app-selector": "x"}, IN_VOLCANO), "g", "", "", [VOLCANO]),
    ],
)
def test_what_a_pod_declares(manifest, gang, role, queue, refers_to):
    read = declared(manifest)
    assert ((read.membership.gang.name, read.membership.role) if read.membership else ("", "")) == (gang, role)
    assert (read.queue, read.fault) == (queue, None)
    assert (read.membership.refers_to if gang else ()) == tuple(api.partition("/")[0] for api in refers_to)


@pytest.mark.parametrize(
    ("manifest", "reason", "words"),
    [
        (p(IN_PLUGINS, {volcano.GROUP_NAME: "h"}), INVALID, "disagree on its gang: g, h"),
        (p(IN_PLUGINS, gang="h"), INVALID, "disagree on its gang: g, h"),
        (p({}, IN_VOLCANO | {volcano.TASK: "a"}, role="b"), INVALID, "disagree on its role: a, b"),
        (p({yunikorn.QUEUE: "root.a"}, queue="b"), INVALID, "disagree on its queue: a, b"),
        (p(IN_PLUGINS, minimum="many"), INVALID, "min-members"),
        (p({}, {volcano.GROUP_NAME: "g" * 254}), INVALID, "at most 253"),
        (p({}, {volcano.QUEUE_NAME: "\x1b[2J"}), INVALID, "printable"),
        (p({}, IN_TASK), INVALID, yunikorn.APP_ID),
        (p({"applicationId": "yunikorn-default-autogen"}, IN_TASK), INVALID, yunikorn.APP_ID),
        (p({}, {"volcano.sh/network-topology-highest-tier": "1"}), UNSUPPORTED, "network topology"),
        (p({}, {"volcano.sh/numa-topology-policy": "single-numa-node"}), UNSUPPORTED, "numa"),
        (p(workloadRef={"name": "w"}), UNSUPPORTED, "workloadRef"),
        (p(schedulingGroup={}), UNSUPPORTED, "schedulingGroup"),
        (carrying("[{"), INVALID, "task-groups cannot be read"),
        (carrying("[" * 30_000 + "]" * 30_000), INVALID, "task-groups cannot be read"),
        (carrying(" " * 65_537), INVALID, "limit is 65536"),
        (carrying({}), INVALID, "array"),
        (carrying([{"name": "a", "minMember": 1}]), INVALID, "minResource"),
        (carrying([task(minMember=-1)]), INVALID, "minMember"),
        (carrying([task(minResource={"cpu": "lots"})]), INVALID, "'lots' is not a quantity"),
        (carrying([task(minResource={f"x.io/{n}": 1 for n in range(65)})]), INVALID, "limit is 64"),
        (carrying([task(), task()]), INVALID, "a name of its own"),
        (carrying([task(name="")]), INVALID, "a name of its own"),
        (carrying([task(name=str(n)) for n in range(65)]), INVALID, "<= 64"),
        (carrying([task(name=name, minMember=60_000) for name in "ab"]), INVALID, "limit is 10000"),
        (carrying([task(tolerations=[{}] * 257)]), INVALID, "larger than a pod's"),
        (
            carrying([task(affinity=node_affinity({"matchExpressions": [expression("k", "Gt", "9" * 5000)]}))]),
            INVALID,
            "larger than a pod's",
        ),
        (carrying([task(affinity=affinity({"a": "b"}))]), UNSUPPORTED, "pod affinity"),
        (carrying([task(affinity=anti_affinity({"a": "b"}))]), UNSUPPORTED, "anti-affinity"),
        (carrying([task(topologySpreadConstraints=spread({"a": "b"}))]), UNSUPPORTED, "spread"),
    ],
)
def test_a_pod_that_is_refused(manifest, reason, words):
    check_fault(declared(manifest).fault, reason, words)


@pytest.mark.parametrize(
    ("groups", "rules"),
    [
        ([task()], NodeRules()),
        ([task(), task(name="scales to nothing", minMember=0)], NodeRules()),
        ([task(nodeSelector={}, tolerations=[], affinity={}, labels={"a": "b"})], NodeRules()),
        ([{"Name": "a", "MinMember": 2, "MinResource": {"cpu": 1.0}, "Affinity": None}], NodeRules()),
        (
            [task(nodeSelector={"a": "b"}, tolerations=[{"key": "k"}])],
            NodeRules(selector_of({"a": "b"}), tolerations=(Toleration("k"),)),
        ),
    ],
)
def test_task_groups_size_the_room_and_set_no_minimum(groups, rules):
    policy = {yunikorn.POLICY: "gangSchedulingStyle=Hard placeholderTimeoutInSeconds=30"}
    expected = (Expected("a", 2, ONE_CPU, rules),)
    assert declared(carrying(groups, **policy)).membership.inline == Group(
        total=(("cpu", 2000), ("pods", 2)), expected=expected, timeout=30
    )


def test_a_member_of_a_task_group_is_one_pod_whatever_it_asks():
    asked = {"cpu": "1", "pods": 0, "requests.pods": 0}
    assert declared(carrying([task(minResource=asked)])).membership.inline.expected[0].requests == ONE_CPU


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cpu", "key", "\n"]), inner),
    max_leaves=4,
)


@given(st.sampled_from(["name", "minMember", "minResource", "nodeSelector", "tolerations", "affinity"]), JSON)
def test_any_value_in_a_task_group_is_read_or_refused(field, value):
    read = declared(carrying([task(**{field: value})]))
    assert read.membership.gang.name == "g"
    if read.fault:
        check_fault(read.fault, INVALID, "task-groups")


def test_pods_with_the_same_task_groups_share_a_membership():
    first, second = (declared(carrying(task_groups(a=2))) for _ in range(2))
    assert first.membership is second.membership


QUOTA_STYLE = {"cpu": "2", "requests.cpu": "2", "limits.cpu": "8", "count/pods": "2", "requests.nvidia.com/gpu": 1}


@pytest.mark.parametrize(
    ("api", "spec", "group"),
    [
        (PLUGINS, {}, Group()),
        (
            PLUGINS,
            {"minMember": 2, "minResources": {"cpu": "500m", "memory": "0"}, "scheduleTimeoutSeconds": 60},
            Group(2, total=(("cpu", 500),), timeout=60),
        ),
        (VOLCANO, {"queue": "default", "networkTopology": {"mode": "soft"}, "subGroupPolicy": []}, Group()),
        (VOLCANO, {"queue": "q", "priorityClassName": "high"}, Group(queue="q", priority_class="high")),
        (VOLCANO, {"minResources": QUOTA_STYLE}, Group(total=(("cpu", 2000), ("nvidia.com/gpu", 1)))),
        (VOLCANO, {"minMember": 3, "minTaskMember": {"b": 2, "a": 1, "c": 0}}, Group(3, (("a", 1), ("b", 2)))),
        (VOLCANO, {"minMember": 2, "minTaskMember": {"a": 1, "b": 2}}, Group(2)),
        (NATIVE, {"schedulingPolicy": {"gang": {"minCount": 4}}, "disruptionMode": {"single": {}}}, Group(4)),
        (NATIVE, {"schedulingPolicy": {"basic": {}}, "priorityClassName": "high"}, Group(priority_class="high")),
    ],
)
def test_what_a_pod_group_declares(api, spec, group):
    assert decoded(pod_group(api, "g", **spec)) == group


@pytest.mark.parametrize(
    ("api", "spec", "reason", "words"),
    [
        (PLUGINS, {"minMember": 100_001}, INVALID, "<= 100000"),
        (PLUGINS, {"minResources": {"cpu": "-1"}}, INVALID, "not a quantity"),
        (VOLCANO, {"minTaskMember": {str(n): 1 for n in range(65)}}, INVALID, "<= 64"),
        (VOLCANO, {"queue": "a\n"}, INVALID, "queue"),
        (VOLCANO, {"networkTopology": {"highestTierAllowed": 1}}, UNSUPPORTED, "networkTopology"),
        (VOLCANO, {"subGroupPolicy": [{"subGroupSize": 2}]}, UNSUPPORTED, "subGroupPolicy"),
        (NATIVE, {"schedulingConstraints": {"topology": [{"key": "rack"}]}}, UNSUPPORTED, "schedulingConstraints"),
        (NATIVE, {"resourceClaims": [{"name": "c"}]}, UNSUPPORTED, "resourceClaims"),
        (NATIVE, {"parentCompositePodGroupName": "all"}, UNSUPPORTED, "parent"),
        (NATIVE, {"disruptionMode": {"all": {}}}, UNSUPPORTED, "disruptionMode"),
        (NATIVE, {"disruptionMode": "PodGroup"}, UNSUPPORTED, "disruptionMode"),
    ],
)
def test_a_pod_group_that_is_refused(api, spec, reason, words):
    check_fault(decoded(pod_group(api, "g", **spec)).fault, reason, words)


TWO = pod_group(VOLCANO, "g", minMember=2, minTaskMember={"a": 1}, queue="q")


@pytest.mark.parametrize(
    ("manifests", "group"),
    [
        ([p({}, IN_VOLCANO, minimum=2, queue="q"), TWO], Group(2, (("a", 1),))),
        ([p(IN_PLUGINS, IN_VOLCANO), TWO], Group(2, (("a", 1),))),
        ([p(IN_PLUGINS), pod_group(PLUGINS, "g"), TWO], Group(1)),
        ([p(IN_PLUGINS, role="a", role_minimum=3), pod_group(PLUGINS, "g")], Group(3, (("a", 3),))),
        (
            [p({"applicationId": "g"}, IN_TASK), carrying(task_groups(a=1)), carrying(task_groups(a=5))],
            Group(1, total=ONE_CPU, expected=(Expected("a", 1, ONE_CPU),)),
        ),
    ],
)
def test_declarations_that_add_up(manifests, group):
    assert settled(*manifests) == group


@pytest.mark.parametrize(
    ("manifests", "reason", "words"),
    [
        ([p(IN_PLUGINS), TWO], INCOMPLETE, "PodGroup g of scheduling.x-k8s.io does not exist"),
        ([p({}, IN_VOLCANO, minimum=3), TWO], INVALID, "its minimum: 2, 3"),
        ([member("p", VOLCANO, "g", "a", role_minimum=2), TWO], INVALID, "minimum of role a: 1, 2"),
        ([p(IN_PLUGINS, IN_VOLCANO), pod_group(PLUGINS, "g", minMember=3), TWO], INVALID, "its minimum: 2, 3"),
        ([p({}, IN_VOLCANO), pod_group(VOLCANO, "g", networkTopology={})], UNSUPPORTED, "PodGroup g"),
    ],
)
def test_declarations_that_do_not(manifests, reason, words):
    check_fault(settled(*manifests).fault, reason, words)


@pytest.mark.parametrize("replay", REPLAYS.values(), ids=REPLAYS)
def test_an_operators_objects_are_one_gang_that_can_start_and_has_room_for_the_rest(replay):
    members = [declared(each) for each in manifests_of(replay) if each["kind"] == "Pod"]
    (gang,) = {each.membership.gang.name for each in members}
    assert not any(each.fault for each in members)
    assert {each["metadata"]["name"] for each in manifests_of(replay) if each["kind"] == "PodGroup"} <= {gang}

    pause = next((index for index, step in enumerate(replay) if isinstance(step, Running)), len(replay))
    first = manifests_of(replay[:pause])
    group = settled(*first)
    assert (group.fault, group.queue) == (None, "")
    assert group.minimum <= sum(each["kind"] == "Pod" for each in first)
    assert group.minimum == len(members) or dict(group.total)["cpu"] == 1000 * len(members)

from scheduler.kube.dialects import volcano, yunikorn
from scheduler.sandbox.manifests import GPU
from tests.support.objects import node, pod, pods, queue, taint
from tests.support.operators import PLUGINS, VOLCANO, member, pod_group, task_groups
from tests.support.steps import (
    AT_LIMIT,
    BOUND,
    GONE,
    INCOMPLETE,
    INVALID,
    NO_ROOM,
    NOT_ITS_TURN,
    Create,
    Delete,
    End,
    Expect,
    On,
    Patch,
    Restart,
    Says,
)


def members(group, count, api=PLUGINS, prefix=None, **options):
    return [member(f"{prefix or group}-{n}", api, group, **options) for n in range(count)]


def driver(name, cpus=5, **resources):
    return [
        pod_group(PLUGINS, name, minMember=1, minResources={"cpu": cpus, **resources}),
        member(f"driver-{name}", PLUGINS, name),
    ]


def task(name, application, role, groups="", **options):
    annotations = {yunikorn.TASK_GROUP_NAME: role} | ({yunikorn.TASK_GROUPS: groups} if groups else {})
    return pod(name, cpu=1, labels={yunikorn.APP_ID: application}, annotations=annotations, **options)


def priority_class(name, value):
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}


SCENARIOS = {
    "a PodGroup comes after its pods, changes and goes": [
        Create(node("n1", cpu=4), members("g", 3)),
        Expect({"g-*": Says(INCOMPLETE, "The PodGroup g of scheduling.x-k8s.io does not exist")}),
        Create(pod_group(PLUGINS, "g", minMember=4)),
        Expect({"g-*": Says(INCOMPLETE, "lower its PodGroup's minimum")}),
        Patch("PodGroup", "g", {"spec": {"minMember": 3}}),
        Expect({"g-*": BOUND}),
        Delete("g", "PodGroup"),
        Create(member("late", PLUGINS, "g")),
        Expect({"g-*": BOUND, "late": Says(INCOMPLETE, "does not exist")}),
    ],
    "Volcano's task minimums and queue": [
        Create(node("n1", cpu=8), queue("team", limit={"cpu": 3}, namespaces=["*"])),
        Create(pod_group(VOLCANO, "g", minMember=3, minTaskMember={"ps": 1}, queue="team")),
        Create(members("g", 3, VOLCANO, task="worker")),
        Expect({"g-*": Says(INCOMPLETE, "role ps lacks 1")}),
        Create(member("ps", VOLCANO, "g", "ps"), member("stray", VOLCANO, "g", queue="other")),
        Expect({"ps": BOUND, "g-*": {BOUND: 2, AT_LIMIT: 1}, "stray": Says(INVALID, "its queue: other, team")}),
    ],
    "a PodGroup's priority class is its pods', also once the group has gone": [
        Create(node("n1", cpu=2), pods("low", 2, cpu=1)),
        Expect({"low-*": BOUND}),
        Create(pod_group(VOLCANO, "g", minMember=2, priorityClassName="of-a-group"), members("g", 2, VOLCANO)),
        Expect({"g-*": Says(INVALID, "priority class of-a-group")}),
        Create(priority_class("of-a-group", 100)),
        Expect({"g-*": BOUND, "low-*": GONE}),
        Delete("g", "PodGroup"),
        Restart(pod("middle", cpu=1, priority=10)),
        Expect({"middle": NO_ROOM, "g-*": {BOUND: 2}}),
        Create(pod("high", cpu=1, priority=1000)),
        Expect({"high": BOUND, "g-*": GONE}),
    ],
    "two dialects that disagree on a pod": [
        Create(node("n1"), pod("p", gang="a", minimum=1, annotations={volcano.GROUP_NAME: "b"})),
        Expect({"p": Says(INVALID, "its gang: a, b")}),
    ],
    "of eight drivers one starts, and its executors fit, also after a restart": [
        Create(node("n1", cpu=8), [driver(name) for name in "abcdefgh"]),
        Expect({"driver-a": BOUND, "driver-[b-h]": NOT_ITS_TURN}),
        Restart(pod("small", cpu=4)),
        Expect({"driver-[b-h]": NOT_ITS_TURN, "small": NOT_ITS_TURN}),
        Create(members("a", 4, prefix="executor")),
        Expect({"executor-*": BOUND, "driver-[b-h]": Says(NO_ROOM, "it needs 5 cpu at once"), "small": NO_ROOM}),
        Delete("small"),
        End("executor-*"),
        End("driver-a"),
        Expect({"driver-b": BOUND, "driver-[c-h]": NOT_ITS_TURN}),
    ],
    "quota is held for executors too, and given back when the driver ends": [
        Create(node("n1", cpu=64), queue("default", limit={"cpu": 6}), driver("a"), pod("other", cpu=2)),
        Expect({"driver-a": BOUND, "other": AT_LIMIT}),
        Create(members("a", 6, prefix="executor")),
        Expect({"executor-*": {BOUND: 5, AT_LIMIT: 1}}),
        Delete("executor-*"),
        Delete("other"),
        Create(driver("b", 4), pod("next", cpu=2)),
        Expect({"driver-b": BOUND, "next": AT_LIMIT}),
        End("driver-b", "Failed"),
        Expect({"next": BOUND}),
    ],
    "room for executors of unknown size is kept in one piece": [
        Restart(node("n1", cpu=2), node("n2", cpu=3), node("n3", cpu=4), driver("a"), pods("filler", 9, cpu=1)),
        Expect({"filler-*": {BOUND: 4, NOT_ITS_TURN: 5}}),
        Create(pod("executor", cpu=4, labels={"scheduling.x-k8s.io/pod-group": "a"})),
        Expect({"executor": On("n3")}),
    ],
    "executors' GPUs are held on nodes that the driver may not use": [
        Create(node("small", cpu=2), node("large", 2, cpu=8, taints=[taint("gpu")]), driver("a", 3, **{GPU: 2})),
        Create(pod("rival", 1, tolerations=[{"operator": "Exists"}])),
        Expect({"driver-a": On("small"), "rival": NOT_ITS_TURN}),
    ],
    "a total that its pods add up to holds nothing more": [
        Create(node("n1", cpu=4), pod_group(PLUGINS, "g", minMember=3, minResources={"cpu": 3}), members("g", 3)),
        Create(pod("other", cpu=1)),
        Expect({"*": BOUND}),
    ],
    "task groups on the driver alone hold room for each role": [
        Create(
            node("n1", cpu=4), [task(f"driver-{n}", f"app{n}", "driver", task_groups(driver=1, worker=2)) for n in "ab"]
        ),
        Expect({"driver-a": BOUND, "driver-b": NOT_ITS_TURN}),
        Create(pods("filler", 2, cpu=1), [task(f"worker-{n}", "appa", "worker") for n in range(3)]),
        Expect({"worker-*": {BOUND: 2, NO_ROOM: 1}, "filler-*": {BOUND: 1, NO_ROOM: 1}, "driver-b": NO_ROOM}),
    ],
    "a task group starts whole, and is preempted whole": [
        Create(node("n1", cpu=2), [task(f"g-{n}", "g", "worker", task_groups(worker=3)) for n in range(3)]),
        Expect({"g-*": NO_ROOM}),
        Create(node("n2", cpu=1)),
        Expect({"g-*": BOUND}),
        Create(pod("high", cpu=1, priority=10)),
        Expect({"high": BOUND, "g-*": GONE}),
    ],
    "a driver preempts for its executors too": [
        Create(node("n1", cpu=6), pods("low", 6, cpu=1)),
        Expect({"low-*": BOUND}),
        Create(task("driver", "app", "driver", task_groups(driver=1, worker=2), priority=10)),
        Expect({"driver": BOUND, "low-*": {BOUND: 3}}),
        Create(pod("again", cpu=1)),
        Expect({"again": NOT_ITS_TURN}),
    ],
}

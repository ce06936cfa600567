"""Berth's own defence. These pods are written by an administrator, whom the admission policy lets through."""

from scheduler.model import names
from tests.scenarios.shorthand import HIGH, on, team
from tests.support.objects import GPU, gang, node, pod, pods, queue
from tests.support.operators import PLUGINS, VOLCANO, pod_group
from tests.support.steps import AT_LIMIT, BOUND, GONE, INVALID, NO_ROOM, Create, Delete, Expect, Patch, Restart, Says

SHARED = {"namespaces": ["a", "b"]}


def annotate(name, **values):
    keys = {"queue": names.ADMITTED_QUEUE, "priority": names.RUN_PRIORITY}
    return Patch("Pod", name, {"metadata": {"annotations": {keys[key]: value for key, value in values.items()}}})


def charged_to(name):
    return {"annotations": {names.ADMITTED_QUEUE: name}}


def priority_class(name, value, labels=None):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value}


def b_is_untouched_by(*intruders, **terms):
    """b's pod is within its guarantee, and c wants its node."""
    return [
        Create(queue("b", guaranteed={GPU: 8}, **terms), queue("c", guaranteed={GPU: 8})),
        Create(node("n1", 8), node("n2", 8), team("b", 1, 8, **on("n1"))),
        Expect({"b-0": BOUND}),
        Create(*intruders),
        Create(team("c", 1, 8, **on("n1"))),
        Expect({"c-0": Says(NO_ROOM, "not enough free"), "b-0": BOUND}),
        Restart(pod("later", 8, namespace="c", **on("n1"))),
        Expect({"later": Says(NO_ROOM, "not enough free"), "b-0": BOUND}),
    ]


def gang_is_reclaimed_despite(*member):
    """a's gang borrows n1. The other member is charged to a queue that is within its guarantee."""
    return [
        Create(queue("a"), queue("safe", guaranteed={GPU: 1}, **SHARED), queue("c", guaranteed={GPU: 8})),
        Create(node("n1", 8), node("n2", 1), gang("g", 2, 4, namespace="a", queue="a")),
        Expect({"g-*": BOUND}),
        Create(*member),
        Expect({"shield": BOUND}),
        Create(team("c", 1, 8)),
        Expect({"c-0": BOUND, "g-*": GONE, "shield": BOUND}),
    ]


SHIELD = {"namespace": "a", "gang": "g", "minimum": 3}
DIRECT = pod("direct", priorityClassName="other-berth")
DIRECT["spec"]["priority"] = 1_000_000_000  # admission fills this in, and the bare engine has none

SCENARIOS = {
    "a pod cannot charge itself to another's queue": b_is_untouched_by(
        pod("ghost", 100, namespace="a", nodeName="nosuch", **charged_to("b")),
        pod("real", 8, namespace="a", nodeName="n2", **charged_to("b")),
    ),
    "a pod that cannot run costs a shared queue nothing": b_is_untouched_by(
        pod("ghost", 100, namespace="a", nodeName="nosuch", **charged_to("b")),
        pod("vast", 100, namespace="a", nodeName="n2"),
        **SHARED,
    ),
    "a rewritten charge stays where it was": [
        Create(queue("org", namespaces=["a"]), queue("a", parent="org", limit={GPU: 5}), queue("b")),
        Create(node("n1", 8), team("a", 5)),
        Expect({"a-*": BOUND}),
        *(annotate(f"a-{n}", queue=name) for n, name in enumerate(["b", "default", "org", "nosuch", None])),
        Create(pod("more", 1, namespace="a")),
        Expect({"more": AT_LIMIT}),
        Restart(pod("after", 1, namespace="a")),
        Expect({"more": AT_LIMIT, "after": AT_LIMIT}),
    ],
    "the pods of a deleted queue return to it after a restart": [
        Create(queue("a", limit={GPU: 1}), node("n1", 8), team("a", 1)),
        Expect({"a-0": BOUND}),
        Delete("a", "Queue"),
        Restart(),
        Create(queue("a", limit={GPU: 1}), pod("more", 1, namespace="a")),
        Expect({"more": AT_LIMIT}),
    ],
    "a run-priority that no group could give has no effect": [
        Create(node("n1", 8), pod_group(PLUGINS, "g", minMember=1)),
        Create(pods("low", 2, 4, labels={"scheduling.x-k8s.io/pod-group": "g"})),
        Expect({"low-*": BOUND}),
        annotate("low-0", priority="2000000000"),
        annotate("low-1", priority="1000000000"),
        Restart(pod("high", 8, **HIGH)),
        Expect({"high": BOUND, "low-*": GONE}),
    ],
    "a pre-bound member under another queue shields no gang": gang_is_reclaimed_despite(
        pod("shield", 1, nodeName="n2", **SHIELD, **charged_to("safe"))
    ),
    "a later member under another queue shields no gang": gang_is_reclaimed_despite(
        pod("shield", 1, queue="safe", **SHIELD)
    ),
    "a pre-bound member of high priority shields no gang": [
        Create(node("n1", 8), gang("g", 2, 4)),
        Expect({"g-*": BOUND}),
        Create(pod("shield", gang="g", nodeName="n1", **HIGH), pod("high", 8, **HIGH)),
        Expect({"high": BOUND, "g-*": GONE, "shield": BOUND}),
    ],
    "a PodGroup cannot name the class of Berth's own pods": [
        Create(node("n1"), priority_class("other-berth", 1_000_000_000, {"app.kubernetes.io/name": "berth"})),
        Create(pod_group(VOLCANO, "g", minMember=1, priorityClassName="other-berth")),
        Create(pod("member", annotations={"scheduling.k8s.io/group-name": "g"})),
        Create(DIRECT),
        Expect({"member": Says(INVALID, "priority class other-berth"), "direct": Says(INVALID, "Berth's own pods")}),
    ],
}

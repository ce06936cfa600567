from tests.scenarios.shorthand import on
from tests.support.objects import anti_affinity, expression, foreign, gang, node, node_affinity, pod, pods, taint
from tests.support.steps import BOUND, NO_ROOM, UNSUPPORTED, Create, Delete, Expect, On, Patch, Restart, Says

NODES = [
    node("a", labels={"zone": "east", "cores": "4"}),
    node("b", labels={"zone": "west", "cores": "16", "ssd": ""}),
    node("c"),
]


def wanting(name, *expressions, **options):
    return pod(name, affinity=node_affinity({"matchExpressions": list(expressions)}), **options)


SCENARIOS = {
    "node selectors and every affinity operator": [
        Create(NODES, pod("selector", nodeSelector={"zone": "west"}), pod("nowhere", nodeSelector={"zone": "north"})),
        Create(
            wanting("in", expression("zone", "In", "west", "north")),
            wanting("not-in", expression("zone", "NotIn", "east", "west")),
            wanting("exists", expression("ssd", "Exists")),
            wanting("absent", expression("cores", "DoesNotExist")),
            wanting("gt", expression("cores", "Gt", "4")),
            wanting("lt", expression("cores", "Lt", "16")),
            wanting("both", expression("ssd", "Exists"), nodeSelector={"zone": "east"}),
            pod("field", affinity=node_affinity({"matchFields": [expression("metadata.name", "In", "c")]})),
            pod("either", affinity=node_affinity({}, {"matchExpressions": [expression("zone", "In", "west")]})),
        ),
        Expect(
            dict.fromkeys(["selector", "in", "exists", "gt", "either"], On("b"))
            | dict.fromkeys(["not-in", "absent", "field"], On("c"))
            | {"lt": On("a"), "both": NO_ROOM, "nowhere": Says(NO_ROOM, "no node matches the node selector")}
        ),
        Patch("Node", "c", {"metadata": {"labels": {"zone": "north"}}}),
        Expect({"nowhere": On("c")}),
    ],
    "taints and tolerations": [
        Create(node("n1", taints=[taint("gpu", value="a100"), taint("soft", "PreferNoSchedule")]), pod("plain")),
        Create(
            pod("ok-equal", tolerations=[{"key": "gpu", "value": "a100"}]),
            pod("ok-exists", tolerations=[{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]),
            pod("ok-all", tolerations=[{"operator": "Exists"}]),
            pod("wrong-value", tolerations=[{"key": "gpu", "value": "t4"}]),
            pod("wrong-effect", tolerations=[{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]),
        ),
        Expect({"ok-*": BOUND, "wrong-*": NO_ROOM, "plain": Says(NO_ROOM, "1 with the untolerated taint gpu")}),
        Patch("Node", "n1", {"spec": {"taints": None}}),
        Expect({"*": BOUND}),
    ],
    "a cordon": [
        Create(node("n1", unschedulable=True), pod("plain")),
        Create(pod("tolerant", tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}])),
        Expect({"plain": Says(NO_ROOM, "1 cordoned"), "tolerant": BOUND}),
        Patch("Node", "n1", {"spec": {"unschedulable": False}}),
        Expect({"plain": BOUND}),
    ],
    "a message follows its cause": [
        Create(node("n1"), pod("p", nodeSelector={"pool": "gpu"})),
        Expect({"p": Says(NO_ROOM, "no node matches")}),
        Create(node("n2", labels={"pool": "gpu"}, taints=[taint("gpu")])),
        Expect({"p": Says(NO_ROOM, "untolerated taint")}),
    ],
    "pack fills one node before the next": [
        Create(node("n1", 8), node("n2", 8), pods("p", 5, 2)),
        Expect({"p-*": {On("n1"): 4, On("n2"): 1}}),
    ],
    "a running pod's anti-affinity keeps matching pods out of its domain": [
        Restart(
            node("n1", 1, labels={"zone": "east"}),
            node("n2", 1, labels={"zone": "east"}),
            node("n3", 1),
            foreign("loner", "n1", affinity=anti_affinity({"app": "x"}, "zone")),
            pods("x", 2, 1, labels={"app": "x"}),
            pod("elsewhere", labels={"app": "x"}, namespace="two", **on("n1")),
        ),
        Expect({"x-0": On("n3"), "x-1": Says(NO_ROOM, "2 ruled out by pod anti-affinity"), "elsewhere": On("n1")}),
        Delete("loner"),
        Expect({"x-1": BOUND}),
    ],
    "a missing toleration is named, not the size of the other nodes": [
        Create(node("gpu", 8, taints=[taint("nvidia.com/gpu")]), node("cpu"), pod("p", 1)),
        Expect({"p": Says(NO_ROOM, "untolerated taint, of those large enough. Of 2 nodes: 1 too small, 1 with the")}),
    ],
    "a gang that could never fit is not told to wait": [
        Create(node("n1", 8), node("n2", 8), node("wide", cpu=128), gang("g", 4, 8), pod("odd", 1, cpu=100)),
        Expect({"g-*": Says(NO_ROOM, "too few, even when empty"), "odd": Says(NO_ROOM, "no node is large enough")}),
    ],
    "a message follows the resource that is short": [
        Create(node("n1", 8, cpu=8), foreign("gpus", "n1", 8), foreign("cpus", "n1", cpu=4), pod("p", 1, cpu=8)),
        Expect({"p": Says(NO_ROOM, "not enough free nvidia.com/gpu")}),
        Delete("gpus"),
        Expect({"p": Says(NO_ROOM, "not enough free cpu")}),
    ],
    "hard requirements that Berth cannot evaluate are never ignored": [
        Create(
            node("n1"),
            pod("no-device", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
            pod("scratch", volumes=[{"name": "tmp", "emptyDir": {}}]),
        ),
        Expect({"no-*": UNSUPPORTED, "no-device": Says(UNSUPPORTED, "DRA"), "scratch": BOUND}),
    ],
}

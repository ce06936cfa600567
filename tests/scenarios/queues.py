from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import team
from tests.support.objects import foreign, gang, node, pod, queue
from tests.support.steps import AT_LIMIT, BOUND, INVALID, NO_ROOM, Create, Delete, End, Expect, Patch, Restart, Says


def all_waiting_then(*nodes):
    return [Expect({"*": NO_ROOM}), Create(*nodes)]


def bound(count, of):
    return {BOUND: count, NO_ROOM: of - count}


SCENARIOS = {
    "a parent's limit covers its children": [
        Create(queue("org", limit={GPU: 4}), queue("a", parent="org"), queue("b", parent="org")),
        Restart(node("n1", 8), team("a", 4), team("b", 4)),
        Expect({"a-*": {BOUND: 2, AT_LIMIT: 2}, "b-*": {BOUND: 2, AT_LIMIT: 2}, "b-3": Says(AT_LIMIT, "Queue org")}),
        End("a-0"),
        Expect({"a-2": BOUND, "a-3": AT_LIMIT, "b-[23]": AT_LIMIT}),
        Patch("Queue", "org", {"spec": {"limit": None}}),
        Expect({"*": BOUND}),
    ],
    "shares are re-read after each start, and leave out cordoned nodes": [
        Create(queue("a"), queue("b"), node("n1", 4), node("big", 100, unschedulable=True), team("a", 2)),
        Expect({"a-*": BOUND}),
        Restart(pod("a-more", 1, namespace="a"), team("b", 2)),
        Expect({"a-more": NO_ROOM, "b-*": BOUND}),
    ],
    "weights divide the cluster": [
        Create(queue("a", weight=3), queue("b"), team("a", 8), team("b", 8)),
        *all_waiting_then(node("n1", 8)),
        Expect({"a-*": bound(6, of=8), "b-*": bound(2, of=8)}),
    ],
    "shares are taken from the root down": [
        Create(queue("org"), queue("a", parent="org"), queue("b", parent="org"), queue("c")),
        Create(team("a", 6), team("b", 6), team("c", 6)),
        *all_waiting_then(node("n1", 8)),
        Expect({"a-*": bound(2, of=6), "b-*": bound(2, of=6), "c-*": bound(4, of=6)}),
    ],
    "the dominant resource counts": [
        Create(queue("a"), queue("b"), team("a", 5, 0, cpu=1, asks={"memory": "4Gi"})),
        Create(team("b", 5, 0, cpu=3, asks={"memory": "1Gi"})),
        *all_waiting_then(node("n1", cpu=9, memory="18Gi")),
        Expect({"a-*": bound(3, of=5), "b-*": bound(2, of=5)}),
    ],
    "a guarantee goes before weight and priority": [
        Create(queue("a", weight=100), queue("b", guaranteed={GPU: 6}), team("a", 8, priority=10), team("b", 8)),
        *all_waiting_then(node("n1", 8)),
        Expect({"a-*": bound(2, of=8), "b-*": bound(6, of=8)}),
    ],
    "a child may use its parent's guarantee, which covers its siblings'": [
        Create(queue("org"), queue("idle", parent="org", guaranteed={GPU: 6}), queue("a", parent="org"), queue("b")),
        Create(team("b", 8), team("a", 8)),
        *all_waiting_then(node("n1", 8)),
        Expect({"a-*": bound(6, of=8), "b-*": bound(2, of=8)}),
    ],
    "namespaces share default equally": [
        Create(team("one", 8, priority=10), team("two", 8)),
        *all_waiting_then(node("n1", 8)),
        Expect({"one-*": bound(4, of=8), "two-*": bound(4, of=8)}),
    ],
    "a Queue named default limits them all": [
        Restart(queue("default", limit={GPU: 2}), node("n1", 8), team("one", 2), team("two", 2)),
        Expect({"one-*": {BOUND: 1, AT_LIMIT: 1}, "two-*": {BOUND: 1, AT_LIMIT: 1}}),
    ],
    "labels do not get a team past its limit": [
        Create(queue("a", limit={GPU: 2}), queue("b"), node("n1", 8), team("a", 2)),
        Expect({"a-*": BOUND}),
        Patch("Pod", "a-0", {"metadata": {"labels": {"berth.dev/queue": "b"}}}),
        Create(
            [pod(f"as-{name}", 1, namespace="a", queue=name) for name in ("default", "b")],
            pod("more", 1, namespace="a"),
        ),
        Expect({"as-*": Says(INVALID, "does not take pods from namespace a"), "more": AT_LIMIT}),
        Restart(pod("after", 1, namespace="a")),
        Expect({"as-*": INVALID, "more": AT_LIMIT, "after": AT_LIMIT}),
    ],
    "a pod that brings its own node is still charged": [
        Restart(queue("a", limit={GPU: 2}), node("n1", 8), pod("self", 2, namespace="a", nodeName="n1"), team("a", 1)),
        Expect({"a-0": AT_LIMIT}),
    ],
    "only work that its queue could run is Unschedulable": [
        Create(queue("a", limit={GPU: 8}), foreign("other", "n1", 8), node("n1", 8), team("a", 100, 8)),
        Expect(
            {"a-*": {NO_ROOM: 1, AT_LIMIT: 99}, "a-0": NO_ROOM, "a-50": Says(AT_LIMIT, "work waiting ahead needs 8")}
        ),
        Delete("a-0"),
        Expect({"a-*": {NO_ROOM: 1, AT_LIMIT: 98}, "a-1": NO_ROOM}),
        Delete("other"),
        Expect({"a-*": {BOUND: 1, AT_LIMIT: 98}}),
    ],
    "a gang is within a limit whole or not at all": [
        Create(
            queue("a", limit={GPU: 6, "cpu": "1E", "memory": "10P"}), node("n1", 16), gang("big", 7, 1, namespace="a")
        ),
        Create(gang("first", 4, 1, namespace="a"), gang("second", 4, 1, namespace="a"), team("a", 1)),
        Expect({"big-*": Says(AT_LIMIT, "alone exceeds"), "first-*": BOUND, "second-*": AT_LIMIT, "a-0": BOUND}),
    ],
    "broken queues affect only their own subtrees": [
        Create(queue("self", parent="self"), queue("x", parent="y"), queue("y", parent="x"), queue("z", parent="x")),
        Create(queue("orphan", parent="missing"), queue("fine"), node("n1", 8), pod("typo", queue="fien")),
        Create([team(name, 1) for name in ("self", "z", "orphan", "fine")]),
        Expect(
            {
                "self-0": Says(INVALID, "self -> self"),
                "z-0": Says(INVALID, "z -> x -> y -> x"),
                "orphan-0": Says(INVALID, "parent missing, which does not exist"),
                "typo": Says(INVALID, "Queue fien does not exist"),
                "fine-0": BOUND,
            }
        ),
        Create(queue("missing")),
        Expect({"orphan-0": BOUND}),
    ],
    "a message follows the limit that is in the way": [
        Create(queue("org", limit={GPU: 8}), queue("a", parent="org", limit={GPU: 4}), queue("b", parent="org")),
        Create(node("n1", 16), team("a", 1, 1), team("b", 1, 7), pod("more", 4, namespace="a")),
        Expect({"more": Says(AT_LIMIT, "Queue a has too little")}),
        End("a-0"),
        Expect({"more": Says(AT_LIMIT, "Queue org has too little")}),
    ],
    "a queue deleted in use": [
        Create(queue("a", limit={GPU: 1}), node("n1", 8), team("a", 2, queue="a")),
        Expect({"a-0": BOUND, "a-1": AT_LIMIT}),
        Delete("a", "Queue"),
        Expect({"a-0": BOUND, "a-1": Says(INVALID, "does not exist")}),
        Create(queue("a", limit={GPU: 1})),
        Expect({"a-1": AT_LIMIT}),
    ],
    "giving a queue a child does not send its pods to default": [
        Create(queue("a", limit={GPU: 1}), queue("child", parent="a"), node("n1", 8), team("a", 2)),
        Expect({"a-*": Says(INVALID, "Queue a names namespace a, but no leaf below it does")}),
    ],
    "who may submit where": [
        Create(
            queue("org", namespaces=["one", "two"]),
            queue("one", parent="org"),
            queue("x", parent="org", limit={GPU: 0}),
        ),
        Create(queue("open", namespaces=["*"], limit={GPU: 0}), node("n1", 8)),
        Create(
            pod("own-name", 1, namespace="one"), pod("ambiguous", 1, namespace="two"), pod("unnamed", 1, namespace="b")
        ),
        Create(pod("inherited", 1, namespace="two", queue="x"), pod("guest", 1, namespace="b", queue="open")),
        Create(pod("parent", namespace="one", queue="org"), pod("stranger", namespace="b", queue="x")),
        Expect(
            {
                "own-name": BOUND,
                "unnamed": BOUND,
                "inherited": Says(AT_LIMIT, "Queue x"),
                "guest": Says(AT_LIMIT, "Queue open"),
                "ambiguous": Says(INVALID, "Several queues serve namespace two: one, x"),
                "parent": Says(INVALID, "pods run only in leaves"),
                "stranger": Says(INVALID, "does not take pods from namespace b"),
            }
        ),
    ],
}

from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import HIGH, MIDDLE, X, on, team
from tests.support.objects import (
    affinity,
    anti_affinity,
    budget,
    foreign,
    gang,
    node,
    pod,
    pods,
    queue,
    spread,
    with_port,
)
from tests.support.steps import AT_LIMIT, BOUND, GONE, NO_ROOM, NOT_ITS_TURN, Create, Delete, Expect, On, Patch, Says


def running(*objects):
    return [Create(*objects), Expect({"*": BOUND})]


def guaranteed(name, gpus, **spec):
    return queue(name, guaranteed={GPU: gpus}, **spec)


SCENARIOS = {
    "nothing is evicted where no node could be cleared": [
        Create([node(f"n{n}", 8) for n in range(4)]),
        *running(
            [(pods(f"high{n}", 6, 1, **HIGH, **on(f"n{n}")), pods(f"low{n}", 2, 1, **on(f"n{n}"))) for n in range(4)]
        ),
        Create(pod("large", 8, **HIGH)),
        Expect({"large": NO_ROOM, "low*": {BOUND: 8}}),
        Delete("high2-*"),
        Expect({"large": On("n2"), "low*": {BOUND: 6}}),
    ],
    "one elastic member goes, and it is the newest": [
        *running(node("n1", cpu=11), [pod(f"g-{n:02}", cpu=1, gang="g", minimum=1) for n in range(11)]),
        Create(pod("high", cpu=1, **HIGH)),
        Expect({"high": BOUND, "g-10": GONE, "g-*": {BOUND: 10}}),
    ],
    "elastic members go before a lone pod, and a gang goes whole": [
        *running(node("n1", 8), gang("g", 3, 2, minimum=2), pod("lone", 2)),
        Create(pod("first", 2, **HIGH)),
        Expect({"first": BOUND, "g-2": GONE, "g-[01]": {BOUND: 2}, "lone": BOUND}),
        Create(pod("second", 2, **HIGH)),
        Expect({"second": BOUND, "lone": GONE, "g-*": {BOUND: 2}}),
        Create(pod("third", 2, **HIGH)),
        Expect({"third": BOUND, "g-*": GONE}),
    ],
    "the lowest priority goes first": [
        *running(node("n1", 4), pods("low", 2, 1), pod("middle", 2, **MIDDLE)),
        Create(pod("high", 2, **HIGH)),
        Expect({"high": BOUND, "middle": BOUND, "low-*": GONE}),
    ],
    "one gang is broken where that does as well as four": [
        Create([node(f"n{n}", 8) for n in range(8)]),
        *running([pod(f"one-{n}", 8, gang="one", minimum=4, **on(f"n{n}")) for n in range(4)]),
        *running([pod(f"s{g}-{n}", 2, gang=f"s{g}", minimum=4, **on(f"n{n}")) for g in range(4) for n in range(4, 8)]),
        Create(gang("high", 4, 8, **HIGH)),
        Expect({"high-*": BOUND, "one-*": GONE, "s*": {BOUND: 16}}),
    ],
    "nothing is evicted for part of a gang, nor another scheduler's pod": [
        *running(node("n1", 8), node("n2", 8), foreign("other", "n2", 8), pod("low", 8)),
        Create(gang("high", 2, 8, **HIGH)),
        Expect({"high-*": NO_ROOM, "low": BOUND, "other": BOUND}),
        Create(node("n3", 8)),
        Expect({"high-*": BOUND, "low": GONE, "other": BOUND}),
    ],
    "preemptionPolicy Never evicts nothing, and holds up nobody": [
        *running(node("n1", 8), pod("low", 8)),
        Create(pod("patient", 8, preemptionPolicy="Never", **HIGH)),
        Expect({"patient": NO_ROOM, "low": BOUND}),
        Create(pod("middle", 8, **MIDDLE)),
        Expect({"patient": NO_ROOM, "middle": BOUND, "low": GONE}),
    ],
    "priority and weight take nothing from another queue": [
        *running(queue("a"), queue("b", weight=100), node("n1", 2), team("a", 1), pod("tenant", 1, namespace="one")),
        Create(team("b", 1, **HIGH), pod("rival", 1, namespace="two", **HIGH)),
        Expect({"b-0": NO_ROOM, "rival": NO_ROOM, "a-0": BOUND, "tenant": BOUND}),
    ],
    "a guarantee is taken back, and the victim cannot take it again": [
        Create(queue("q1", guaranteed={"cpu": 3}), queue("q2", guaranteed={"cpu": 5})),
        *running(node("n1", cpu=5), pod("four", cpu=4, namespace="q1", **HIGH), pod("one", cpu=1, namespace="q2")),
        Create(pod("wanted", cpu=4, namespace="q2")),
        Expect({"wanted": BOUND, "four": GONE}),
        Create(pod("four", cpu=4, namespace="q1", **HIGH)),
        Expect({"four": NO_ROOM, "wanted": BOUND, "one": BOUND}),
    ],
    "a queue reclaims no more than its guarantee, and loses none of it": [
        *running(guaranteed("a", 5), guaranteed("b", 2), guaranteed("c", 4), node("n1", 8), team("a", 8)),
        Create(team("b", 4)),
        Expect({"a-*": {BOUND: 6}, "b-*": {BOUND: 2, NO_ROOM: 2}}),
        Create(team("c", 4)),
        Expect({"a-*": {BOUND: 5}, "b-*": {BOUND: 2, NO_ROOM: 2}, "c-*": {BOUND: 1, NO_ROOM: 3}}),
    ],
    "a parent's guarantee is reclaimed for children that have none": [
        Create(guaranteed("org", 2), queue("a", parent="org"), queue("b", parent="org"), queue("c")),
        *running(node("n1", 4), team("b", 1), team("c", 3)),
        Create(team("a", 3)),
        Expect({"a-*": {BOUND: 1, NO_ROOM: 2}, "b-0": BOUND, "c-*": {BOUND: 2}}),
    ],
    "a leaf that borrows within its parent's guarantee is safe from outside, but not from a sibling": [
        Create(guaranteed("org", 4), guaranteed("a", 1, parent="org"), guaranteed("b", 1, parent="org")),
        *running(guaranteed("c", 2), node("n1", 4), team("a", 4)),
        Create(team("c", 1)),
        Expect({"c-0": NO_ROOM, "a-*": {BOUND: 4}}),
        Create(team("b", 1)),
        Expect({"b-0": BOUND, "c-0": NO_ROOM, "a-*": {BOUND: 3}}),
    ],
    "a guarantee of GPUs reclaims the CPU that is short": [
        Create(guaranteed("a", 4), guaranteed("b", 4), queue("c"), node("n1", 8, cpu=8)),
        *running(team("b", 1, 4, cpu=4), team("c", 1, 0, cpu=4)),
        Create(team("a", 1, 4, cpu=4)),
        Expect({"a-0": BOUND, "b-0": BOUND, "c-0": GONE}),
    ],
    "a guarantee of CPUs does not protect a loan of GPUs": [
        Create(guaranteed("a", 8), queue("b", guaranteed={"cpu": 32})),
        *running(node("n1", 8), team("b", 2, 4, cpu=1)),
        Create(team("a", 1, cpu=1)),
        Expect({"a-0": BOUND, "b-*": {BOUND: 1}}),
        Create(pod("again", 4, cpu=1, namespace="b")),
        Expect({"again": NO_ROOM, "a-0": BOUND}),
    ],
    "priority and a guarantee together make room that neither could": [
        *running(guaranteed("a", 8), queue("b"), node("n1", 8), team("a", 1), team("b", 1, 7)),
        Create(pod("high", 8, namespace="a", **HIGH)),
        Expect({"high": BOUND, "[ab]-*": GONE}),
    ],
    "a sibling's loan under a shared limit is taken back": [
        Create(queue("org", limit={GPU: 4}), guaranteed("a", 2, parent="org"), queue("b", parent="org")),
        *running(node("n1", 16), team("b", 4), pod("outside", 1)),
        Create(team("a", 3)),
        Expect({"a-*": {BOUND: 2, AT_LIMIT: 1}, "b-*": {BOUND: 2}, "outside": BOUND}),
    ],
    "priority makes room under the queue's own limit": [
        *running(queue("a", limit={GPU: 4}), node("n1", 16), team("a", 4)),
        Create(pod("high", 2, namespace="a", **HIGH), pod("too-large", 5, namespace="a", **HIGH)),
        Expect({"high": BOUND, "a-*": {BOUND: 2}, "too-large": AT_LIMIT}),
    ],
    "another queue's budget is not named": [
        *running(guaranteed("a", 1), queue("b"), node("n1", 1), pod("low", 1, namespace="b", labels=X)),
        Create(budget("keep", X, keeps=1, of=1, namespace="b"), pod("owed", 1, namespace="a")),
        Expect({"owed": Says(NO_ROOM, "a disruption budget on another queue's pods"), "low": BOUND}),
    ],
    "a budget that allows one of two victims is named": [
        *running(node("n1", 8), pods("low", 2, 4, labels=X)),
        Create(budget("keep", X, keeps=1, of=2), pod("high", 8, **HIGH)),
        Expect({"high": Says(NO_ROOM, "disruption budget default/keep"), "low-*": {BOUND: 2}}),
        Create(node("n2", 4), pods("spare", 1, 4), node("n3", 8, unschedulable=True)),
        Create(pods("other", 4, 2, tolerations=[{"operator": "Exists"}], **on("n3"))),
        Expect({"other-*": BOUND}),
        Patch("Node", "n3", {"spec": {"unschedulable": False}}),
        Expect({"high": On("n3"), "low-*": {BOUND: 2}, "other-*": GONE}),
    ],
    "pods within their minRuntime stay": [
        *running(queue("org", minRuntime="1h"), queue("a", parent="org"), node("n1", 8), team("a", 1, 8)),
        Create(pod("high", 8, namespace="a", **HIGH)),
        Expect({"high": Says(NO_ROOM, "within their minRuntime"), "a-0": BOUND}),
        Patch("Queue", "a", {"spec": {"minRuntime": "0"}}),
        Expect({"high": BOUND, "a-0": GONE}),
    ],
    "a preemptor keeps the room while its victim ends, and takes other room that comes sooner": [
        *running(node("n1", 8), pod("slow", 4, stops=600), pod("quick", 4)),
        Create(pod("high", 8, **HIGH)),
        Expect({"high": Says(NO_ROOM, "has been given the room"), "quick": GONE}),
        Create(pod("again", 4)),
        Expect({"again": NOT_ITS_TURN}),
        Create(node("n2", 8)),
        Expect({"high": On("n2"), "again": On("n1")}),
    ],
    "a deleted preemptor's room is given up": [
        *running(node("n1", 8), pod("slow", 4, stops=600)),
        Create(pod("high", 8, **HIGH)),
        Expect({"high": Says(NO_ROOM, "has been given the room")}),
        Create(pod("small", 4)),
        Expect({"small": NOT_ITS_TURN}),
        Delete("high"),
        Expect({"small": BOUND}),
    ],
    "the pod that holds the host port goes, and no other": [
        *running(node("n1", 8), pod("port", containers=with_port(80)), pod("bystander", 1)),
        Create(pod("high", containers=with_port(80), **HIGH)),
        Expect({"high": BOUND, "port": GONE, "bystander": BOUND}),
    ],
    "anti-affinity is cleared across the zone": [
        Create(node("n1", 8, labels={"zone": "a"}), node("n2", labels={"zone": "a"})),
        *running(pod("near", labels=X, **on("n2")), pod("hostile", affinity=anti_affinity({"app": "y"}, "zone"))),
        *running(pod("bystander", 1)),
        Create(pod("high", 1, labels={"app": "y"}, affinity=anti_affinity(X, "zone"), **HIGH)),
        Expect({"high": On("n1"), "near": GONE, "hostile": GONE, "bystander": BOUND}),
    ],
    "the neighbour that a preemptor needs is not its victim": [
        *running(node("n1", 4), pods("other", 2, 1), pod("friend", 2, labels=X)),
        Create(pod("high", 2, affinity=affinity(X), **HIGH)),
        Expect({"high": BOUND, "friend": BOUND, "other-*": GONE}),
    ],
    "victims are found in every zone that a gang must spread over": [
        Create(node("n1", 4, labels={"zone": "a"}), node("n2", 4, labels={"zone": "b"})),
        *running(pods("b", 4, 1, **on("n2"))),
        Create(gang("high", 4, 1, labels=X, topologySpreadConstraints=spread(X, "zone"), **HIGH)),
        Expect({"high-*": {On("n1"): 2, On("n2"): 2}, "b-*": {BOUND: 2}}),
    ],
}

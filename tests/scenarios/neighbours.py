from tests.scenarios.shorthand import X
from tests.support.objects import HOST, affinity, anti_affinity, foreign, gang, node, pod, pods, spread, with_port
from tests.support.steps import BOUND, NO_ROOM, Create, Delete, End, Expect, On, Patch, Restart, Says


def zoned(**gpus):
    """Nodes by name, each in the zone of its first letter."""
    return [node(name, count, labels={"zone": name[0]}) for name, count in gpus.items()]


SCENARIOS = {
    **{
        f"three members with {name} need three nodes": [
            Create(node("n1"), node("n2"), gang("g", 3, labels=X, **rule)),
            Expect({"g-*": Says(NO_ROOM, f"2 of 3 members fit. Of 2 nodes: 2 {words}")}),
            Create(node("n3")),
            Expect({"g-*": {On("n1"): 1, On("n2"): 1, On("n3"): 1}}),
        ]
        for name, rule, words in [
            ("host anti-affinity", {"affinity": anti_affinity(X)}, "ruled out by pod anti-affinity"),
            ("one host port", {"containers": with_port(8080)}, "with its host port or disk in use"),
        ]
    },
    "rules hold between the gangs of one cycle": [
        Restart(
            node("n1"),
            node("n2"),
            gang("a", 2, affinity=anti_affinity(X), containers=with_port(80)),
            gang("b", 2, labels=X),
            pod("c", containers=with_port(80)),
        ),
        Expect({"a-*": BOUND, "b-*": NO_ROOM, "c": NO_ROOM}),
        End("a-0"),
        Expect({"b-*": BOUND, "c": BOUND}),
    ],
    "a pod waits for the pod that it wants to be beside": [
        Create(zoned(a1=1, b1=1, b2=1), pod("follower", 1, affinity=affinity(X, "zone"))),
        Expect({"follower": Says(NO_ROOM, "beside the pods named by the pod affinity")}),
        Create(pod("leader", 1, labels=X, nodeSelector={HOST: "b1"})),
        Expect({"follower": On("b2")}),
    ],
    "a self-affine gang finds the zone that holds it": [
        Create(zoned(a1=1, a2=2, b1=2, b2=2, c1=3), gang("g", 4, 1, labels=X, affinity=affinity(X, "zone"))),
        Expect({"g-*": {On("b1"): 2, On("b2"): 2}}),
    ],
    "a head goes where its workers can follow": [
        Create(zoned(a1=1, b1=4, b2=4), pods("worker", 2, 4, gang="g", minimum=3, affinity=affinity(X, "zone"))),
        Create(pod("head", cpu=1, gang="g", labels=X)),
        Expect({"worker-*": {On("b1"): 1, On("b2"): 1}, "head": BOUND}),
    ],
    "a head goes where its worker's port is free": [
        Create(node("a"), node("b"), foreign("user", "a", containers=with_port(80)), foreign("twin", "b")),
        Create(
            pod("head", gang="g", minimum=2, labels=X),
            pod("worker", gang="g", containers=with_port(80), affinity=affinity(X)),
        ),
        Expect({"head": On("b"), "worker": On("b")}),
    ],
    "unlike members that fit only one way": [
        Create(node("n1", cpu=10), node("n2", cpu=10)),
        Create([pod(f"m{index}", cpu=cpu, gang="g", minimum=6) for index, cpu in enumerate([5, 4, 4, 3, 2, 2])]),
        Expect({"m?": BOUND}),
    ],
    "topology spread, and the domain that holds it back": [
        Create(zoned(a1=8, b1=8, c1=1), pods("p", 6, 1, labels=X, topologySpreadConstraints=spread(X, "zone"))),
        Expect({"p-[0-4]": {On("a1"): 2, On("b1"): 2, On("c1"): 1}, "p-5": Says(NO_ROOM, "2 ruled out by topology")}),
        Delete("c1", "Node"),
        Expect({"p-5": BOUND}),
    ],
    "minDomains waits for another domain": [
        Create(zoned(a1=8), gang("g", 3, 1, labels=X, topologySpreadConstraints=spread(X, "zone", minDomains=2))),
        Expect({"g-*": Says(NO_ROOM, "1 of 3 members fit")}),
        Create(zoned(b1=8)),
        Expect({"g-*": BOUND}),
    ],
    "relabelling a running pod moves its neighbours": [
        Create(node("n1"), foreign("other", "n1", labels=X), pod("p", affinity=anti_affinity(X))),
        Expect({"p": NO_ROOM}),
        Patch("Pod", "other", {"metadata": {"labels": {"app": "y"}}}),
        Expect({"p": BOUND}),
    ],
    "room that another scheduler has nominated": [
        Create(node("n1", 8), pod("nominee", 6, schedulerName="other", priority=5)),
        Patch("Pod", "nominee", {"status": {"nominatedNodeName": "n1"}}),
        Create(pod("equal", 4, priority=5), pod("beside", 2)),
        Expect({"equal": NO_ROOM, "beside": BOUND}),
        Create(pod("higher", 2, priority=10)),
        Expect({"higher": BOUND, "equal": NO_ROOM}),
        Delete("nominee"),
        Expect({"equal": BOUND}),
    ],
}

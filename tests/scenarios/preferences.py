from tests.scenarios.shorthand import X
from tests.support.objects import PREFERRED, expression, foreign, gang, node, pod, pods, spread, taint, term
from tests.support.steps import Create, Expect, On

# Left to itself, pack takes a1, which is the fullest.
NODES = [
    node("a1", 8, labels={"zone": "a"}),
    node("b1", 8, labels={"zone": "b"}),
    node("c1", 8, labels={"zone": "c"}),
    foreign("filler", "a1", 1),
]


def zones(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [expression("zone", "In", zone)]}}
        for zone, weight in weights.items()
    ]
    return {"nodeAffinity": {PREFERRED: terms}}


def towards(kind, labels):
    return {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": term(labels, "zone")}]}}


SCENARIOS = {
    "preferred node affinity comes before packing, by weight": [
        Create(NODES, gang("g", 5, 4, affinity=zones(b=1, c=50))),
        Expect({"g-[01]": On("c1"), "g-[23]": On("b1"), "g-4": On("a1")}),
    ],
    "PreferNoSchedule is a last resort": [
        Create(node("a", 2, taints=[taint("spot", "PreferNoSchedule")]), node("b", 4), pods("p", 3, 2)),
        Expect({"p-[01]": On("b"), "p-2": On("a")}),
    ],
    "preferred pod affinity and anti-affinity": [
        Create(NODES, foreign("x", "c1", labels=X), pod("near", 1, affinity=towards("podAffinity", X))),
        Create(pods("apart", 3, 1, labels={"app": "y"}, affinity=towards("podAntiAffinity", {"app": "y"}))),
        Expect({"near": On("c1"), "apart-*": {On("a1"): 1, On("b1"): 1, On("c1"): 1}}),
    ],
    "a running pod's preference draws a newcomer": [
        Create(NODES, foreign("host", "b1", affinity=towards("podAffinity", X)), pod("guest", 1, labels=X)),
        Expect({"guest": On("b1")}),
    ],
    "ScheduleAnyway spreads as far as it can": [
        Create(NODES[:2], node("c1", 1, labels={"zone": "c"}), node("nowhere", 8)),
        Create(
            gang("g", 7, 1, labels=X, topologySpreadConstraints=spread(X, "zone", whenUnsatisfiable="ScheduleAnyway"))
        ),
        Expect({"g-*": {On("a1"): 3, On("b1"): 3, On("c1"): 1}}),
    ],
}

from tests.scenarios.shorthand import X, on
from tests.support.objects import anti_affinity, foreign, gang, node, pod, pods
from tests.support.steps import BOUND, GONE, INVALID, NO_ROOM, Create, Delete, Expect, On, Restart, Says


def racks(**sizes):
    """`a1=2` is rack 1 of block a, with the nodes a1-0 and a1-1. Racks of different blocks share their names."""
    return [
        node(f"{rack}-{n}", 8, labels={"block": rack[0], "rack": rack[1], "cage": rack})
        for rack, size in sizes.items()
        for n in range(size)
    ]


def one_each(*names):
    return {On(name): 1 for name in names}


SCENARIOS = {
    "a gang goes in the tightest domain that holds it": [
        Restart(racks(a1=4, a2=2, a3=1), node("bare", 32), gang("g", 2, 8, required="cage")),
        Expect({"g-*": one_each("a2-0", "a2-1")}),
        Create(gang("h", 5, 8, required="cage")),
        Expect({"h-*": Says(NO_ROOM, "too big for any one cage, even when empty. The largest, a1, could hold 4 of 5")}),
        Create(gang("i", 1, 8, required="row")),
        Expect({"i-0": Says(NO_ROOM, "no matching node has the label row")}),
    ],
    "room in several domains is not room in one": [
        Create(racks(a1=2, a2=2), foreign("x", "a1-0", 8), foreign("y", "a2-0", 8), gang("g", 2, 8, required="cage")),
        Expect({"g-*": Says(NO_ROOM, "no one cage can take all of it")}),
        Delete("y"),
        Expect({"g-*": one_each("a2-0", "a2-1")}),
    ],
    "a domain is passed over when the whole gang does not fit there": [
        Create(racks(a1=2, a2=3)),
        Create(pod("g-head", 1, gang="g", minimum=3, required="cage"), pods("g", 2, 8, gang="g")),
        Expect({"g-*": one_each("a2-0", "a2-1", "a2-2")}),
    ],
    "anti-affinity counts towards a domain's size": [
        Create(racks(a1=1, a2=1, b1=2), gang("g", 2, 1, preferred="cage", labels=X, affinity=anti_affinity(X))),
        Expect({"g-*": one_each("b1-0", "b1-1")}),
    ],
    "one rack is preferred, although its block is not the tightest": [
        Restart(racks(a1=2, a2=1, b1=3, b2=2), gang("g", 3, 8, preferred="rack, block")),
        Expect({"g-*": one_each("b1-0", "b1-1", "b1-2")}),
    ],
    "the fewest blocks come first, and in them the fewest racks": [
        Restart(racks(a1=3, b1=3, c1=2, c2=1, c3=2, c4=1), gang("g", 4, 8, preferred="rack,block")),
        Expect({"g-*": one_each("c1-0", "c1-1", "c3-0", "c3-1")}),
        Create(gang("h", 7, 8, preferred="rack,block")),
        Expect({"h-*": one_each("a1-0", "a1-1", "a1-2", "b1-0", "b1-1", "b1-2", "c2-0")}),
    ],
    "a preference never keeps a gang waiting": [
        Restart(racks(a1=1), node("bare", 8), gang("g", 2, 8, preferred="rack,block")),
        Expect({"g-*": BOUND}),
    ],
    "racks are preferred within the required block": [
        Restart(racks(a1=1, a2=1, b1=2, b2=1), gang("g", 2, 8, required="block", preferred="rack")),
        Expect({"g-*": one_each("b1-0", "b1-1")}),
    ],
    "replacements and elastic members join their gang's domain, also after a restart": [
        Restart(racks(a1=2, a2=3), gang("g", 3, 8, minimum=2, required="cage")),
        Expect({"g-[01]": one_each("a1-0", "a1-1"), "g-2": NO_ROOM}),
        Delete("g-2"),
        Delete("g-0"),
        Restart(pod("spare", 8, gang="g"), pod("extra", 8, gang="g")),
        Expect({"[se]*": {On("a1-0"): 1, NO_ROOM: 1}}),
    ],
    "elastic members stay near their gang": [
        Restart(racks(a1=1, a2=1, b1=1), gang("g", 1, 8, preferred="rack,block", **on("a2-0"))),
        Expect({"g-0": BOUND}),
        Create(foreign("tempting", "b1-0", 4), pod("more", 4, gang="g")),
        Expect({"more": On("a1-0")}),
    ],
    "preemption clears the cheapest one domain": [
        Create(racks(a1=2, a2=2), pod("x", 8, **on("a1-0")), pods("y", 4, 2, **on("a1-1"))),
        Create(pod("v", 8, **on("a2-0")), pods("w", 2, 4, **on("a2-1"))),
        Expect({"*": BOUND}),
        Create(gang("g", 2, 8, required="cage", priority=10)),
        Expect({"g-*": one_each("a2-0", "a2-1"), "[vw]*": GONE, "[xy]*": {BOUND: 5}}),
    ],
    "a preference chooses among victims, but costs none": [
        Create(racks(a1=2, a2=2), [pod(f"p-{name}", 8, **on(name)) for name in ("a1-0", "a2-0", "a1-1", "a2-1")]),
        Expect({"*": BOUND}),
        Create(gang("g", 2, 8, preferred="cage", priority=10)),
        Expect({"g-*": BOUND, "p-*": {BOUND: 2}}),
        Create(node("bare", 8), gang("h", 2, 8, preferred="cage", priority=10)),
        Expect({"h-*": BOUND, "p-*": {BOUND: 1}}),
    ],
    "a bad topology is named": [
        Create(racks(a1=2), gang("two", 1, required="rack,block"), gang("odd", 1, preferred="a b")),
        Create(pod("lone", required="rack"), pod("m-0", gang="m", minimum=2, required="rack")),
        Create(pod("m-1", gang="m", required="block")),
        Expect(
            {
                "two-0": Says(INVALID, "one node label key"),
                "odd-0": Says(INVALID, "topology-preferred is 'a b'"),
                "lone": Says(INVALID, "in no gang"),
                "m-*": Says(INVALID, "topology-required: block, rack"),
            }
        ),
    ],
}

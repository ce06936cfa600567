from tests.support.objects import container, foreign, node, pod, pods
from tests.support.steps import BOUND, NO_ROOM, Create, Delete, End, Expect, On, Patch, Says

SIDECAR, INIT = container("sidecar", 2, restartPolicy="Always"), container("init", 5)


def takes_exactly(cpus, **spec):
    """Of a node with one CPU more than that, one is left and no more."""
    return [
        Create(node("n1", cpu=cpus + 1), pod("subject", **spec)),
        Expect({"subject": BOUND}),
        Create(pod("too-big", cpu="1001m"), pod("fits", cpu=1)),
        Expect({"too-big": NO_ROOM, "fits": BOUND}),
    ]


SCENARIOS = {
    "a sidecar runs beside a later init container": takes_exactly(7, cpu=3, initContainers=[SIDECAR, INIT]),
    "an init container ends before a later sidecar": takes_exactly(5, cpu=3, initContainers=[INIT, SIDECAR]),
    "a pod-level request overrides the containers'": takes_exactly(3, cpu=1, resources={"requests": {"cpu": "3"}}),
    "ten tenths of a CPU fit in one": [
        Create(node("n1", cpu=1), pods("tenth", 11, cpu="0.1")),
        Expect({"tenth-*": {BOUND: 10, NO_ROOM: 1}}),
    ],
    "odd and huge quantities are exact": [
        Create(
            node("n1", memory=129_000_000 + 128_974_848 + 2**29), node("n2", cpu=1, memory=0, offers={"x.io/y": "1E"})
        ),
        Create([pod(f"m{n}", asks={"memory": text}) for n, text in enumerate(["129e6", "128974848000m", "0.5Gi"])]),
        Expect({"m?": On("n1")}),
        Create(pod("byte", asks={"memory": 1}), pod("vast", cpu=2**63 - 1), pods("peta", 3, asks={"x.io/y": "500P"})),
        Expect({"byte": NO_ROOM, "vast": Says(NO_ROOM, "even when empty"), "peta-*": {BOUND: 2, NO_ROOM: 1}}),
    ],
    "absurd quantities stop nothing": [
        Create(node("n1"), [pod(f"vast-{n}", asks={"memory": "1" * n}) for n in (400, 5000)], pod("ok")),
        Expect({"vast-*": NO_ROOM, "ok": BOUND}),
    ],
    "a node's pod count is a resource": [
        Create(node("n1", offers={"pods": 2}), pods("p", 3)),
        Expect({"p-[01]": BOUND, "p-2": Says(NO_ROOM, "1 at their pod limit")}),
    ],
    "a terminating pod keeps its room": [
        Create(node("n1", 8), pod("stuck", 8, stops=600)),
        Expect({"stuck": On("n1")}),
        Delete("stuck", grace=600),
        Create(node("n2", 8), pod("next", 8), pod("third", 8)),
        Expect({"next": On("n2"), "third": NO_ROOM}),
        Delete("stuck"),
        Expect({"third": On("n1")}),
    ],
    "other schedulers' pods count until they end": [
        Create(
            foreign("other", "n1", 6), pod("ignored", 1, schedulerName="default-scheduler"), node("n1", 8), pod("p", 4)
        ),
        Expect({"p": Says(NO_ROOM, "at least 2 nvidia.com/gpu is missing"), "ignored": ""}),
        End("other", "Failed"),
        Expect({"p": BOUND, "ignored": ""}),
    ],
    "a node that grows, and one that goes": [
        Create(node("n1", cpu=2), node("gone", cpu=64)),
        Delete("gone", "Node"),
        Create(node("n2", cpu=1), pod("p", cpu=4)),
        Expect({"p": Says(NO_ROOM, "the largest has 2")}),
        Patch("Node", "n1", {"status": {"allocatable": {"cpu": "4"}}}),
        Expect({"p": On("n1")}),
    ],
}

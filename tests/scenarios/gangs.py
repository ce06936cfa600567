from tests.support.objects import foreign, gang, node, pod, pods, queue
from tests.support.steps import (
    BOUND,
    GATED,
    INCOMPLETE,
    INVALID,
    NO_ROOM,
    UNSUPPORTED,
    Create,
    Delete,
    End,
    Expect,
    On,
    Patch,
    Restart,
    Says,
)

GATE = [{"name": "example.com/hold"}]

SCENARIOS = {
    "interleaved gangs do not deadlock": [
        Create(node("n1", 8), node("n2", 8), list(zip(gang("a", 12, 1), gang("b", 12, 1), strict=True))),
        Expect({"a-*": BOUND, "b-*": Says(NO_ROOM, "4 of 12 members fit")}),
        End("a-*"),
        Expect({"b-*": BOUND}),
    ],
    "the pods of a deleted gang do not count": [
        Create(node("n1", 8)),
        *[Create(gang("a", 2, 8)), Delete("a-*")] * 50,
        Create(gang("a", 2, 8)),
        Expect({"a-*": NO_ROOM}),
    ],
    "a blocked gang holds nothing": [
        Create(node("n1", 6), node("n2", 2), node("n3", 2), node("n4", 2), gang("a", 3, 4), pod("small", 1)),
        Expect({"a-*": Says(NO_ROOM, "1 of 3 members fit"), "small": BOUND}),
        Create(pod("large", 6)),
        Expect({"large": On("n1")}),
    ],
    **{
        f"unlike members of {first} and {second} CPUs": [
            Create(node("n53", cpu=53), node("n31", cpu=31)),
            Create([pod(f"m{cpu}", cpu=cpu, gang="a", minimum=2) for cpu in (first, second)]),
            Expect({"m50": On("n53"), "m30": On("n31")}),
        ]
        for first, second in [(30, 50), (50, 30)]
    },
    **{
        f"a replacement joins its gang {when}": [
            Create(node("n1", 8), gang("a", 3, 1)),
            Expect({"a-*": BOUND}),
            End("a-0"),
            End("a-1", "Failed"),
            *steps,
            Create(pod("spare", 1, gang="a", minimum=3)),
            Expect({"spare": BOUND}),
        ]
        for when, steps in {
            "at once": [],
            "after a restart": [Restart()],
            "with its past gone": [Delete("a-0")],
        }.items()
    },
    "a short gang goes before older work": [
        Create(node("n1", 8), foreign("other", "n1", 4), gang("a", 2, 2)),
        Expect({"a-*": BOUND}),
        Create(pod("older", 4, priority=10, namespace="other"), node("unused")),
        Delete("a-0"),
        Create(pod("spare", 4, gang="a", minimum=2)),
        Expect({"older": NO_ROOM, "spare": NO_ROOM}),
        Delete("other"),
        Expect({"spare": BOUND, "older": NO_ROOM}),
    ],
    "a gang with its minimum takes its fair turn": [
        Create(node("n1", 3), queue("default"), gang("a", 3, 1, namespace="one")),
        Expect({"a-*": BOUND}),
        Create(pod("later", 1, gang="a", minimum=3, namespace="one"), pod("other", 1, namespace="two")),
        Expect({"later": NO_ROOM, "other": NO_ROOM}),
        End("a-0"),
        Expect({"other": BOUND, "later": NO_ROOM}),
    ],
    "a rerun under the same name is all-or-nothing again": [
        Create(node("n1", 8), gang("a", 2, 4)),
        Expect({"a-*": BOUND}),
        End("a-*"),
        Restart(foreign("other", "n1", 4), pods("again", 2, 4, gang="a", minimum=2)),
        Expect({"again-*": NO_ROOM}),
    ],
    "a gated member holds back its gang, which holds nothing": [
        Create(node("n1", 8), pods("a", 2, 1, gang="a", minimum=3)),
        Create(pod("gated", 1, gang="a", minimum=3, schedulingGates=GATE), pod("lone", 8)),
        Expect({"a-*": Says(INCOMPLETE, "scheduling gates"), "gated": GATED, "lone": BOUND}),
        End("lone"),
        Patch("Pod", "gated", {"spec": {"schedulingGates": None}}),
        Expect({"a-*": BOUND, "gated": BOUND}),
    ],
    "a gang does not start without its earliest member": [
        Create(node("n1", 8), pod("head", gang="a", minimum=3, schedulingGates=GATE), pods("worker", 3, gang="a")),
        Expect({"worker-*": Says(INCOMPLETE, "scheduling gates")}),
    ],
    "an earlier run does not hide that a gang is short": [
        Create(node("n1", 3), gang("a", 2, 1)),
        Expect({"a-*": BOUND}),
        End("a-*"),
        Create(pods("again", 2, 1, gang="a", minimum=2)),
        Expect({"again-*": BOUND}),
        Delete("again-0"),
        Restart(pod("older", 2, priority=10, namespace="other"), pod("spare", 1, gang="a", minimum=2)),
        Expect({"spare": BOUND, "older": NO_ROOM}),
    ],
    "a gang waits for its members": [
        Create(node("n1", 8), pods("a", 2, 1, gang="a", minimum=3)),
        Expect({"a-*": Says(INCOMPLETE, "needs 3 members"), "a-1": Says(INCOMPLETE, "2 of 3 members are ready")}),
        Create(pod("last", 1, gang="a")),
        Expect({"a-*": BOUND, "last": BOUND}),
    ],
    "gangs of one name in two namespaces are two gangs": [
        Create(node("n1", 8), [pod(team, 1, gang="a", minimum=2, namespace=team) for team in ("one", "two")]),
        Expect({"one": INCOMPLETE, "two": INCOMPLETE}),
    ],
    "elastic members start one by one, after the earliest": [
        Create(gang("a", 6, 1, minimum=2)),
        Expect({"a-*": NO_ROOM}),
        Create(node("n1", 4)),
        Expect({"a-[0-3]": BOUND, "a-[45]": NO_ROOM}),
    ],
    "a role's minimum is part of the gang's": [
        Create(node("n1", 4), pod("worker-0", 1, gang="a", minimum=3, role="worker", role_minimum=2)),
        Create(pods("head", 3, 1, gang="a", minimum=3, role="head", role_minimum=1)),
        Expect({"head-2": Says(INCOMPLETE, "role worker lacks 1"), "worker-0": INCOMPLETE}),
        Create(pod("worker-1", 1, gang="a", minimum=3, role="worker", role_minimum=2)),
        Expect({"worker-*": BOUND, "head-[01]": BOUND, "head-2": NO_ROOM}),
    ],
    "lone pods go by priority, then age": [
        Create(pod("a-old", 1), pod("b-young", 1), pod("urgent", 1, priority=10)),
        Expect({"*": Says(NO_ROOM, "no nodes")}),
        Create(node("n1", 2)),
        Expect({"urgent": BOUND, "a-old": BOUND, "b-young": NO_ROOM}),
    ],
    "a bad annotation stops only its own gang": [
        Create(
            node("n1", 8), pod("bad", 1, gang="a", minimum="two"), pod("mate", 1, gang="a", minimum=2), pod("ok", 1)
        ),
        Create(pod("zero", minimum=0), pod("orphan", minimum=2), pod("roleless", gang="b", minimum=1, role_minimum=1)),
        Expect(
            {
                "bad": Says(INVALID, "berth.dev/min-members is 'two'"),
                "mate": Says(INCOMPLETE, "mend pod bad"),
                "zero": Says(INVALID, "whole number from 1"),
                "orphan": Says(INVALID, "add the label berth.dev/gang"),
                "roleless": Says(INVALID, "add the label berth.dev/role"),
                "ok": BOUND,
            }
        ),
        Patch("Pod", "bad", {"metadata": {"annotations": {"berth.dev/min-members": "2"}}}),
        Expect({"bad": BOUND, "mate": BOUND}),
    ],
    "members must agree": [
        Create(node("n1", 8), queue("q", namespaces=["*"]), pods("bare", 2, gang="bare")),
        Create(pod("m-2", gang="m", minimum=2), pod("m-3", gang="m", minimum=3)),
        Create(pod("q-0", gang="q", minimum=2), pod("q-1", gang="q", minimum=2, queue="q")),
        Expect(
            {
                "bare-*": Says(INVALID, "has no minimum"),
                "m-*": Says(INVALID, "disagree on berth.dev/min-members: 2, 3"),
                "q-*": Says(INVALID, "disagree on their queue: default, q"),
            }
        ),
    ],
    "an unsupported member holds back its gang": [
        Create(node("n1", 8), pod("mate", gang="a", minimum=2)),
        Create(pod("odd", gang="a", minimum=2, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])),
        Expect({"odd": Says(UNSUPPORTED, "DRA"), "mate": Says(INCOMPLETE, "odd, which is Unsupported")}),
    ],
}

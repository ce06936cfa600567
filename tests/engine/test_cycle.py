"""What cycles cost and report, in counts and never in time."""

import copy
from itertools import pairwise
from random import Random

import pytest

from scheduler.engine.cluster.queues import DEEPEST
from scheduler.engine.plugins.node_affinity import NodeAffinity
from scheduler.engine.plugins.ports_and_disks import PortsAndDisks
from scheduler.engine.work import fairness
from scheduler.model.config import Config, Profile
from scheduler.model.memo import Memo
from scheduler.model.waits import Reason, Wait
from scheduler.sandbox.manifests import GPU
from tests.scenarios.dialects import driver
from tests.support.engine_world import EngineWorld
from tests.support.objects import anti_affinity, container, foreign, gang, node, pod, pods, queue, taint, with_port
from tests.support.operators import PLUGINS, member
from tests.support.steps import BOUND, INCOMPLETE, INVALID, NO_ROOM, Create, Delete, End, Expect, On, Says

ALLOCATE = ("berth", "allocate")


def plans_of(world, *steps):
    world.plans.clear()
    for step in steps:
        step.run(world)
    return world.plans


def tried(plans):
    return sum(plan.applications_tried.total() for plan in plans)


def owned_by(uid, manifests, name="job"):
    manifests = copy.deepcopy(manifests)
    for manifest in manifests:
        manifest["metadata"]["ownerReferences"] = [{"name": name, "uid": uid, "controller": True}]
    return manifests


def test_a_plan_counts_applications_and_candidate_nodes():
    nodes = [node("n1", 8), node("n2", 8), node("n3", 8, taints=[taint("off")])]
    plan = EngineWorld(nodes, gang("a", 3, 4), pod("lone", 1), pod("large", 8)).plans[0]
    assert plan.applications_tried == {ALLOCATE: 3}
    assert plan.nodes_tried == {ALLOCATE: 6}  # like members share a step, and the tainted node is no candidate
    assert [len(start.pods) for start in plan.starts] == [3, 1]
    assert [failure.pods for failure in plan.failures] == [1]
    assert plan.seconds > plan.action_seconds["allocate"] > sum(seconds for _, seconds in plan.plugin_seconds) > 0


def test_a_cycle_is_a_bounded_slice():
    world = EngineWorld(node("n1"), pods("p", 100), budget=30)
    assert [len(plan.starts) for plan in world.plans] == [30, 30, 30, 10]


def test_like_pods_behind_a_blocked_one_are_not_tried():
    world = EngineWorld(node("n1", 1), pods("p", 2000, 1))
    assert tried(world.plans) == 2
    plans = plans_of(world, End("p-0"))
    assert tried(plans) == 1
    assert not any(plan.waits for plan in plans)


def test_room_that_cannot_help_causes_no_try():
    world = EngineWorld(node("n1", 4), pods("small", 3, 1), [pod(f"big-{n}", 4, cpu=n) for n in range(1, 50)])
    assert tried(plans_of(world, End("small-[01]"))) == 0
    plans_of(world, End("small-2"), Expect({"big-1": BOUND}))


def test_useless_nodes_rewrite_no_reason():
    world = EngineWorld(
        node("n1", 8), foreign("other", "n1", 8), [pod(f"p-{n}", 1, cpu=1 + n % 7) for n in range(2000)]
    )
    useless = [node(f"cpu-{n}", cpu=1) for n in range(5)] + [node(f"off-{n}", 8, taints=[taint("x")]) for n in range(5)]
    assert not any(plan.waits for plan in plans_of(world, Create(useless)))


def test_causes_that_are_both_true_do_not_take_turns():
    nodes = [node(f"n{n}", 1, cpu=4) for n in range(4)]
    full = [foreign(f"f{n}", f"n{n}", n < 2 and 1, cpu=4 * (n >= 2)) for n in range(4)]
    world = EngineWorld(nodes, full, pod("p", 1, cpu=1))
    for turn in range(3):
        plans = plans_of(
            world,
            Create(foreign("more", "n0", cpu=4), pod(f"a{turn}", 1, cpu=1)),
            Delete("more"),
            Create(pod(f"b{turn}", 1, cpu=1)),
        )
        assert sum(len(plan.waits) for plan in plans) == 2  # the newcomers only


def test_a_placement_looks_at_no_unrelated_pod(monkeypatch):
    def looks(unrelated):
        others = [
            foreign(f"o{n}", "n0", labels={"app": f"o{n}", "tier": "web"}, affinity=anti_affinity({"app": f"o{n}"}))
            for n in range(unrelated)
        ]
        world, seen = EngineWorld([node(f"n{n}") for n in range(3)], others), []
        selects = world.state.neighbours.selects
        monkeypatch.setattr(world.state.neighbours, "selects", lambda *arguments: seen.append(1) or selects(*arguments))
        labels = {"tier": "web", "app": "x"}
        plans_of(world, Create(pods("x", 2, labels=labels, affinity=anti_affinity(labels))), Expect({"x-*": BOUND}))
        return len(seen)

    assert looks(10) == looks(1000) > 0


def test_a_fault_in_placing_one_gang_stops_no_other(monkeypatch):
    def fail(*_):
        raise RuntimeError

    monkeypatch.setattr(PortsAndDisks, "allowed", fail)
    world = EngineWorld(node("n1", 8))
    world.is_up = False
    Create(pod("odd", containers=with_port(80)), pod("ok", 8)).run(world)
    plan = world.decide()
    assert [pod.name for pod, _ in plan.errors] == ["odd"] and plan.starts[0].pods[0].name == "ok"
    assert [wait.reason for wait in plan.waits.values()] == [Reason.SCHEDULER_ERROR]
    assert world.state.queues.allocated["default"]["pods"] == 1


ODD = {"nodeSelector": {"pool": "odd"}}
ODD_DRIVER = [driver("a")[0], member("odd", PLUGINS, "a", **ODD)]


@pytest.mark.parametrize("is_new_term", [False, True])
@pytest.mark.parametrize(
    "objects",
    [
        [foreign("other", "n1", 8), pod("odd", 1, **ODD)],
        [foreign("other", "n1", 4), pod("low", 1), pod("odd", 8, priority=5, **ODD)],
        [foreign("other", "n1", cpu=64), ODD_DRIVER],
        ODD_DRIVER,
    ],
    ids=["parked", "may preempt", "has stand-ins", "has room held"],
)
def test_a_fault_in_a_rule_stops_no_other_pod_whichever_step_meets_it(monkeypatch, objects, is_new_term):
    def fail_for_odd(rule, state, shape):
        assert not shape.node_rules.selector
        return allowed(rule, state, shape)

    world, allowed = EngineWorld(node("n1", 8, labels=ODD["nodeSelector"]), objects), NodeAffinity.allowed
    monkeypatch.setattr(NodeAffinity, "allowed", fail_for_odd)
    world.is_up = False
    Create(node("n2", 8), pod("ok")).run(world)
    world.state.inherited = Memo() if is_new_term else None
    plans = [world.decide() for _ in range(3)]
    assert [pod.name for plan in plans for start in plan.starts for pod in start.pods] == ["ok"]
    assert {pod.name for plan in plans for pod, _ in plan.errors} <= {"odd"}


def test_a_pod_past_a_limit_says_so_and_stops_no_other():
    world = EngineWorld(node("n1"), pod("odd", asks={f"x.io/r{n}": 1 for n in range(65)}), pod("ok"))
    Expect({"odd": Says(INVALID, "65 distinct resources"), "ok": BOUND}).run(world)


def test_a_jobs_later_pods_take_their_fair_turn():
    world = EngineWorld(node("n1", 8), owned_by("job", pods("first", 8, 1, minimum=8, namespace="one")))
    later = owned_by("job", pods("later", 8, 1, minimum=8, namespace="one"))
    with world.paused():
        End("first-*").run(world)
        Create(later, pods("other", 8, 1, namespace="two")).run(world)
    world.settle()
    Expect({"later-*": {BOUND: 4, NO_ROOM: 4}, "other-*": {BOUND: 4, NO_ROOM: 4}}).run(world)


@pytest.mark.parametrize("options", [{}, {"gang": "labelled"}])
def test_a_controller_recreated_under_its_name_is_a_new_gang(options):
    world = EngineWorld(node("n1", 8), owned_by("old", pods("old", 2, 1, minimum=2, **options)))
    plans_of(world, Create(owned_by("new", pods("new", 1, 1, minimum=2, **options))), Expect({"new-0": INCOMPLETE}))


def test_the_last_job_of_a_gang_can_retry_after_the_others_have_succeeded():
    def of_job(name, job):
        return owned_by(job, [pod(name, gang="g", minimum=2)], name=job)

    world = EngineWorld(node("n1"), of_job("a-0", "a"), of_job("b-0", "b"))
    plans_of(world, End("a-0"), End("b-0", "Failed"), Create(of_job("b-1", "b")), Expect({"b-1": BOUND}))


@pytest.mark.parametrize("minimum", [2, 1000])
def test_a_large_gang_is_not_regrouped_for_each_arrival(minimum):
    world = EngineWorld()
    world.is_up = False
    regrouped = 0
    for manifest in gang("g", 999, 1, minimum=minimum):
        world.create(manifest)
        world.now += 0.001
        regrouped += bool(world.cycle().waits)
    assert regrouped < 150


def test_profiles_share_nodes_and_keep_their_own_rules():
    profiles = (Profile(), Profile("wide", "spread", {"pool": "wide"}))
    nodes = [node(f"w{n}", 8, labels={"pool": "wide"}) for n in range(3)]
    world = EngineWorld(nodes, node("x", 8), gang("a", 6, 1, schedulerName="wide"), config=Config(profiles))
    Expect({"a-*": {On("w0"): 2, On("w1"): 2, On("w2"): 2}}).run(world)
    Create(pod("packed", 6), pod("outside", 8, schedulerName="wide")).run(world)
    Expect({"packed": On("w0"), "outside": Says(NO_ROOM, "1 outside the scheduler profile's")}).run(world)


@pytest.mark.parametrize("placement", ["pack", "spread"])
def test_one_step_for_like_members_places_them_as_single_steps_would(placement):
    nodes = [node(f"n{n}", 8, cpu=7 + 4 * n) for n in range(6)] + [foreign(f"f{n}", f"n{n}", n % 3) for n in range(6)]
    config = Config((Profile(placement=placement),))
    together = EngineWorld(nodes, gang("p", 17, 1, cpu=2), config=config).pods()
    singly = EngineWorld(nodes, pods("p", 17, 1, cpu=2), config=config).pods()
    assert together == singly


def test_a_resized_pod_is_charged_the_larger_size_until_its_status_drops():
    def status(cpu):
        return {"status": {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}}

    world = EngineWorld(node("n1", cpu=8), foreign("other", "n1", cpu=6) | status("6"), pod("p", cpu=4))
    world.patch("Pod", "other", {"spec": {"containers": [container("main", 2)]}})
    Expect({"p": NO_ROOM}).run(world)
    world.patch("Pod", "other", status("2"))
    Expect({"p": BOUND}).run(world)


def test_a_refused_pod_gives_up_its_room_and_backs_off():
    world = EngineWorld(node("n1", 1))
    world.is_up = False
    world.create(pod("p", 1))
    refusal, delays = Wait(Reason.SCHEDULER_ERROR, "Refused", "mend it"), []
    for _ in range(9):
        (start,) = world.decide().starts
        world.state.refuse(start.pods[0].uid, refusal, world.now)
        plan = world.decide()
        assert (plan.starts, list(plan.waits.values()), world.state.nodes.used) == ([], [refusal], {})
        delays.append(plan.wake_at - world.now)
        world.now = plan.wake_at
    assert delays == [1, 2, 4, 8, 16, 32, 60, 60, 60]


def test_a_tree_that_is_too_deep_is_refused_at_its_deep_end():
    chain = [queue("q0"), *(queue(f"q{n}", parent=f"q{n - 1}") for n in range(1, DEEPEST + 1))]
    chain.append(queue("deepest", parent=f"q{DEEPEST - 2}"))
    world = EngineWorld(chain, node("n1"), pod("ok", namespace="deepest"), pod("deep", namespace=f"q{DEEPEST}"))
    Expect({"ok": BOUND, "deep": Says(INVALID, "levels deep")}).run(world)


def test_a_queue_that_cannot_be_read_does_not_lose_its_limit():
    world = EngineWorld(queue("a", limit={"cpu": "lots"}), node("n1"), pod("p", namespace="a"), pod("other"))
    Expect({"p": Says(INVALID, "'lots' is not a quantity"), "other": BOUND}).run(world)


def test_a_slice_reads_the_shares_of_only_the_queues_that_changed(monkeypatch):
    def reads(teams):
        world, seen = EngineWorld(node("n1"), budget=4), []
        with world.paused():
            Create([pod(f"p-{n}", namespace=f"team-{n}") for n in range(teams)]).run(world)
        while not world.cycle().starts:
            pass
        with monkeypatch.context() as patch:
            patch.setattr(fairness, "dominant_share", lambda *_: seen.append(1) or 0)
            assert len(world.cycle().starts) == 4
        return len(seen)

    assert reads(20) == reads(200) > 0


@pytest.mark.parametrize("seed", range(10))
def test_the_kept_order_is_the_one_that_would_be_worked_out_afresh(seed):
    def starts(budget, is_kept):
        random = Random(seed)
        parents = [queue(f"d{n}", weight=1 + n, guaranteed={"cpu": 20 * n}) for n in range(3)]
        teams = [
            queue(f"t{n}", parent=f"d{n % 3}", weight=random.randint(1, 3), guaranteed={"cpu": 5} if n < 3 else {})
            for n in range(9)
        ]
        world, names = EngineWorld(node("n1", cpu=1000), parents, teams, budget=budget), []
        world.is_up = False
        for wave in range(3):
            for n in range(30):
                world.create(pod(f"p-{wave}-{n}", cpu=random.randint(1, 9), namespace=f"t{random.randrange(11)}"))
            while len(names) < 24 * (wave + 1):
                if not is_kept:
                    world.state.order.forget()
                names += [start.pods[0].name for start in world.cycle().starts]
            for name in random.sample(names[-24:], 10):
                world.delete("Pod", name)
        return names

    assert starts(1, is_kept=False) == starts(1, is_kept=True) == starts(8, is_kept=True)


def test_a_backlog_of_gangs_is_admitted_in_slices_and_still_starts_oldest_first():
    world = EngineWorld(node("n1", 8), budget=1)
    with world.paused():
        Create([gang(f"g{n}", 8, 1) for n in range(20)]).run(world)
    filed = [0]
    while not world.cycle().starts:
        filed.append(sum(len(line.applications) for line in world.state.backlog.lines.values()))
    assert 0 < max(after - before for before, after in pairwise(filed)) <= 5
    Expect({"g0-*": BOUND}).run(world)


def test_a_slice_that_ends_with_the_last_gang_asks_for_the_rest_of_the_cycle():
    world = EngineWorld(node("n1"), budget=1)
    with world.paused():
        Create(gang("g", 40, minimum=41)).run(world)
    while world.state.changes:
        plan = world.cycle()
    assert plan.wake_at == world.now


def test_an_elastic_member_within_the_guarantee_goes_before_a_borrower_in_the_cycle_that_starts_its_gang():
    members = [
        pod(f"g-{n}", 1, namespace="a", gang="g", minimum=1, priority=5 * n, preemptionPolicy="Never") for n in range(2)
    ]
    too_large = pod("large", 8, namespace="a", priority=3)
    world = EngineWorld(node("n1", 2), queue("a", guaranteed={GPU: 2}), pod("borrower", 1), too_large, members)
    Expect({"g-*": BOUND, "borrower": NO_ROOM}).run(world)

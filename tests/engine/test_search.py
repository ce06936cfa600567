"""A gang that fits is found: the engine against a search that tries everything and prunes nothing."""

import random
import time

import numpy as np
import pytest

from scheduler.engine.placing.eligibility import feasible_nodes
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.model.config import Config, Profile
from tests.scenarios.shorthand import X
from tests.support.engine_world import EngineWorld
from tests.support.objects import HOST, affinity, anti_affinity, foreign, gang, node, pod, spread, with_port
from tests.support.steps import BOUND, NO_ROOM, Expect, Says


def tight_gang(seed):
    draw = random.Random(seed)

    def app():
        return {"app": draw.choice("xy")}

    def shape():
        key = draw.choice(["zone", HOST])
        rules = [{}, {}, {"nodeSelector": {"zone": draw.choice("ab")}}, {"containers": with_port(80)}]
        rules += [{"affinity": kind(app(), key)} for kind in (affinity, anti_affinity)]
        return {"cpu": draw.randint(1, 4), "labels": app()} | draw.choice(
            [*rules, {"topologySpreadConstraints": spread(app(), key)}]
        )

    nodes = [
        node(f"n{n}", cpu=draw.choice([3, 4, 4, 7]), labels={"zone": draw.choice("ab")})
        for n in range(draw.randint(2, 4))
    ]
    others = [foreign(f"o{n}", f"n{n}", labels=app()) for n in range(draw.choice([0, 0, 1, 2]))]
    shapes, size = [shape() for _ in range(draw.randint(1, 4))], draw.randint(2, 5)
    members = [pod(f"m{n}", gang="g", minimum=size, **draw.choice(shapes)) for n in range(size)]
    return EngineWorld(nodes, others, members, config=Config((Profile(placement=draw.choice(["pack", "spread"])),)))


def fits_somehow(run, transaction, left):
    for shape, members in left.items():
        for row in np.flatnonzero(feasible_nodes(run, shape)) if members else ():
            checkpoint = transaction.checkpoint()
            transaction.place(shape, members[:1], run.state.nodes.rows[row].name)
            if fits_somehow(run, transaction, left | {shape: members[1:]}):
                return True
            transaction.rollback(checkpoint)
    return not any(left.values())


def test_a_gang_is_refused_only_if_no_placement_exists():
    refused = 0
    for seed in range(600):
        state = tight_gang(seed).state
        for line in state.backlog.lines.values():
            refused += 1
            with Transaction(state) as transaction:
                run = Run(state, 0, time.perf_counter, 1)
                assert not fits_somehow(run, transaction, line.applications[0].groups), seed
    assert 100 < refused < 500


def hard_gang():
    """Even sizes on nodes of odd size: they fit in sum, and nothing quick shows that they cannot be packed."""
    members = [pod(f"m{n}", cpu=2 * (10 + n), gang="g", minimum=17) for n in range(17)]
    return EngineWorld([node(f"n{n}", cpu=size) for n, size in enumerate([101, 103, 103, 101, 103, 103])], members)


def test_a_search_that_reaches_its_bound_says_so():
    Expect({"m*": Says(NO_ROOM, "the search for a placement reached its bound")}).run(hard_gang())


def test_a_hard_gang_is_not_searched_again_at_once_but_is_not_forgotten():
    world = hard_gang()
    world.is_up = False
    world.create(foreign("brief", "n0"))
    world.delete("Pod", "brief")
    plan = world.decide()
    assert plan.nodes_tried.total() < world.plans[0].nodes_tried.total() / 10
    assert plan.wake_at > world.now + 1
    world.now = plan.wake_at
    assert world.decide().nodes_tried.total() > plan.nodes_tried.total() * 10


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": affinity(X, "zone")},
        {"affinity": anti_affinity(X)},
        {"containers": with_port(80)},
        {"topologySpreadConstraints": spread(X, "zone")},
    ],
    ids=["affinity", "anti-affinity", "port", "spread"],
)
def test_a_large_gang_that_cannot_fit_needs_no_search(rule):
    nodes = [node(f"n{n}", 2, cpu=8 + n, labels={"zone": str(min(n, 3) + n % 2 * (n > 3))}) for n in range(40)]
    world = EngineWorld(nodes, gang("g", 41, 1, labels=X, **rule))
    Expect({"g-*": NO_ROOM}).run(world)
    assert sum(name == "resources" for plan in world.plans for name, _ in plan.plugin_seconds) <= 43


def test_a_self_affine_gang_finds_the_one_rack_among_hundreds():
    nodes = [node(f"n{n:04}", 8, cpu=32 + n % 50, labels={"rack": str(n // 4)}) for n in range(1000)]
    extra = node("spare", 8, cpu=128, labels={"rack": "249"})
    Expect({"g-*": BOUND}).run(
        EngineWorld(nodes, extra, gang("g", 5, 8, cpu=1, labels=X, affinity=affinity(X, "rack")))
    )

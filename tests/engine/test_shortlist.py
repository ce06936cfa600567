"""Large clusters are placed from shortlists. With the lists shrunk, small ones show what that keeps and saves."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from scheduler.engine.cycle import cycle
from scheduler.engine.placing import fill, shortlist
from scheduler.engine.placing.eligibility import feasible_nodes
from scheduler.engine.placing.preferences import Preferences
from scheduler.engine.state import State
from scheduler.model.config import Config, Profile
from scheduler.model.nodes import Node
from scheduler.model.pods import Phase, Pod
from tests.support.engine_world import EngineWorld
from tests.support.objects import HOST, anti_affinity, expression, gang, node, pods, spread, taint, with_port

GPU = "nvidia.com/gpu"
X = {"app": "x"}


@pytest.fixture(autouse=True)
def short_lists(monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_WITHOUT_LIST", 0)
    monkeypatch.setattr(shortlist, "PART", 16)


def config(placement):
    return Config(profiles=(Profile(placement=placement),))


def preferring(zone):
    term = {"weight": 1, "preference": {"matchExpressions": [expression("zone", "In", zone)]}}
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}


def cluster(offers, placement="pack"):
    state = State(config(placement))
    for index, each in enumerate(offers):
        state.put_node(Node(f"n{index:04}", each))
    return state


def start(state, *asks):
    """Returns how many nodes were tried."""
    for each in asks:
        name = f"p{len(state.bound) + len(state.waiting)}"
        state.put_pod(Pod(name, "default", name, tuple(each.items()), profile="berth", created=int(name[1:])))
    plan = cycle(state, 0, float, len(asks))
    assert not plan.errors
    return plan.nodes_tried.total()


def any_rules(random):
    soft = [each | {"whenUnsatisfiable": "ScheduleAnyway"} for each in spread(X, "zone")]
    return random.choice(
        [
            {},
            {},
            {"nodeSelector": {"zone": "1"}},
            {"nodeSelector": {HOST: f"n{random.randrange(150)}"}},
            {"containers": with_port(80)},
            {"labels": X, "affinity": anti_affinity(X)},
            {"labels": X, "topologySpreadConstraints": spread(X, "zone")},
            {"labels": X, "topologySpreadConstraints": soft},
            {"affinity": preferring(str(random.randrange(4)))},
        ]
    )


@pytest.mark.parametrize("placement", ["pack", "spread"])
@pytest.mark.parametrize("seed", range(3))
def test_every_step_keeps_rules_and_preferences_as_the_whole_cluster_would(monkeypatch, placement, seed):
    random, steps = Random(seed), Counter()

    def checked(run, shape, wanted):
        tried = run.plan.nodes_tried.total()
        best = shortlist.best_nodes(run, shape, wanted)
        is_from_list = run.plan.nodes_tried.total() - tried <= 32
        (rows,) = feasible_nodes(run, shape).nonzero()
        assert len(best.rows if best else ()) == min(wanted, len(rows))
        if best:
            whole = Preferences(run, shape).rank(rows, len(rows))
            dislike = dict(zip(whole.rows, whole.dislike, strict=True))
            assert [dislike[row] for row in best.rows] == whole.dislike[:wanted].tolist()
        steps["none" if best is None else "list" if is_from_list else "whole"] += 1
        return best

    monkeypatch.setattr(fill, "best_nodes", checked)
    nodes = [
        node(
            f"n{index}",
            random.choice([0, 4]),
            cpu=random.choice([8, 16]),
            labels={"zone": str(random.randrange(3))},
            taints=[taint("old", "PreferNoSchedule")] * (random.random() < 0.1),
        )
        for index in range(150)
    ]
    world = EngineWorld(nodes, config=config(placement))
    for index in range(90):
        size, gpus, cpu = random.choice([1, 2, 5]), random.choice([0, 0, 1, 4]), random.randint(1, 12)
        for member in gang(f"g{index}", size, gpus, cpu=cpu, **any_rules(random)):
            world.create(member)
        if index % 3 == 0:
            world.delete("Pod", f"g{index // 2}-0")
    assert not any(plan.errors for plan in world.plans)
    assert min(steps[each] for each in ("none", "list", "whole")) > 0


def test_nodes_tried_for_a_pod_do_not_grow_with_the_cluster():
    asks = [{"cpu": 1000 + serial} | ({GPU: 1} if serial % 4 == 0 else {}) for serial in range(256)]
    small, large = (start(cluster([{"cpu": 64_000}, {"cpu": 64_000, GPU: 8}] * size), *asks) for size in (16, 128))
    assert large < 1.5 * small


@pytest.mark.parametrize("seed", range(5))
def test_pods_without_devices_find_every_gap_on_the_few_nodes_without_any(seed):
    random = Random(seed)
    offers = [{"cpu": 8000, GPU: 8}] * 300 + [{"cpu": random.randint(1, 16) * 1000} for _ in range(20)]
    random.shuffle(offers)
    state = cluster(offers)
    nodes = state.nodes
    for serial in range(80):
        cpu = random.randint(1, 8) * 1000
        has_gap = (nodes.free("cpu")[nodes.allocatable(GPU) == 0] >= cpu).any()
        start(state, {"cpu": cpu})
        assert (GPU not in nodes.get(state.bound[f"p{serial}"].node).allocatable) == has_gap


@pytest.mark.parametrize("small", [100, 101])
def test_a_list_full_of_small_gaps_does_not_send_a_large_pod_to_devices(small):
    state = cluster([{"cpu": 2000}] * small + [{"cpu": 8000, GPU: 8}] * 300 + [{"cpu": 8000}])
    start(state, {"cpu": 1000}, {"cpu": 8000})
    assert state.nodes.free("cpu")[-1] == 0


def test_room_freed_off_the_list_is_seen_at_once():
    state = cluster([{"cpu": 8000, GPU: 8}] * 300 + [{"cpu": 4000}])
    other = Pod("other", "default", "other", (("cpu", 4000),), node="n0300", phase=Phase.RUNNING)
    state.put_pod(other)
    start(state, {"cpu": 4000})
    state.put_pod(replace(other, phase=Phase.SUCCEEDED))
    start(state, {"cpu": 4000})
    assert state.nodes.free("cpu")[300] == 0


def test_spread_gives_every_node_a_pod_before_any_has_two():
    state = cluster([{"cpu": 8000}] * 300, "spread")
    start(state, *[{"cpu": 1000}] * 300)
    assert (state.nodes.free("cpu") == 7000).all()


def test_spread_does_not_stack_pods_on_the_few_listed_nodes_that_suit_them():
    nodes = [node(f"n{index:03}", labels={"zone": str(index % 8)}) for index in range(320)]
    world = EngineWorld(nodes, pods("p", 40, cpu=1, affinity=preferring("0")), config=config("spread"))
    assert {pod.node for pod in world.state.bound.values()} == {f"n{index:03}" for index in range(0, 320, 8)}


def test_pack_uses_about_as_few_nodes(monkeypatch):
    def nodes_used():
        random, state = Random(0), cluster([{"cpu": 32_000}] * 400)
        start(state, *({"cpu": random.randint(1000, 16_000)} for _ in range(600)))
        return np.count_nonzero(state.nodes.free("cpu") < 32_000)

    with_lists = nodes_used()
    monkeypatch.setattr(shortlist, "MOST_WITHOUT_LIST", 400)
    assert with_lists <= 1.05 * nodes_used()

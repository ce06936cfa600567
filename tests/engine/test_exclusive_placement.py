"""Terms towards all pods but some, as JobSet and mismatchLabelKeys write them."""

import time
from collections import Counter
from random import Random

import msgspec
import pytest

from scheduler.engine.cluster.neighbours import Neighbours
from scheduler.engine.cluster.nodes import NodeTable
from scheduler.engine.cycle import cycle
from scheduler.engine.plugins.anti_affinity import AntiAffinity
from scheduler.engine.plugins.pod_affinity import PreferredPodAffinity
from scheduler.engine.work.shapes import Shape
from scheduler.kube.objects import PodObject
from scheduler.kube.pods import decode_pod
from scheduler.model.config import Config
from tests.support.engine_world import EngineWorld
from tests.support.histories import History
from tests.support.objects import HOST, PREFERRED, REQUIRED, affinity, expression, foreign, gang, node, pod
from tests.support.steps import BOUND, INVALID, NO_ROOM, Create, Delete, End, Expect, On, Patch

LABELS = {"job": "abc", "team": "xy"}


def selecting(key, *expressions):
    return {"labelSelector": {"matchExpressions": list(expressions)}, "topologyKey": key}


def other_jobs(name):
    return selecting("rack", expression("job", "Exists"), expression("job", "NotIn", name))


def exclusive(name):
    rules = affinity({"job": name}, "rack") | {"podAntiAffinity": {REQUIRED: [other_jobs(name)]}}
    return {"labels": {"job": name}, "affinity": rules}


def job(name, size=2, **options):
    return gang(name, size, 1, **exclusive(name), **options)


def racks(count):
    return [node(f"n{index}", 8, labels={"rack": f"r{index}"}) for index in range(count)]


def play(*steps):
    world = EngineWorld()
    for step in steps:
        step.run(world)
    return world


def test_a_job_waits_until_a_rack_is_wholly_free():
    play(
        Create(racks(2), job("a"), job("b"), job("c"), pod("plain", 1)),
        Expect({"a-*": On("n0"), "b-*": On("n1"), "c-*": NO_ROOM, "plain": BOUND}),
        End("b-0"),
        Expect({"c-*": NO_ROOM}),
        End("b-1"),
        Expect({"c-*": On("n1")}),
    )


@pytest.mark.parametrize(
    ("running", "waiting"), [(exclusive("a"), {"labels": {"job": "b"}}), ({"labels": {"job": "b"}}, exclusive("a"))]
)
def test_relabelling_a_pod_into_the_job_lets_the_two_share_a_rack(running, waiting):
    play(
        Create(racks(1), foreign("running", "n0", **running), pod("waiting", **waiting)),
        Expect({"waiting": NO_ROOM}),
        Patch("Pod", "running" if "affinity" in waiting else "waiting", {"metadata": {"labels": {"job": "a"}}}),
        Expect({"waiting": BOUND}),
    )


def test_preemption_takes_other_jobs_and_spares_the_preemptors_own():
    world = play(
        Create(racks(1), pod("own", labels={"job": "a"}), pod("other", labels={"job": "b"}), pod("plain")),
        Create(job("a", priority=5)),
        Expect({"a-*": BOUND}),
    )
    assert [each["metadata"]["name"] for each in world.evicted] == ["other"]


def test_a_lost_members_hold_keeps_out_other_jobs_but_not_its_replacement():
    nodes = [node(name, 1, labels={"rack": "r"}) for name in ("n0", "n1")]
    play(
        Create(nodes, job("a"), pod("other", **exclusive("b"))),
        Delete("a-1"),
        Create(pod("again", 1, gang="a", minimum=2, **exclusive("a"))),
        Expect({"again": BOUND, "other": NO_ROOM}),
    )


@pytest.mark.parametrize(("terms", "outcome"), [(64, BOUND), (65, INVALID)])
def test_the_limit_on_terms_counts_them_as_written(terms, outcome):
    rules = {"podAntiAffinity": {REQUIRED: [other_jobs(f"j{index}") for index in range(terms)]}}
    play(Create(racks(1), pod("p", affinity=rules)), Expect({"p": outcome}))


@pytest.mark.parametrize("running", [1, 0.1])
def test_matching_and_summing_grow_no_faster_than_the_jobs(monkeypatch, running):
    work, selects, rows_of = Counter(), Neighbours.selects, NodeTable.rows_of
    monkeypatch.setattr(Neighbours, "selects", lambda *given: work.update(matches=1) or selects(*given))
    monkeypatch.setattr(NodeTable, "rows_of", lambda self, names: work.update(rows=len(names)) or rows_of(self, names))

    def cost(jobs):
        work.clear()
        world = EngineWorld(racks(int(jobs * running)), [job(f"j{index}") for index in range(jobs)])
        assert len(world.state.bound) == 2 * jobs * running
        return work.copy()

    few, many = cost(30), cost(120)
    assert all(0 < many[kind] <= 5 * few[kind] for kind in ("matches", "rows"))


class JobHistory(History):
    def _shape(self):
        draw = self.random
        name = draw.choice("abc")
        others = other_jobs(name) | {"topologyKey": draw.choice(["zone", HOST]), "namespaceSelector": {}}
        rules = draw.choice([{}, affinity({"job": name}, "zone")]) | {"podAntiAffinity": {REQUIRED: [others]}}
        size = {"gpus": draw.choice([0, 1, 4]), "priority": draw.choice([0, 0, 5])}
        return size | {"labels": {"job": name}, "affinity": draw.choice([rules, rules, {}])}


@pytest.mark.parametrize("seed", range(30))
def test_a_fresh_scheduler_finds_nothing_that_was_left_parked(seed):
    history = JobHistory(world := EngineWorld(config=Config(reserve_after=10**6)), seed)
    for _ in range(40):
        history.step()
    state = world.state
    world.wait(100)
    while state.vacancies or state.released or any(each.is_firm for each in state.promises):
        world.wait(100)
    plan = cycle(world.rebuilt_state(), world.now, time.perf_counter, budget=10**6)
    assert (plan.starts, plan.preemptions) == ([], [])


def random_pod(draw, name, **spec):
    def some_term():
        keys = draw.choices(list(LABELS), k=draw.randint(1, 3))
        operators = draw.choices(["NotIn", "In", "Exists"], [4, 1, 1], k=len(keys))
        expressions = [
            expression(key, operator, *draw.sample(LABELS[key], draw.randint(1, 2) * ("In" in operator)))
            for key, operator in zip(keys, operators, strict=True)
        ]
        return selecting(draw.choice(["rack", HOST]), *expressions)

    rules = {
        REQUIRED: [some_term() for _ in range(draw.choice([0, 0, 1, 3]))],
        PREFERRED: [{"weight": draw.randint(1, 9), "podAffinityTerm": some_term()} for _ in range(draw.randint(0, 2))],
    }
    labels = {key: draw.choice(values) for key, values in LABELS.items() if draw.random() < 0.8}
    manifest = pod(name, labels=labels, affinity={"podAntiAffinity": rules}, **spec)
    manifest["metadata"] |= {"uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return manifest


def stances(one, other):
    """Each pod's terms that match the other, read as written: the topology key, and the weight or 0 if required."""
    for owner, target in ((one, other), (other, one)):
        rules, labels = owner["spec"]["affinity"]["podAntiAffinity"], target["metadata"]["labels"]
        terms = [(each, 0) for each in rules[REQUIRED]]
        for term, weight in terms + [(each["podAffinityTerm"], each["weight"]) for each in rules[PREFERRED]]:
            if all(
                each["key"] in labels
                if each["operator"] == "Exists"
                else (labels.get(each["key"]) in each["values"]) == (each["operator"] == "In")
                for each in term["labelSelector"]["matchExpressions"]
            ):
                yield term["topologyKey"], weight


@pytest.mark.parametrize("seed", range(40))
def test_answers_are_those_of_the_terms_as_written(seed):
    draw, world, rule = Random(seed), EngineWorld(racks(6)), AntiAffinity()
    state, probe, present = world.state, random_pod(draw, "probe"), {}
    world.is_up = False

    def decoded(manifest):
        return decode_pod(msgspec.convert(manifest, PodObject), state.profiles, 0.0)

    state.put_pod(waiting := decoded(probe))
    for step in range(30):
        name = f"n{draw.randrange(6)}"
        if draw.random() < 0.15:
            world.delete("Node", name)
            world.create(node(name, labels=draw.choice([{}, {"rack": "r0"}, {"rack": "r1"}])))
        elif len(present) > draw.randint(1, 6):
            _, gone, hold = present.pop(draw.choice(list(present)))
            state.occupancy.end_hold(hold) if hold else state.remove_pod(gone.uid)
        else:
            other = decoded(manifest := random_pod(draw, f"p{step}", nodeName=name))
            hold = state.occupancy.hold(other) if draw.random() < 0.3 else state.put_pod(other)
            present[step] = manifest, other, hold

        shape = Shape.of(waiting, state.neighbours)
        allowed, scores = rule.allowed(state, shape), PreferredPodAffinity().scores(state, shape)
        for row, here in enumerate(state.nodes.rows):
            weights = [
                weight
                for manifest, other, _ in present.values()
                for key, weight in stances(probe, manifest)
                if key in here.labels and here.labels[key] == state.nodes.get(other.node).labels.get(key)
            ]
            assert allowed[row] == all(weights)
            assert scores[row] == -sum(weights) or state.holds.by_node  # a pod's own preferences ignore holds
        for manifest, other, hold in present.values():
            obstacles = [each for each in rule.obstacles(state, shape) if other.node in each.nodes]
            keys = {each.topology_key for each in obstacles if each.includes(other)}
            assert hold or keys == {key for key, weight in stances(probe, manifest) if not weight}
        apart = {key for key, weight in stances(probe, probe) if not weight}
        assert rule.is_one_to_a_node(state, shape) == any(state.nodes.label(key).present.all() for key in apart)

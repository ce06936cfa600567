"""Random queue trees and workloads, judged on the manifests with arithmetic of the test's own."""

import copy
import itertools
import random
from collections import Counter, defaultdict

import pytest

from scheduler.model import names
from scheduler.sandbox.manifests import GPU
from tests.scenarios.shorthand import X
from tests.support.engine_world import EngineWorld, RecreatingWorld
from tests.support.invariants import admitted_by, requests_of
from tests.support.objects import anti_affinity, gang, node, pod, queue
from tests.support.steps import Create

LEAVES = ["a", "b", "c", "d"]


def name_of(manifest):
    return manifest["metadata"]["name"]


def gpus_of(manifest):
    return int(requests_of(manifest)[GPU])


def running(world):
    pods = world.objects["Pod"].values()
    return [each for each in pods if "nodeName" in each["spec"] and "deletionTimestamp" not in each["metadata"]]


def random_tree(draw):
    parents = {"left": {}, "right": {}}
    for spec in parents.values():
        spec |= draw.choice([{}, {"guaranteed": {GPU: draw.randint(1, 10)}}, {"limit": {GPU: draw.randint(6, 20)}}])
    leaves = {name: draw.choice([{}, {"parent": "left"}, {"parent": "left"}, {"parent": "right"}]) for name in LEAVES}
    for spec in leaves.values():
        guarantees = [{GPU: draw.randint(1, 8)}] * 3 + [{"cpu": draw.randint(1, 12)}]
        spec |= draw.choice([{}, *[{"guaranteed": draw.choice(guarantees)}] * 2]) | {"weight": draw.randint(1, 3)}
    return [queue(name, **spec) for name, spec in (parents | leaves).items()]


def random_job(draw, name):
    options = {"namespace": draw.choice(LEAVES), "priority": draw.choice([0, 0, 1, 2]), "stops": draw.choice([0, 0, 5])}
    options |= {"cpu": draw.choice([1, 1, 5])} | draw.choice([{}] * 5 + [{"labels": X, "affinity": anti_affinity(X)}])
    gpus, size = draw.choice([1, 1, 2, 4, 8]), draw.choice([1, 1, 2, 3, 4])
    return (
        gang(name, size, gpus, minimum=draw.randint(1, size), **options) if size > 1 else [pod(name, gpus, **options)]
    )


class WatchedWorld(RecreatingWorld):
    """Each plan is checked against the cluster that it was made in."""

    def __init__(self, *objects):
        self.beneficiaries = set()
        super().__init__(*objects)

    def decide(self):
        plan = super().decide()
        held = Counter()
        for each in running(self):
            held[admitted_by(each)] += gpus_of(each)
        for started in (each for start in plan.starts for each in start.pods):
            held[started.queue] += dict(started.requests)[GPU]
            self.beneficiaries.discard(started.name)
        for eviction in plan.preemptions:
            members = [member.pod for promise in eviction.promises for member in promise.members]
            self.beneficiaries.update(each.name for each in members if eviction.victims)
            for victim in (each.pod for each in eviction.victims):
                if victim.namespace == members[0].namespace:
                    assert victim.priority < members[0].priority
                else:
                    guarantee = self.objects["Queue"][victim.queue]["spec"].get("guaranteed", {}).get(GPU, 0)
                    assert held[victim.queue] > guarantee, "a leaf within its guarantee lost a pod to another queue"
            for victim in (each.pod for each in eviction.victims):
                held[victim.queue] -= dict(victim.requests)[GPU]
                if victim.membership and victim.membership.gang in self.state.released:  # its gang has gone whole
                    self.beneficiaries -= {
                        each.pod.name for each in self.state.gangs[victim.membership.gang].waiting.values()
                    }
        return plan


@pytest.mark.parametrize("seed", range(80))
def test_with_victims_recreated_at_once_it_settles_and_each_beneficiary_starts(seed):
    draw = random.Random(seed)
    world = WatchedWorld(random_tree(draw), [node(f"n{n}", 8, cpu=16) for n in range(draw.randint(1, 4))])
    for serial in range(draw.randint(5, 10)):
        with world.paused():
            for part in range(draw.choice([1, 1, 4])):
                Create(random_job(draw, f"j{serial}{part}")).run(world)
        world.wait(draw.choice([1, 1, 10]))
    world.wait(60)
    before = len(world.evicted)
    world.wait(5000)
    assert len(world.evicted) == before
    assert not world.beneficiaries & world.objects["Pod"].keys()


def crowded(draw):
    """Up to nine running pods of one queue, some in gangs, and a gang of higher priority."""
    sizes = [draw.choice([4, 8]) for _ in range(draw.randint(1, 3))]
    world = EngineWorld([node(f"n{n}", size, cpu=8) for n, size in enumerate(sizes)])
    for serial in range(8):
        size, asks = draw.choice([1, 1, 1, 2, 3]), {"gpus": draw.choice([0, 1, 2, 3, 4]), "cpu": draw.randint(1, 4)}
        options = asks | {"priority": draw.choice([0, 0, 0, 20]), "preemptionPolicy": "Never"}
        options |= draw.choice([{}, {}, {"labels": X}])
        made = (
            gang(f"g{serial}", size, minimum=draw.randint(1, size), **options)
            if size > 1
            else [pod(f"p{serial}", **options)]
        )
        for manifest in made if len(running(world)) + size <= 9 else ():
            world.create(manifest)
        with world.paused():
            for name in [name for name, seen in world.pods().items() if not seen.node]:
                world.delete("Pod", name)
    shapes = [{"gpus": draw.choice([1, 2, 4, 6]), "cpu": draw.randint(1, 5)} for _ in range(draw.choice([1, 1, 2]))]
    rule, size = draw.choice([{}, {}, {}, {"affinity": anti_affinity(X)}]), draw.randint(1, 3)
    return world, [
        pod(f"high-{n}", gang="high", minimum=size, priority=10, **draw.choice(shapes), **rule) for n in range(size)
    ]


def fits(world, staying, members, requests):
    for nodes in itertools.product(world.objects["Node"], repeat=len(members)):
        used = defaultdict(Counter)
        for name, each in [*((each["spec"]["nodeName"], each) for each in staying), *zip(nodes, members, strict=True)]:
            used[name] += requests[name_of(each)]
        closed = {each["spec"]["nodeName"] for each in staying if each["metadata"]["labels"].get("app")}
        offered = {name: world.objects["Node"][name]["status"]["allocatable"] for name in nodes}
        if all(
            used[name][resource] <= int(offered[name][resource]) for name in nodes for resource in ("cpu", GPU)
        ) and ("affinity" not in members[0]["spec"] or closed.isdisjoint(nodes)):
            return True
    return False


def victim_sets(pods):
    """Every set of pods of lower priority that leaves each gang its earliest-created minimum, or nothing."""
    jobs = defaultdict(list)
    for each in pods:
        if not each["spec"].get("priority"):
            jobs[name_of(each).partition("-")[0]].append(each)
    ways = []
    for members in jobs.values():
        elastic = [
            name_of(each) for each in members[int(members[0]["metadata"]["annotations"].get(names.MIN_MEMBERS, 1)) :]
        ]
        some = [set(each) for count in range(len(elastic) + 1) for each in itertools.combinations(elastic, count)]
        ways.append([(0, each) for each in some] + [(len(members) - len(elastic), set(map(name_of, members)))])
    for choice in itertools.product(*ways):
        yield sum(cores for cores, _ in choice), frozenset().union(*(each for _, each in choice))


def test_victims_against_a_brute_force_search():
    """It evicts just when that is needed and enough, none could be spared, and the set is mostly the cheapest."""
    cheapest = Counter()
    for seed in range(250):
        world, members = crowded(random.Random(seed))
        pods = copy.deepcopy(running(world))
        requests = {name_of(each): requests_of(each) for each in pods + members}
        enough = {
            victims: (cores, len(victims))
            for cores, victims in victim_sets(pods)
            if fits(world, [each for each in pods if name_of(each) not in victims], members, requests)
        }
        with world.paused():
            Create(members).run(world)
        world.wait(1)
        chosen = frozenset(map(name_of, world.evicted))
        assert bool(world.pods()["high-0"].node) == bool(enough), seed
        assert chosen in (enough or [frozenset()]), seed
        assert not any(other < chosen for other in enough), seed
        if chosen:
            cheapest[enough[chosen] == min(enough.values())] += 1
    assert cheapest[True] > 100 and cheapest[False] < 0.1 * cheapest.total()

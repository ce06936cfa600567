"""Runs that overlap under one gang label, and the gangs of several controllers that must stay one."""

import itertools
import sys
from unittest.mock import Mock

import msgspec
import pytest

from scheduler.engine.actions import separate
from scheduler.kube.objects import PodObject
from scheduler.model import names
from scheduler.model.config import Config
from scheduler.model.runs import Workload, assign_runs
from scheduler.sandbox import manifests
from scheduler.views.gangs import by_gang
from tests.scenarios.shorthand import HIGH, expect
from tests.support.engine_world import EngineWorld
from tests.support.objects import flatten, node, pod, pods
from tests.support.operators import PLUGINS, pod_group
from tests.support.steps import BOUND, GONE, INCOMPLETE, NO_ROOM, Delete, End, Says

HEAD, WORKER = {"role": "head", "role_minimum": 1}, {"role": "worker", "role_minimum": 2}
JOB_SET = "jobset.sigs.k8s.io/jobset-name"


class World(EngineWorld):
    def job(self, name, size, minimum=4, **options):
        """Creates the Job, and returns its pods for the test to create."""
        self.create(manifests.job({"name": name, "namespace": "default"}, size, {}, manifests.pod_spec({})))
        return members("Job", name, size, minimum, self.objects["Job"][name]["metadata"]["uid"], **options)

    def add(self, *objects):
        """One by one, with cycles between them."""
        for manifest in flatten(objects):
            self.create(manifest)

    def gangs(self):
        """The controllers of each gang, on which the engine, a restarted one and the commands must agree."""
        listed = [msgspec.convert(each, PodObject) for each in self.objects["Pod"].values()]
        shown = {key: {each.controller_name for _, each in found} for key, found in by_gang(listed).items()}
        for _ in range(2):
            known = {key: {each.controller_name for _, each in gang.census} for key, gang in self.state.gangs.items()}
            assert known == shown
            self.check_at_rest()
            self.start()
        return sorted(" ".join(sorted(each.partition("/")[2] for each in gang)) for gang in shown.values())


def members(kind, name, size, minimum=4, uid=None, **options):
    made = pods(name, size, 1, gang="x", **options | ({"minimum": minimum} if minimum else {}))
    for each in made:
        each["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": uid or name, "controller": True}]
    return made


def one_job(*job_names):
    return lambda world, run: world.job(job_names[run], 4)


def two_jobs(*suffixes, workers=3):
    return lambda world, run: world.job(f"head-{suffixes[run]}", 1) + world.job(f"work-{suffixes[run]}", workers)


def job_set(world, run):
    labels = {JOB_SET: f"set{run}"}
    return world.job(f"set{run}-lead-0", 1, labels=labels) + world.job(f"set{run}-work-0", 3, labels=labels)


# Each makes the four pods of a first or a second run. The second's name may sort first.
RUNS = {
    "a CronJob": one_job("nightly-29984400", "nightly-29984401"),
    "a CronJob run by hand": one_job("nightly-29984400", "manual"),
    "generateName": one_job("train-x7k2p", "train-b4qzd"),
    "named Jobs": one_job("monday", "friday"),
    "two CronJobs": two_jobs("29984400", "29984401"),
    "JobSets": job_set,
    "PyTorchJobs": lambda world, run: members("PyTorchJob", f"torch{run}", 4),
}
each_kind_of_run = pytest.mark.parametrize("make", RUNS.values(), ids=RUNS)


def all_are(outcome, manifests):
    return {each["metadata"]["name"]: outcome for each in manifests}


@each_kind_of_run
def test_a_second_run_starts_whole_or_not_at_all(make):
    world = World(node("n1", 6))
    world.add(first := make(world, 0))
    world.add(second := make(world, 1))
    expect(world, all_are(BOUND, first) | all_are(Says(NO_ROOM, "2 of 4 members fit"), second))
    assert len(gangs := world.gangs()) == 2
    expect(world, all_are(NO_ROOM, second))
    world.add(node("n2", 2))
    expect(world, {"*": BOUND})
    assert world.gangs() == gangs


@each_kind_of_run
def test_runs_that_wait_at_once_are_not_mixed(make):
    world = World(budget=1)
    first, second = make(world, 0), make(world, 1)
    world.add(list(zip(first, second, strict=True)), node("n1", 6))
    expect(world, all_are(BOUND, first) | all_are(NO_ROOM, second))
    assert len(world.gangs()) == 2
    for name in all_are(BOUND, first):
        End(name).run(world)
    expect(world, all_are(BOUND, second))
    assert len(world.gangs()) == 2


@each_kind_of_run
@pytest.mark.parametrize("restarts", [False, True])
def test_a_run_is_preempted_whole_and_alone(make, restarts):
    world = World(node("n1", 8))
    world.add(first := make(world, 0))
    world.wait(10)
    world.add(second := make(world, 1))
    if restarts:
        world.start()
    world.add(pod("urgent", 1, **HIGH))
    expect(world, {"urgent": BOUND} | all_are(BOUND, first) | all_are(GONE, second))


@each_kind_of_run
def test_a_run_is_short_released_and_backs_off_by_itself(make):
    world = World(node("n1", 8), config=Config(gang_timeout=100))
    world.add(first := make(world, 0), second := make(world, 1))
    Delete(second[-1]["metadata"]["name"]).run(world)
    world.add(pod("other", 4))
    world.wait(101)
    expect(world, {"other": BOUND} | all_are(BOUND, first) | all_are(GONE, second))
    for name in all_are(BOUND, first):
        Delete(name).run(world)
    world.add(second)
    world.start()
    expect(world, all_are(Says(INCOMPLETE, "backing off"), second))
    world.wait(21)
    expect(world, all_are(BOUND, second))


@each_kind_of_run
def test_a_replacement_joins_its_own_run(make):
    world = World(node("n1", 8))
    world.add(runs := [make(world, 0), make(world, 1)])
    gangs = world.gangs()
    for lost in (run[index] for run in runs for index in (0, -1)):
        Delete(lost["metadata"]["name"]).run(world)
        assert sum(gang.is_short for gang in world.state.gangs.values()) == 1
        world.add(lost)
        expect(world, {"*": BOUND})
        assert world.gangs() == gangs


def test_a_run_does_not_mend_the_one_that_it_replaces():
    world = World(node("n1", 4))
    world.add(world.job("old", 4))
    world.delete("Job", "old")
    Delete("old-[01]").run(world)
    world.add(world.job("new", 4))
    world.wait(31)
    expect(world, {"new-*": NO_ROOM})
    assert world.gangs() == ["new", "old"]


@pytest.mark.parametrize("roles", [({}, {}), (HEAD, WORKER)], ids=["plain", "roles"])
@pytest.mark.parametrize("workers", [2, 4])
@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("nodes_first", [False, True])
def test_a_head_and_its_workers_are_one_gang(roles, workers, place, nodes_first):
    world = World([node("n1", 8)] * nodes_first)
    head, rest = world.job("head", 1, 3, **roles[0]), world.job("worker", workers, 3, **roles[1])
    world.add(rest[:place], head, rest[place:])
    assert world.gangs() == ["head worker"]
    world.add(node("n2", 8))
    expect(world, {"*": BOUND})
    assert world.gangs() == ["head worker"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_roles_that_each_reach_the_minimum_are_one_gang(order):
    world = World()
    jobs = [world.job(role, 4, role=role, role_minimum=1) for role in ("actor", "critic", "learner")]
    world.add([jobs[index] for index in order], node("n1", 4))
    expect(world, {"*": {BOUND: 4, NO_ROOM: 8}, "*-0": BOUND})
    assert world.gangs() == ["actor critic learner"]


def test_generated_jobs_that_need_each_other_are_one_gang():
    world = World(node("n1", 8))
    world.add([world.job(f"rank-{letter * 5}", 1) for letter in "bcdf"])
    expect(world, {"*": BOUND})
    assert len(world.gangs()) == 1


@each_kind_of_run
@pytest.mark.parametrize(
    "extra",
    [
        lambda world: world.job("extra", 3),
        lambda world: world.job("extra", 5, minimum=None),
        lambda world: members("ReplicaSet", "extra", 5),
        lambda world: pods("extra", 5, 1, gang="x", minimum=4),
    ],
    ids=["a small Job", "a Job with no minimum", "a ReplicaSet", "bare pods"],
)
def test_workers_that_are_added_later_are_elastic(make, extra):
    world = World(node("n1", 6))
    world.add(make(world, 0))
    world.add(extra(world))
    expect(world, {"extra-[01]": BOUND, "extra-2": NO_ROOM})
    assert len(world.gangs()) == 1


def test_a_generated_job_replaces_a_lost_one():
    world = World(node("n1", 8))
    world.add([world.job(f"rank-{letter * 5}", 1, 3) for letter in "bcd"])
    for lost, new in zip("cbd", "fgh", strict=True):
        world.delete("Job", f"rank-{lost * 5}")
        Delete(f"rank-{lost * 5}-0").run(world)
        world.add(world.job(f"rank-{new * 5}", 1, 3))
        expect(world, {"*": BOUND})
        assert len(world.gangs()) == 1


def small_job_set(world, name, **options):
    return world.job(f"{name}-w-0", 2, labels={JOB_SET: name}, **options)


def test_job_sets_that_need_each_other_are_one_gang():
    world = World(node("n1", 8))
    world.add(small_job_set(world, "learner"), small_job_set(world, "actors"))
    world.wait(6)
    expect(world, {"*": BOUND})
    assert world.gangs() == ["actors-w-0 learner-w-0"]
    Delete("actors-*").run(world)
    world.add(small_job_set(world, "others"))
    world.wait(6)
    expect(world, {"*": BOUND})
    assert world.gangs() == ["learner-w-0 others-w-0"]


def test_job_sets_whose_pods_come_slowly_are_not_mixed():
    world = World(node("n1", 6))
    for index, name in itertools.product(range(4), "ab"):
        world.add(world.job(f"{name}-w-{index}", 1, labels={JOB_SET: name}))
        world.wait(2)
    expect(world, {"a-*": BOUND, "b-*": NO_ROOM})


def test_a_job_set_is_as_large_as_its_jobs_say():
    world = World(node("n1", 8))
    world.add(job_set(world, 0), job_set(world, 1)[:2])
    world.wait(100)
    expect(world, {"set0-*": BOUND, "set1-*": INCOMPLETE})


@pytest.mark.parametrize("suffixes", [("x7k2p", "b4qzd"), ("29984400", "29984401")])
def test_a_name_is_repeated_only_within_a_role(suffixes):
    world = World(node("n1", 8))
    world.add(world.job(f"train-{suffixes[0]}", 4, role="worker"))
    world.add(world.job(f"train-{suffixes[1]}", 1, role="head"))
    expect(world, {"*": BOUND})
    assert len(world.gangs()) == 1


@pytest.mark.parametrize("jobs", [3, 4])
def test_small_generated_jobs_beyond_the_minimum_are_elastic(jobs):
    world = World(node("n1", 8))
    world.add([world.job(f"shard-{letter * 5}", 2) for letter in "bcdf"[:jobs]])
    expect(world, {"*": BOUND})
    assert len(world.gangs()) == 1


@pytest.mark.parametrize("kind", ["two CronJobs", "JobSets", "PyTorchJobs"])
def test_a_repeat_that_never_reaches_the_minimum_joins_after_a_minute(kind):
    world = World(node("n1", 8))
    world.add(RUNS[kind](world, 0))
    world.add(lone := RUNS[kind](world, 1)[:1])
    world.wait(58)
    expect(world, all_are(Says(INCOMPLETE, "these join another gang"), lone))
    world.wait(3)
    expect(world, {"*": BOUND})
    assert len(world.gangs()) == 1


def test_a_repeat_does_not_join_a_gang_that_it_would_leave_short():
    world = World(node("n1", 8))
    world.add(job_set(world, 0), small_job_set(world, "large", minimum=8))
    world.wait(100)
    expect(world, {"set0-*": BOUND, "large-*": Says(INCOMPLETE, "2 of 8")})


class CountedRole(str):
    """Counts the work that is done with it inside dicts and sets, where no line of Python runs."""

    hashes = 0

    def __hash__(self):
        CountedRole.hashes += 1
        return super().__hash__()


# Each gives the name, size, minimum and roles of one of many workloads.
HOSTILE = {
    "a role each": lambda i: (f"JobSet/j{i}", 1, 2, {f"r{i}": 0}),
    "a role minimum each": lambda i: (f"Job/j{i}", 1, 2, {f"r{i}": 1}),
    "a shared role and one each": lambda i: (f"JobSet/j{i}", 2, 2, {"all": 0, f"r{i}": 0}),
    "pairs of roles": lambda i: (f"JobSet/j{i}", 2, 2, {f"a{i % 31}": 1, f"b{i // 31}": 1}),
    "a kind each": lambda i: (f"K{i}Job/j", 2, 2, {"": 0}),
    "a series for each two": lambda i: (f"Job/c{i // 2}-{i:08}", 1 + i % 3, 3, {"": 0}),
    "a minimum each": lambda i: (f"JobSet/j{i}", 1, 10**6 + i, {"": 0}),
}


@pytest.mark.parametrize("shape", HOSTILE.values(), ids=HOSTILE)
def test_the_work_is_linear_in_the_workloads(shape):
    def work(count):
        workloads = [Workload(*shape(index)) for index in range(count)]
        for each in workloads:
            each.roles = {CountedRole(role): least for role, least in each.roles.items()}
        lines, CountedRole.hashes, earlier = itertools.count(), 0, sys.gettrace()

        def trace(*_):
            next(lines)
            return trace

        sys.settrace(trace)
        try:
            assert len(assign_runs(workloads)) == count
        finally:
            sys.settrace(earlier)
        return next(lines) + CountedRole.hashes

    assert work(1000) < 5 * work(250)


@pytest.mark.parametrize(("size", "outcome"), [(4, Says(INCOMPLETE, "1 of 4 members")), (1, BOUND), (None, BOUND)])
def test_a_pod_that_is_seen_before_its_job_waits_for_it(size, outcome):
    world = World(node("n1", 8))
    world.add(world.job("first", 4))
    world.add(members("Job", "second", 1, uid="late"))
    expect(world, {"second-0": Says(INCOMPLETE, "has yet to see")})
    if size:
        job = manifests.job({"name": "second", "namespace": "default", "uid": "late"}, size, {}, {})
        world._put(world.state, job)
    world.wait(0 if size else 5)
    expect(world, {"second-0": outcome})


def test_a_pod_group_keeps_its_jobs_together():
    world = World(node("n1", 6), pod_group(PLUGINS, "x", minMember=4))
    labels = {"scheduling.x-k8s.io/pod-group": "x"}
    world.add(world.job("train-x7k2p", 4, labels=labels), world.job("train-b4qzd", 4, labels=labels))
    expect(world, {"*": {BOUND: 6, NO_ROOM: 2}})
    assert len(world.gangs()) == 1


def test_pods_bound_before_runs_were_named_keep_their_gang():
    world = World(node("n1", 6))
    written = {names.ADMITTED_QUEUE: "default", names.GANG_RUN: "0123456789abcdef", names.ELASTIC: "false"}
    world.stop()
    world.add(world.job("first", 4, nodeName="n1", annotations=written))
    world.start()
    world.add(world.job("second", 4))
    expect(world, {"second-*": NO_ROOM})
    Delete("first-0").run(world)
    world.add(members("Job", "first", 1, uid=world.objects["Job"]["first"]["metadata"]["uid"]))
    expect(world, {"first-*": BOUND, "second-*": NO_ROOM})
    assert world.gangs() == ["first", "second"]
    assert world.objects["Pod"]["first-0"]["metadata"]["annotations"][names.GANG_RUN] == written[names.GANG_RUN]


def test_a_long_backlog_of_runs_is_not_read_for_each_pod(monkeypatch):
    world = World(node("n1", 6))
    with world.paused():
        world.add([world.job(f"run{index}", 4) for index in range(200)])
    world.settle()
    late = world.job("late", 4) + world.job("extra", 1)
    monkeypatch.setattr(separate, "assign_runs", assign := Mock(wraps=separate.assign_runs))
    world.wait(1)
    for manifest in late:
        with world.paused():
            world.create(manifest)
        world.cycle()
    assert assign.call_count == 1
    world.wait(1)
    expect(world, {"run0-*": BOUND, "extra-0": BOUND, "late-*": NO_ROOM})


def test_a_gang_of_very_many_workloads_is_not_read_for_each_pod(monkeypatch):
    monkeypatch.setattr(separate, "_MANY_ENTRIES", 10)
    world = World()
    world.add([small_job_set(world, f"set{index}", role=f"r{index}") for index in range(11)])
    late = world.job("late", 3)
    monkeypatch.setattr(separate, "assign_runs", assign := Mock(wraps=separate.assign_runs))
    world.wait(1)
    for manifest in late:
        with world.paused():
            world.create(manifest)
        world.cycle()
    assert assign.call_count == 1


def test_nothing_is_kept_of_a_label_whose_pods_have_gone():
    world = World(node("n1", 6))
    world.add(world.job("first", 4), small_job_set(world, "second"))
    Delete("*").run(world)
    labels = world.state.gang_labels
    assert (labels.gangs, labels.runs, labels.changed, labels.due) == ({}, {}, {}, {})

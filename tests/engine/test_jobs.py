"""What a Job tells the engine about its pods."""

import pytest

from tests.scenarios.shorthand import HIGH, expect
from tests.support.engine_world import EngineWorld, RecreatingWorld
from tests.support.objects import node, pod, pods
from tests.support.steps import BOUND, GONE, INCOMPLETE, NO_ROOM, Create, Delete, End


def add_job(world, name, namespace="default", status=None, **spec):
    """Returns what makes a pod one of its own."""
    metadata = {"name": name, "namespace": namespace}
    world.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec, "status": status or {}})
    owner = {"kind": "Job", "name": name, "uid": world.objects["Job"][name]["metadata"]["uid"], "controller": True}
    return lambda manifest: manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("options", [{}, {"minimum": 2}], ids=["lone pods", "gang"])
def test_a_preempted_job_returns_at_its_old_age(options, restarts):
    world = RecreatingWorld(node("n1", 2))
    Create(list(map(add_job(world, "old"), pods("old", 2, 1, **options))), pods("young", 2, 1)).run(world)
    world.create(pod("urgent", 2, **HIGH))
    expect(world, {"urgent": BOUND, "old-*": {NO_ROOM: 2}})
    if restarts:
        world.start()
    Delete("urgent").run(world)
    expect(world, {"old-*": BOUND, "young-*": NO_ROOM})


def test_another_namespaces_job_lends_no_age():
    world = EngineWorld(node("n1", 1), pod("running", 1))
    of_old_job = add_job(world, "old", namespace="other")
    Create(pod("honest", 1), of_old_job(pod("forged", 1))).run(world)
    Delete("running").run(world)
    expect(world, {"honest": BOUND, "forged": NO_ROOM})


@pytest.mark.parametrize(
    ("spec", "status", "outcome"),
    [
        ({"parallelism": 3, "completions": 3}, {"succeeded": 2}, BOUND),
        ({"parallelism": 3, "completions": 3}, {"succeeded": 1}, INCOMPLETE),
        ({"parallelism": 3, "completions": 3}, {"failedIndexes": "0-1"}, BOUND),
        ({"parallelism": 3, "completions": 3}, {"succeeded": 1, "failedIndexes": "2"}, BOUND),
        ({"parallelism": 3, "completions": 9}, {"succeeded": 6}, INCOMPLETE),
        ({"parallelism": 3, "completions": 9}, {"succeeded": 8}, BOUND),
        ({"parallelism": 2, "completions": 9}, {"succeeded": 8}, INCOMPLETE),
    ],
)
def test_members_that_a_job_is_done_with_count_towards_the_minimum(spec, status, outcome):
    world = EngineWorld(node("n1", 3))
    world.create(add_job(world, "j", **spec)(pod("retry", 1, minimum=3)))
    expect(world, {"retry": INCOMPLETE})
    world.patch("Job", "j", {"status": status})
    expect(world, {"retry": outcome})


def test_a_succeeded_member_that_is_still_there_counts_once():
    world = EngineWorld(node("n1", 3))
    of_job = add_job(world, "j", parallelism=3, completions=3)
    Create(list(map(of_job, pods("j", 3, 1, minimum=3)))).run(world)
    End("j-0").run(world)
    world.patch("Job", "j", {"status": {"succeeded": 1}})
    End("j-[12]", "Failed").run(world)
    world.create(of_job(pod("first", 1, minimum=3)))
    expect(world, {"first": INCOMPLETE})
    world.create(of_job(pod("second", 1, minimum=3)))
    expect(world, {"first": BOUND, "second": BOUND})


def test_a_long_arrays_further_pods_wait_their_turn_but_its_victims_keep_their_place():
    world = RecreatingWorld(node("n1", 1))
    of_array = add_job(world, "array", parallelism=2, completions=100, status={"succeeded": 5})
    Create(of_array(pod("victim", 1)), pod("young", 1), of_array(pod("further", 1))).run(world)
    world.create(pod("urgent", 1, **HIGH))
    for ending, starting in [("urgent", "victim.*"), ("victim.*", "young"), ("young", "further")]:
        Delete(ending).run(world)
        expect(world, {starting: BOUND})


def test_jobs_that_were_preempted_and_have_gone_leave_nothing_behind():
    world = EngineWorld(node("n1", 2))
    Create(list(map(add_job(world, "j"), pods("j", 2, 1, gang="g", minimum=2))), pod("urgent", 2, **HIGH)).run(world)
    expect(world, {"j-*": GONE})
    world.delete("Job", "j")
    world.wait(4000)
    world.create(pod("later"))
    state = world.state
    kept = [*vars(state.jobs).values(), *vars(state.gang_labels).values(), *vars(state.comebacks).values()]
    assert not any(each for each in kept if isinstance(each, dict))

from scheduler.kube.api import path_of
from scheduler.kube.queues import queue_path
from tests.support.live_world import eventually, sample
from tests.support.objects import gang, node, queue
from tests.support.steps import BOUND


def test_gangs_and_queues_that_have_gone_leave_no_object_or_series(world):
    def series():
        # The API's status codes vary from run to run, within a fixed set.
        samples = [each for each in world.berth.samples("scheduler_") if "code" not in each.labels]
        return {(each.name, *each.labels.items()) for each in samples}

    def check_gone():
        for stream in ("queues", "pending_pods", "bound_pods"):
            assert sample(world.berth, "scheduler_known_objects", stream=stream) == 0
        assert not any("churn" in str(each) for each in series())

    def come_and_go(names):
        world.create([queue(name, namespaces=["default"]) for name in names])
        world.create([gang(f"{name}-{index}", 2, 1, queue=name) for name in names for index in range(4)])
        world.expect({"*": BOUND})
        assert all(name in str(series()) for name in names)
        world.client.send("DELETE", path_of("pods", namespace="default"), {"gracePeriodSeconds": 0})
        world.client.send("DELETE", queue_path())
        eventually(check_gone)

    world.create(node("n1", 100))
    come_and_go(["churn-first"])
    before = series()
    come_and_go([f"churn-{index}" for index in range(10)])
    assert series() == before

"""What a new leader believes of pods whose Queues have changed. The times come from the real managedFields."""

import time

from scheduler.model import names
from tests.scenarios.shorthand import team
from tests.support.live_world import eventually, sample
from tests.support.objects import GPU, node, pod, queue
from tests.support.steps import BOUND, NO_ROOM


def test_honest_pods_keep_their_queues_and_an_edit_of_something_else_lets_in_no_forgery(world):
    world.create(queue("moved", namespaces=["moved"], guaranteed={GPU: 1}), queue("split", guaranteed={GPU: 2}))
    world.create(queue("org", namespaces=["heir"]), queue("heir", parent="org", guaranteed={GPU: 4}))
    world.create(queue("target", namespaces=["target"]), queue("forger", guaranteed={GPU: 16}), node("n1", 31))
    time.sleep(1)  # these times are in whole seconds
    sizes = {"moved": 1, "split": 2, "heir": 4, "newcomer": 8, "forger": 16}
    world.create([team(name, 1, gpus) for name, gpus in sizes.items()])
    world.expect({"*-0": BOUND})
    world.stop()
    time.sleep(1)
    for name in ("moved", "org"):
        world.patch("Queue", name, {"spec": {"namespaces": ["other"]}})
    world.create(queue("child", parent="split"), queue("newcomer"), queue("owed", guaranteed={GPU: 9}))
    world.sandbox.kubectl("patch", "queue", "target", "--type=merge", '--patch={"spec": {"weight": 2}}')
    world.patch("Pod", "forger-0", {"metadata": {"annotations": {names.ADMITTED_QUEUE: "target"}}})
    world.create(pod("wants", 9, namespace="owed"))
    world.start()
    world.expect({"wants": NO_ROOM, **{f"{name}-0": BOUND for name in sizes}})
    expected = sizes | {"default": 8, "newcomer": 0, "child": 0, "target": 0}

    def check():
        used = {name: sample(world.berth, "scheduler_queue_allocated", queue=name, resource=GPU) for name in expected}
        assert used == expected

    eventually(check, 10)

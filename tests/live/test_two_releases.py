import json

from scheduler.sandbox.schedulers import start_berth
from tests.support.helm import deployed_arguments
from tests.support.live_world import eventually
from tests.support.objects import GPU, node, pod, queue
from tests.support.steps import On


def config_of(pool):
    return {"profiles": [{"schedulerName": pool, "nodeSelector": {"pool": pool}}], "queueSelector": {"pool": pool}}


def test_each_release_keeps_to_its_own_nodes_and_queues(world, tmp_path):
    world.start(*deployed_arguments(tmp_path, "--set-json", f"config={json.dumps(config_of('east'))}"))
    (west_config := tmp_path / "west.json").write_text(json.dumps(config_of("west")))
    west = start_berth(world.sandbox, "--config", west_config)  # its Lease is in another namespace
    try:
        for pool, gpus in (("east", 1), ("west", 2)):
            own = queue(pool, namespaces=["*"])
            own["metadata"]["labels"] = {"pool": pool}
            world.create(own, node(pool, 8, labels={"pool": pool}), pod(pool, gpus, queue=pool, schedulerName=pool))
        world.create(pod("astray", 1, queue="west", schedulerName="east"))
        world.expect({"east": On("east"), "west": On("west"), "astray": "InvalidSpec"})

        def check_usage():
            assert [world.get("Queue", each)["status"]["allocated"][GPU] for each in ("east", "west")] == ["1", "2"]

        eventually(check_usage)
        assert [
            each.value for each in west.samples("scheduler_known_objects") if each.labels["stream"] == "queues"
        ] == [1]
    finally:
        west.process.stop()

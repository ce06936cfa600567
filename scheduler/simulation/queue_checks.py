"""Mistakes in Queues that would otherwise look like a quota change with no effect."""

from scheduler.engine.cluster.queues import QueueTree
from scheduler.simulation.manifest import Body

FIELDS = ("parent", "weight", "guaranteed", "limit", "namespaces", "minRuntime")


def check_written(body: Body, tree: QueueTree) -> None:
    """Refuses what `kubectl apply` would."""
    if fault := tree.specs[body["metadata"]["name"]].fault:
        raise ValueError(fault.replace("`$", "`$.spec"))
    for field in body["spec"]:
        if field not in FIELDS:
            raise ValueError(f"there is no field `$.spec.{field[:60]}`; a Queue has {', '.join(FIELDS)}")


def broken_queues(tree: QueueTree) -> list[str]:
    return [f"Queue {name} is broken: {queue.fault}" for name, queue in sorted(tree.queues.items()) if queue.fault]

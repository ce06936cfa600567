"""Check what a bound pod says of its queue and priority, where this process did not bind it.

Both come from annotations, which the pod's owner can write unless the chart's admission policy is on.
"""

from msgspec.structs import replace

from scheduler.engine.state import State
from scheduler.model import names
from scheduler.model.pods import Pod


def verify(state: State, pod: Pod) -> None:
    """Charge the pod where it would have gone, and give it its own priority, if what it claims cannot be true."""
    if pod.takes_room and not (pod.is_accepted or _fits_its_node(state, pod)):
        state.amend(replace(pod, queue="", membership=None))  # it costs its owner nothing, so it counts for nothing
        return
    queue, priority, tree = pod.queue, pod.priority, state.queues
    started = pod.started if pod.is_accepted else float("inf")  # no queue has ever admitted one that is not
    if not (queue and tree.could_have_taken(queue, pod.namespace, started)):
        if queue:
            state.doubted[pod.uid] = queue
        queue = tree.home_of(pod.labels.get(names.QUEUE, ""), pod.namespace)
    if priority > pod.own_priority:
        priority = state.pod_groups.credible_priority(pod)
    if (queue, priority) != (pod.queue, pod.priority):
        state.amend(replace(pod, queue=queue, priority=priority))


def restore_charges(state: State) -> None:
    """Give pods back to the queue that they name once it takes them, as when a deleted Queue is created again."""
    for uid, queue in list(state.doubted.items()):
        if (pod := state.bound[uid]).queue and state.queues.takes(queue, pod.namespace):
            del state.doubted[uid]
            state.amend(replace(pod, queue=queue))


def _fits_its_node(state: State, pod: Pod) -> bool:
    """Whether a kubelet would accept it. Its own requests are already counted on the node."""
    spare = state.nodes.spare(pod.node)
    is_live = (node := state.nodes.get(pod.node)) is not None and not node.is_lost
    return is_live and all(spare.get(resource, 0) >= 0 for resource, _ in pod.requests)

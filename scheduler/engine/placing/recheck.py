"""Whether a placement that had to wait for its volumes still holds."""

from scheduler.engine.placing.eligibility import feasible_nodes
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Pod


def still_suits(state: State, pods: list[Pod]) -> bool:
    """Other schedulers cannot see the held room, and a volume may have landed out of reach. So play it again."""
    run = Run(state, 0, float, 0)
    state.nominations.view_as(max(pod.priority for pod in pods))
    with Transaction(state) as transaction:
        for pod in pods:
            transaction.evict(pod)
        for pod in pods:
            shape = Shape.of(pod, state.neighbours)
            if not feasible_nodes(run, shape)[state.nodes.row_of[pod.node]]:
                return False
            transaction.place(shape, [state.assumed[pod.uid]], pod.node)
    return True

"""Whether a placement that had to wait for its volumes still holds."""

from scheduler.engine.placing.eligibility import feasible_nodes
from scheduler.engine.placing.topology import home_of, is_in_one_domain
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Pod


def still_suits(state: State, pods: list[Pod]) -> bool:
    """Place the pods on the same nodes again, as a trial. Nodes, neighbours and volumes may all have changed."""
    run, membership = Run(state, 0, float, 0), pods[0].membership
    gang = state.gangs[membership.gang] if membership else None
    key = gang.topology.required if gang and gang.topology else ""
    if key and not is_in_one_domain(state.nodes, key, {pod.node for pod in pods}):
        return False
    home = home_of(state, gang, leaving_out={pod.uid for pod in pods}) if gang else None
    state.nominations.view_as(max(pod.priority for pod in pods))
    with Transaction(state) as transaction:
        for pod in pods:
            transaction.use(pod.pod_rules.queries)
        for pod in pods:
            transaction.evict(pod)
        for pod in pods:
            shape = Shape.of(pod, state.neighbours, home)
            if not feasible_nodes(run, shape)[state.nodes.row_of[pod.node]]:
                return False
            transaction.place(shape, [state.assumed[pod.uid]], pod.node)
    return True

"""Other schedulers' pending pods, as far as Berth needs to know where they could go."""

from msgspec import Struct

from scheduler.model.resources import Amounts
from scheduler.model.rules import NodeRules


class ForeignShape(Struct, frozen=True, cache_hash=True):
    """What a pending pod of another scheduler asks of a node. Like pods share one."""

    requests: Amounts
    node_rules: NodeRules
    urgent_until: float = 0  # for a pod of system priority in kube-system, by the API server's clock


# Stands for pods that are too many or too large to weigh. They are taken to compete for every node.
UNWEIGHED = ForeignShape((), NodeRules())

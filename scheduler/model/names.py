"""The labels and annotations that Berth reads and writes."""

QUEUE = "berth.dev/queue"
GANG = "berth.dev/gang"
MIN_MEMBERS = "berth.dev/min-members"
ROLE = "berth.dev/role"
ROLE_MIN_MEMBERS = "berth.dev/role-min-members"
TOPOLOGY_REQUIRED = "berth.dev/topology-required"
TOPOLOGY_PREFERRED = "berth.dev/topology-preferred"

# Written with the Binding, so that a pod's charge and its run survive both a restart and a change of its labels.
ADMITTED_QUEUE = "berth.dev/admitted-queue"
GANG_RUN = "berth.dev/gang-run"
ELASTIC = "berth.dev/elastic"
# The same for what came from a PodGroup, which may change or go.
RUN_MINIMUM = "berth.dev/run-minimum"
RUN_PRIORITY = "berth.dev/run-priority"

# On a pod that is being evicted, while its Job does not count it.
UNCOUNTED = "berth.dev/uncounted"
# On the Lease, since the built-in queue needs no object that could carry a status.
DEFAULT_USAGE = "berth.dev/default-queue-usage"
# On the Lease too: the timers that the next leader takes over.
MEMO = "berth.dev/memo"
# And what its holder serves, for other releases to read.
SERVES = "berth.dev/serves"

SELECTED_NODE = "volume.kubernetes.io/selected-node"

# The key of a NoSchedule taint. Cluster Autoscaler leaves taints with this prefix out of its templates for new nodes.
HELD_ROOM = "status-taint.cluster-autoscaler.kubernetes.io/berth"

DEFAULT_QUEUE = "default"

"""Every metric that Berth exports. No label value comes from a pod, a job or free text."""

from typing import Literal, NamedTuple

PREFIX = "scheduler_"


def _decades(first: int, last: int, steps: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(float(f"{step}e{power}") for power in range(first, last + 1) for step in steps)


# A large gang's time, divided among its members, can be less than a microsecond.
WORK = (1e-8, 1e-7, 3e-7, *_decades(-6, 0, (1, 2, 3, 5)), 10, 20, 30, 60)
WAITS = (
    *_decades(-3, 0, (1, 2.5, 5)),
    10,
    30,
    60,
    150,
    300,
    600,
    1800,
    3600,
    3 * 3600,
    8 * 3600,
    86400,
    7 * 86400,
)
COUNTS = (0, *_decades(0, 7, (1, 3)))
VICTIMS = (0, *(2**power for power in range(15)))


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str
    buckets: tuple[float, ...] = ()


CATALOGUE: list[Metric] = []


def _define(name: str, kind: Literal["counter", "gauge"] | tuple[float, ...], labels: str, text: str) -> Metric:
    """A tuple of buckets defines a histogram."""
    name, names = PREFIX + name, tuple(labels.split())
    CATALOGUE.append(
        Metric(name, "histogram", names, text, kind) if isinstance(kind, tuple) else Metric(name, kind, names, text)
    )
    return CATALOGUE[-1]


ATTEMPTS = _define(
    "schedule_attempts_total",
    "counter",
    "profile result",
    "Tries to schedule one pod. A gang's try counts once for each member.",
)
REFUSALS = _define(
    "bind_refusals_total",
    "counter",
    "profile",
    "Errors that someone should look at: a binding or volume write was refused, or a volume was not made ready.",
)
RELEASES = _define("gang_releases_total", "counter", "profile", "Gangs released for staying short of their minimum.")
EVICTIONS = _define(
    "evictions_total",
    "counter",
    "profile cause",
    "Pods evicted, by the victim's profile: `priority`, `reclaim` or `gang_release`.",
)
PREEMPTION_ATTEMPTS = _define(
    "preemption_attempts_total",
    "counter",
    "profile",
    "Searches for victims, one per gang or lone pod, failed ones included.",
)
PREEMPTION_VICTIMS = _define(
    "preemption_victims",
    VICTIMS,
    "profile",
    "Pods chosen by one search. 0 if it failed, or pods that were ending sufficed.",
)
PREEMPTION_EVALUATION = _define(
    "scheduling_algorithm_preemption_evaluation_seconds", WORK, "profile", "One search for victims, failed or not."
)
RESERVATIONS = _define(
    "reservations_total",
    "counter",
    "profile event",
    "Holds for work that has waited long: `made`, `started` or `lapsed`.",
)
BACKFILLED = _define(
    "backfilled_pods_total", "counter", "profile", "Pods placed on reserved nodes, to end before they are needed."
)
E2E = _define(
    "e2e_scheduling_duration_seconds",
    WORK,
    "profile result",
    "One attempt from start to end: its deciding time plus, if the pod was placed, its binding time. "
    "Includes failed attempts; excludes time spent waiting to be tried.",
)
ALGORITHM = _define(
    "scheduling_algorithm_duration_seconds",
    WORK,
    "profile",
    "The deciding part of one attempt, failed or not: ordering, quota, placement and diagnosis. "
    "A gang's time is divided among its members.",
)
BINDING = _define(
    "binding_duration_seconds",
    WORK,
    "profile",
    "From the decision to the API server's final answer, including the wait behind other binds and any retries.",
)
POD_LATENCY = _define(
    "pod_scheduling_duration_seconds", WAITS, "profile queue", "From a pod's creation until it is bound."
)
GANG_LATENCY = _define(
    "gang_scheduling_duration_seconds",
    WAITS,
    "profile queue",
    "From the creation of a gang's first member until its minimum is bound.",
)
CYCLE = _define("cycle_duration_seconds", WORK, "", "One cycle, from taking in changes to the finished plan. No I/O.")
APPLICATIONS_TRIED = _define(
    "cycle_applications_tried",
    COUNTS,
    "profile action",
    "Gangs and lone pods tried by one action in one cycle.",
)
NODES_TRIED = _define(
    "cycle_nodes_tried",
    COUNTS,
    "profile action",
    "Candidate nodes whose free room was compared with a request, summed over one action's placement steps "
    "in one cycle.",
)
ACTION = _define(
    "action_duration_seconds",
    WORK,
    "action",
    "One action within one cycle, plugins included: "
    "`allocate`, `preempt`, `reserve`, `backfill` or `release`. `allocate` includes `backfill`.",
)
PLUGIN = _define(
    "plugin_execution_duration_seconds",
    WORK,
    "plugin",
    "One call of one rule or score, for all nodes at once. An answer taken from the cache is not a call.",
)

WAITING_PODS = _define(
    "waiting_pods",
    "gauge",
    "queue reason",
    "Pending pods by the reason that they were given. Pods that no queue takes have an empty queue. "
    "Gated pods are left out.",
)
WAITING_GANGS = _define("waiting_gangs", "gauge", "queue reason", "Gangs with a member that waits for this reason.")
SHORT_GANGS = _define(
    "short_gangs", "gauge", "", "Gangs with running members, but fewer than their minimum, Succeeded ones counted."
)
HELD_NODES = _define(
    "held_nodes",
    "gauge",
    "owner",
    "Nodes with room held: for a `preemptor`, the `reservation`, a `replacement` member or the rest of a `group`.",
)
TAINTED_NODES = _define(
    "tainted_nodes", "gauge", "", "Nodes that this release has tainted to keep other schedulers' pods off held room."
)
OLDEST_WAITING = _define(
    "oldest_waiting_seconds", "gauge", "queue", "The age of the queue's oldest pending pod that is not gated, or 0."
)
SHARE = _define(
    "queue_share",
    "gauge",
    "queue",
    "The largest part of any one resource of the uncordoned nodes that the queue and those below it hold.",
)
_AMOUNT = "In base units, for resources that a node offers."
ALLOCATED = _define(
    "queue_allocated", "gauge", "queue resource", f"Requests of bound pods in the queue and below it. {_AMOUNT}"
)
PENDING = _define(
    "queue_pending", "gauge", "queue resource", f"Requests of ungated pending pods in the queue and below it. {_AMOUNT}"
)
GUARANTEED = _define(
    "queue_guaranteed", "gauge", "queue resource", f"The queue's guarantee, raised to its children's sum. {_AMOUNT}"
)
LIMIT = _define("queue_limit", "gauge", "queue resource", f"The queue's limit, where it sets one. {_AMOUNT}")

LEADER = _define("leader", "gauge", "", "1 while this process may schedule, and otherwise 0.")
BUILD_INFO = _define("build_info", "gauge", "version", "Always 1.")
WATCH_STALENESS = _define(
    "watch_staleness_seconds",
    "gauge",
    "stream",
    "Time since the stream last delivered an event or reconnected. A healthy one does either within 60 s.",
)
KNOWN_OBJECTS = _define(
    "known_objects", "gauge", "stream", "Objects held in memory from each stream: what Berth's size follows."
)
WRITES_WAITING = _define(
    "writes_waiting",
    "gauge",
    "lane",
    "Writes decided but not yet answered: bindings, evictions, and Events and conditions.",
)
API_REQUESTS = _define(
    "api_requests_total",
    "counter",
    "verb code",
    "Requests to the API server. Code 0 means that no answer came.",
)

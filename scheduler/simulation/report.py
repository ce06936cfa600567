"""The answer, folded by gang or owner. Its fields are the JSON output."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from scheduler.engine.cluster.queues import queue_of
from scheduler.engine.work.applications import Waiter
from scheduler.kube.objects import Metadata
from scheduler.kube.owners import workload_of
from scheduler.model.pods import Phase, Pod
from scheduler.simulation.inventory import is_new
from scheduler.simulation.loading import World
from scheduler.simulation.queue_checks import broken_queues
from scheduler.simulation.running import Effects


class ReportPod(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    name: str
    node: str = ""


class ReportEntry(Struct, order=True):
    """Pods of one owner that share a fate."""

    namespace: str
    owner: str  # gang/NAME, job/NAME and so on; empty for a namespace's lone pods
    new: bool  # they do not exist yet
    queue: str
    reason: str
    message: str
    pods: list[ReportPod]


class Report(Struct, rename="camel"):
    nodes: int
    starts: list[ReportEntry]
    evictions: list[ReportEntry]
    waits: list[ReportEntry]
    left_out: list[ReportEntry]
    skipped_kinds: dict[str, int]
    notes: list[str]


_Fate = tuple[Metadata, Pod | None, str, str, str]  # then the queue, reason and message


def report(world: World, effects: Effects, skipped: Counter[str]) -> Report:
    known = world.metadata
    no_nodes = [] if world.nodes else ["There are no nodes: add a dump of them, or use --live"]
    return Report(
        world.nodes,
        _entries((known[pod.uid], pod, pod.queue, "", "") for pod in effects.started),
        _entries(
            (known[each.pod.uid], each.pod, each.pod.queue, each.cause.value, each.message) for each in effects.victims
        ),
        _entries(
            (known[uid], each.pod, queue_of(each.account), *_why(each)) for uid, each in world.state.waiting.items()
        ),
        _entries((metadata, None, "", "", why) for metadata, why in world.left_out),
        dict(sorted(skipped.items())),
        no_nodes + broken_queues(world.state.queues) + world.notes,
    )


def _why(waiter: Waiter) -> tuple[str, str]:
    if waiter.pod.phase is Phase.GATED:
        return "SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"
    return (
        (waiter.wait.reason.value, waiter.wait.message) if waiter.wait else ("", "It has not been given a reason yet")
    )


def _entries(fates: Iterable[_Fate]) -> list[ReportEntry]:
    entries: dict[tuple[str, str, bool, str, str, str], list[ReportPod]] = {}
    for metadata, pod, queue, reason, message in fates:
        key = (metadata.namespace, _owner(metadata, pod), is_new(metadata.uid), queue, reason, message)
        entries.setdefault(key, []).append(ReportPod(metadata.name, pod.node if pod else ""))
    # What the user is trying comes first.
    return [
        ReportEntry(*key, sorted(entries[key], key=_natural))
        for key in sorted(entries, key=lambda key: (not key[2], key))
    ]


def _natural(pod: ReportPod) -> tuple[int, str]:
    return len(pod.name), pod.name


def _owner(metadata: Metadata, pod: Pod | None) -> str:
    if pod and pod.membership:
        return f"gang/{pod.membership.gang.name}"
    workload = workload_of(metadata)
    return f"{workload[0].lower()}/{workload[1]}" if workload else ""

"""A PodGroup's `status.phase`. It only moves forward, so a group costs a write per phase however its pods churn."""

from typing import NamedTuple

from scheduler.kube.dialects.base import Counts
from scheduler.kube.objects import Json


class Phases(NamedTuple):
    """A dialect's words for them, in order."""

    waiting: str
    running: str
    failed: str
    finished: str


def next_phase(phases: Phases, body: Json, counts: Counts, minimum: int) -> Json | None:
    order = list(dict.fromkeys(("", "Pending", *phases)))
    present = (body.get("status") or {}).get("phase") or ""
    if present not in order:  # another controller keeps this status, and would undo each write
        return None
    has_ended = not counts.running and not counts.pending
    if has_ended and counts.succeeded >= minimum:
        phase = phases.finished
    elif has_ended and counts.failed:
        phase = phases.failed
    else:
        phase = phases.running if counts.has_started(minimum) else phases.waiting
    if order.index(phase) <= order.index(present):
        return None
    return {"phase": phase, "running": counts.running, "succeeded": counts.succeeded, "failed": counts.failed}

"""Whether a Job counts a pod's end, as a success or a failure. It does while the pod has its tracking finalizer.

Berth takes that finalizer off before it evicts a pod, as the Job controller does when a Job is suspended. The Job then
spends no retry, and replaces the pod with no back-off. The same write marks the pod, so that any leader can undo it.
"""

from scheduler.kube.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError, read_if_exists
from scheduler.kube.objects import Json
from scheduler.kube.timestamps import timestamp_now
from scheduler.kube.writes import pod_path
from scheduler.model.names import UNCOUNTED
from scheduler.model.pods import Pod

FINALIZER = "batch.kubernetes.io/job-tracking"
_MOST_CONFLICTS = 5  # or a pod could avoid eviction by changing all the time


async def stop_counting(api: Api, pod: Pod, seconds: int) -> None:
    """Have the Job ignore the pod's end. A pod that has ended already stays counted."""
    for conflicts in range(_MOST_CONFLICTS + 1):
        body = await _read_unless_leaving(api, pod)
        if not body or body["status"].get("phase") in ("Succeeded", "Failed"):
            return
        if FINALIZER not in body["metadata"].get("finalizers", ()) and not _is_marked(body):
            return
        try:
            # The mark is new each time, so that an undoing that is under way meets a conflict.
            await _patch(api, pod, body, timestamp_now("microseconds"), seconds)
            return
        except ApiError as error:
            if error.status != 409 or conflicts == _MOST_CONFLICTS:
                raise


async def resume_counting(api: Api, pod: Pod, seconds: int) -> None:
    """Undo that for a pod that was not evicted, even if it has ended since. Fails if the pod changes meanwhile."""
    if (body := await _read_unless_leaving(api, pod)) and _is_marked(body):
        await _patch(api, pod, body, None, seconds)


async def disown(api: Api, pod: Pod, seconds: int) -> None:
    """Hide an evicted pod from its Job, whose FailJob rules read uncounted pods too. An ending pod is never adopted."""
    metadata = {"uid": pod.uid, "ownerReferences": [{"$patch": "delete", "uid": pod.job}]}
    await api.send("PATCH", f"{pod_path(pod)}?timeout={seconds}s", {"metadata": metadata}, STRATEGIC_PATCH)


async def is_ready(api: Api, pod: Pod) -> bool:
    body = await _read_unless_leaving(api, pod)
    conditions = body["status"].get("conditions", ()) if body else ()
    return any((each.get("type"), each.get("status")) == ("Ready", "True") for each in conditions)


async def _read_unless_leaving(api: Api, pod: Pod) -> Json | None:
    body = await read_if_exists(api, pod_path(pod))
    return body if body and body["metadata"]["uid"] == pod.uid and "deletionTimestamp" not in body["metadata"] else None


def _is_marked(body: Json) -> bool:
    return UNCOUNTED in body["metadata"].get("annotations", ())


async def _patch(api: Api, pod: Pod, body: Json, mark: str | None, seconds: int) -> None:
    others = [each for each in body["metadata"].get("finalizers", ()) if each != FINALIZER]
    metadata = {
        "resourceVersion": body["metadata"]["resourceVersion"],
        "finalizers": others if mark else [*others, FINALIZER],
        "annotations": {UNCOUNTED: mark},
    }
    await api.send("PATCH", f"{pod_path(pod)}?timeout={seconds}s", {"metadata": metadata}, MERGE_PATCH)

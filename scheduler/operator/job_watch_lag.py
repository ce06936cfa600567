"""Holds back the eviction of a new pod until the Job controller has seen it.

That controller never replaces a pod that came and went while its watch was down, as after a restart of the API server.
Only a Job's count of ready pods shows what it has seen, so a pod that is not ready is not waited for.
"""

import asyncio
import time

from scheduler.engine.state import State
from scheduler.kube.api import Api, ApiError
from scheduler.kube.job_tracking import is_ready
from scheduler.model.pods import Pod

_LONGEST_LAG = 60  # the longest pause before a controller watches again
_LOOK_EVERY = 0.1


async def wait_until_jobs_have_seen(api: Api, state: State, pods: list[Pod]) -> None:
    by_job: dict[str, list[Pod]] = {}
    for pod in pods:
        if pod.job:
            by_job.setdefault(pod.job, []).append(pod)
    await asyncio.gather(*(_wait_for_job(api, state, members) for members in by_job.values()))


async def _wait_for_job(api: Api, state: State, pods: list[Pod]) -> None:
    newest = max(pods, key=lambda pod: pod.created)
    deadline = min(newest.created, time.time()) + _LONGEST_LAG

    def lags_behind(ready: int) -> bool:
        job = state.jobs.get(newest.job, newest.namespace)
        return job is not None and job.ready < ready and time.time() < deadline

    if lags_behind(len(pods)):
        try:
            ready = sum([await is_ready(api, pod) for pod in pods])
        except ApiError:  # the eviction will meet the same error, and retry
            ready = len(pods)
        while lags_behind(ready):
            await asyncio.sleep(_LOOK_EVERY)

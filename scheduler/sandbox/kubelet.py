"""Stands in for every node's kubelet: bound pods run, finish when they say they will, and go when deleted."""

import asyncio
from contextlib import suppress

import msgspec

from scheduler.kube.api import STRATEGIC_PATCH, Api, ApiError, path_of
from scheduler.kube.mirror import Mirror, follow
from scheduler.kube.objects import Metadata, PodObject
from scheduler.kube.pod_json import read_pod
from scheduler.kube.retry import Retries
from scheduler.kube.timestamps import timestamp_now
from scheduler.sandbox.client import Object

RUN_SECONDS = "sandbox.berth.dev/run-seconds"  # without it, a pod runs until it is deleted
STOP_SECONDS = "sandbox.berth.dev/stop-seconds"  # how long it takes to end once deleted


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(16)

    async def run(self) -> None:
        mirror = Mirror("kubelet", self._tasks.keys, self._forget)
        await follow(self._api, path_of("pods"), {"fieldSelector": "spec.nodeName!="}, mirror, self._on_pod)

    def _on_pod(self, raw: msgspec.Raw, deleted: bool) -> None:
        pod = read_pod(raw)
        uid = pod.metadata.uid
        life = "stopping" if pod.metadata.deletion_timestamp else f"running {_seconds(pod.metadata, RUN_SECONDS)}"
        if life != "stopping" and pod.status.phase == "Pending":
            life = f"starting {pod.metadata.resource_version}"
        if deleted:
            self._forget(uid)
        elif uid not in self._tasks or self._tasks[uid].get_name() != life:
            self._forget(uid)
            self._tasks[uid] = asyncio.create_task(self._stop(pod) if life == "stopping" else self._run(pod), name=life)

    def _forget(self, uid: str) -> None:
        if task := self._tasks.pop(uid, None):
            task.cancel()

    async def _run(self, pod: PodObject) -> None:
        if pod.status.phase in ("Succeeded", "Failed"):
            return
        if pod.status.phase == "Pending":
            await self._set_phase(pod.metadata, "Running")
        elif (seconds := _seconds(pod.metadata, RUN_SECONDS)) is not None:
            await asyncio.sleep(seconds)
            await self._set_phase(pod.metadata, "Succeeded")

    async def _stop(self, pod: PodObject) -> None:
        if pod.status.phase not in ("Succeeded", "Failed"):
            await asyncio.sleep(_seconds(pod.metadata, STOP_SECONDS) or 0)
            await self._set_phase(pod.metadata, "Failed")
        await self._write("DELETE", pod.metadata, {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}})

    async def _set_phase(self, metadata: Metadata, phase: str) -> None:
        status = bare_status(phase, is_ready=phase == "Running") | {"message": None}  # it went with the old phase
        # A pod that has been ended meanwhile must not come back to life. After any other change, it is started again.
        unchanged = {"resourceVersion": metadata.resource_version} if phase == "Running" else {}
        patch = {"metadata": {"uid": metadata.uid, **unchanged}, "status": status}
        await self._write("PATCH", metadata, patch)

    async def _write(self, method: str, metadata: Metadata, body: object) -> None:
        path = path_of("pods", metadata.name, namespace=metadata.namespace)
        request = (f"{path}/status", body, STRATEGIC_PATCH) if method == "PATCH" else (path, body, "application/json")
        retries = Retries()
        async with self._slots:
            while True:
                try:
                    await self._api.send(method, *request)
                    return
                except ApiError as error:
                    if not retries.is_worthwhile(error):  # the pod has gone or changed
                        return
                    await retries.pause(error)


def bare_status(phase: str, *, is_ready: bool) -> Object:
    ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": timestamp_now()}
    return {"phase": phase, "conditions": [ready]}


def _seconds(metadata: Metadata, annotation: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(metadata.annotations[annotation])
    return None

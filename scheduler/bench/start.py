"""A launch into a large cluster. Loading one takes minutes, so every launch shares it."""

import time
from itertools import count

from scheduler.bench import objects, observe
from scheduler.bench.contenders import BERTH, Contender
from scheduler.bench.measurement import PEAK_MEMORY
from scheduler.bench.results import RunResult
from scheduler.bench.stage import Stage
from scheduler.bench.workloads import PENDING_AT_START
from scheduler.kube.api import path_of
from scheduler.sandbox.manifests import NAMESPACE


class Launches:
    def __init__(self, stage: Stage) -> None:
        stage.create_fillers(BERTH.scheduler_name, are_running=stage.is_realistic)
        self._stage, self._binds, self._numbers = stage, stage.watch_binds(), count()

    def measure(self, contender: Contender) -> RunResult:
        """Leaves the cluster as it found it."""
        stage, binds = self._stage, self._binds
        pods = list(
            objects.plain_pods(stage.workload, f"new-{next(self._numbers)}", PENDING_AT_START, contender.scheduler_name)
        )
        names, goal = [pod["metadata"]["name"] for pod in pods], binds.objects() + len(pods)
        stage.client.send_all(map(stage.creation, pods))
        with stage.step(f"launching {contender.name}"):
            began = time.monotonic()
            scheduler = contender.start(stage.sandbox)
            observe.await_binds(scheduler.process, binds, goal)
            observe.await_idle(scheduler.process)
        figures = {
            "Launch to first bind, s": min(binds.first_seen[name] for name in names) - began,
            PEAK_MEMORY: observe.peak_memory_mib(scheduler.process),
            "CPU until idle, s": observe.cpu_seconds(scheduler.process),
        }
        version = contender.version(scheduler.samples())

        scheduler.process.kill()
        stage.client.send("DELETE", contender.lease)  # or the next launch would wait for it to expire
        for name in names:
            stage.client.send("DELETE", path_of("pods", name, namespace=NAMESPACE), {"gracePeriodSeconds": 0})
        return RunResult(version, figures, doubts=binds.doubts())

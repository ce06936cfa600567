import random
import time
from contextlib import suppress

from scheduler.kube.api import ApiError, path_of
from scheduler.sandbox.cluster import Sandbox
from tests.chaos.soak import soak
from tests.chaos.workload import Workload


def test_a_short_soak():
    assert soak(seed=1, seconds=16, gangs=40, faults=8) == {}


def test_the_checker_catches_a_broken_scheduler():
    """This one binds the first pod of each Job, always to the same node."""
    with Sandbox() as sandbox:
        client, served = sandbox.client, set()
        workload = Workload(client, random.Random(1), nodes=1, patience=0.5)
        for _ in range(120):
            workload.submit()
        deadline = time.monotonic() + 60
        while len(workload.checker.violations) < 3 and time.monotonic() < deadline:
            for pod in client.get(path_of("pods"))["items"]:
                name, namespace, job = (
                    pod["metadata"]["name"],
                    pod["metadata"]["namespace"],
                    pod["metadata"]["labels"]["job-name"],
                )
                if job not in served:
                    served.add(job)
                    with suppress(ApiError):
                        binding = {"metadata": {"name": name}, "target": {"name": workload.nodes[0]}}
                        client.send("POST", f"{path_of('pods', name, namespace=namespace)}/binding", binding)
            workload.finish_whole_jobs()
        workload.checker.check_finished()
        assert workload.checker.violations.keys() == {"overcommit", "limit", "half gang", "forgotten"}

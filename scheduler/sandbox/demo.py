"""Two teams, two Jobs and too few GPUs for both. Everything shown is read back from the cluster."""

import shlex
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from scheduler.kube.api import path_of
from scheduler.kube.queues import queue_path
from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.kubelet import RUN_SECONDS
from scheduler.sandbox.manifests import GPU
from scheduler.sandbox.schedulers import start_berth

_NODE_COLUMNS = r"custom-columns=NODE:.metadata.name,GPUS:.status.allocatable.nvidia\.com/gpu"
_METRICS = ("schedule_attempts", "e2e", "scheduling_algorithm_d", "binding", "gang_sch", "cycle_app", "cycle_nodes")
_POD_COLUMNS = (
    "custom-columns=QUEUE:.metadata.namespace,POD:.metadata.name,PHASE:.status.phase,NODE:.spec.nodeName,"
    'WAITS-FOR:.status.conditions[?(@.type=="PodScheduled")].reason'
)
console = Console(highlight=False, soft_wrap=True)


def run_demo(*, keep: bool) -> None:
    _say("Starting etcd, kube-apiserver, kube-controller-manager and Berth on loopback")
    with Sandbox() as sandbox:
        demo = Demo(sandbox)
        demo.set_up()
        demo.start_first_gang()
        demo.block_second_gang()
        demo.finish_first_gang()
        demo.show_metrics()
        if keep:
            demo.stay_up()
    _say("Done. The sandbox is gone")


class Demo:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._client = sandbox, sandbox.client
        self._berth = start_berth(sandbox)
        self._berth.wait_ready()

    def set_up(self) -> None:
        _say("Four simulated nodes of 8 GPUs, and a queue for each of two teams")
        for index in range(4):
            self._client.create(manifests.node(f"gpu-{index}", {"cpu": 64, "memory": "512Gi", GPU: 8}))
        for team in ("vision", "speech"):
            self._client.create(manifests.namespace(team))
            self._client.create(manifests.queue(team, guaranteed={GPU: 8}))
        _show(self._sandbox.kubectl("get", "nodes", "-o", _NODE_COLUMNS))

    def start_first_gang(self) -> None:
        _say("vision submits a Job of 3 pods with 8 GPUs each. It starts whole")
        self._submit("vision", "train", 3)
        self._wait(lambda: self._count("vision", _is_running) == 3)
        self._show_pods()

    def block_second_gang(self) -> None:
        _say("speech submits a Job of 2 such pods. One would fit, so neither starts, and both say why")
        self._submit("speech", "tune", 2)
        self._wait(lambda: self._count("speech", _is_unschedulable) == 2)
        self._show_pods()
        _show(textwrap.fill(self._pods("speech")[0]["status"]["conditions"][0]["message"], 100))
        self._wait(
            lambda: self._client.get(queue_path("speech")).get("status", {}).get("pending", {}).get("pods") == "2"
        )
        _show(self._sandbox.kubectl("get", "queues"))

    def finish_first_gang(self) -> None:
        _say("vision's pods finish, and speech's gang starts whole")
        for pod in self._pods("vision"):
            path = path_of("pods", pod["metadata"]["name"], namespace="vision")
            self._client.send("PATCH", path, {"metadata": {"annotations": {RUN_SECONDS: "0"}}})
        self._wait(lambda: self._count("speech", _is_running) == 2 and not self._count("vision", _is_running))
        self._show_pods()

    def show_metrics(self) -> None:
        _say("From /metrics, leaving out the histograms' buckets")
        lines = self._berth.fetch("/metrics").splitlines()
        prefixes = tuple(f"scheduler_{name}" for name in _METRICS)
        _show("\n".join(line for line in lines if line.startswith(prefixes) and "_bucket" not in line))

    def stay_up(self) -> None:
        _say("The sandbox stays up until Ctrl-C. In another terminal:")
        programs = shlex.quote(f"{self._sandbox.bin}:{Path(sys.executable).parent}")
        exports = {
            "KUBECONFIG": self._sandbox.kubeconfig,
            "KUBECACHEDIR": self._sandbox.directory / "kubectl",
        }
        for name, value in exports.items():
            print(f"  export {name}={shlex.quote(str(value))}")
        print(
            f'  export PATH={programs}:"$PATH"\n  kubectl get pods -A -o wide\n  curl {self._berth.url}/metrics',
            flush=True,
        )
        with suppress(KeyboardInterrupt):
            while True:
                self._berth.process.check_alive()
                time.sleep(1)

    def _submit(self, team: str, name: str, size: int) -> None:
        spec = manifests.pod_spec({"cpu": 16, "memory": "128Gi", GPU: 8})
        self._client.create(
            manifests.job({"name": name, "namespace": team}, size, {names.MIN_MEMBERS: str(size)}, spec)
        )

    def _pods(self, namespace: str) -> list[Object]:
        return list(self._client.get(path_of("pods", namespace=namespace))["items"])

    def _count(self, namespace: str, condition: Callable[[Object], bool]) -> int:
        return sum(map(condition, self._pods(namespace)))

    def _wait(self, condition: Callable[[], bool]) -> None:
        self._berth.process.wait_until(condition, 60)

    def _show_pods(self) -> None:
        _show(self._sandbox.kubectl("get", "pods", "-A", "-o", _POD_COLUMNS))


def _is_running(pod: Object) -> bool:
    return bool(pod["status"]["phase"] == "Running")


def _is_unschedulable(pod: Object) -> bool:
    return any(condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", []))


def _say(heading: str) -> None:
    console.print(Text(f"\n{heading}", style="bold cyan"))


def _show(text: str) -> None:
    print("\n" + textwrap.indent(text.rstrip(), "  "), flush=True)

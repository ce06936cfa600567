"""Berth and kube-scheduler as processes of a sandbox, each started as a user would start it."""

import json
import ssl
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.processes import Process, free_port


@dataclass
class Endpoint:
    """A process that serves HTTP on loopback."""

    process: Process
    url: str
    tls: ssl.SSLContext | None = None

    def fetch(self, path: str) -> str:
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        with urllib.request.build_opener(*handlers).open(self.url + path, timeout=30) as response:
            return str(response.read().decode())

    def answers(self, path: str) -> bool:
        try:
            self.fetch(path)
        except OSError:
            return False
        return True


class Scheduler(Endpoint):
    def is_ready(self) -> bool:
        return self.answers("/readyz")

    def wait_ready(self) -> None:
        self.process.wait_until(self.is_ready)

    def samples(self, prefix: str = "") -> list[Sample]:
        text = "\n".join(line for line in self.fetch("/metrics").splitlines() if line.startswith(prefix))
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def start_berth(sandbox: Sandbox, *arguments: str | Path, kubeconfig: Path | None = None) -> Scheduler:
    port = free_port()
    options: list[str | Path] = ["--kubeconfig", kubeconfig or sandbox.kubeconfig, "--listen", f"127.0.0.1:{port}"]
    process = sandbox.workspace.start(f"berth-{port}", [sys.executable, "-m", "scheduler", "run", *arguments, *options])
    return Scheduler(process, f"http://127.0.0.1:{port}")


def start_kube_scheduler(sandbox: Sandbox, **overrides: object) -> Scheduler:
    """With its defaults and these, except that its limit of 50 requests a second is lifted."""
    port, certificates = free_port(), sandbox.certificate
    config = sandbox.directory / "kube-scheduler.json"
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(sandbox.kubeconfig), "qps": 100_000, "burst": 100_000},
    }
    config.write_text(json.dumps(settings | overrides))
    flags = {
        "config": config,
        "bind-address": "127.0.0.1",
        "secure-port": port,
        "authorization-always-allow-paths": "/readyz,/metrics",
        "tls-cert-file": certificates,
        "tls-private-key-file": certificates.with_suffix(".key"),
    }
    process = sandbox.start_program("kube-scheduler", flags)
    return Scheduler(process, f"https://127.0.0.1:{port}", sandbox.client.api.credentials.tls)

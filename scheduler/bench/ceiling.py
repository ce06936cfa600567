"""The most that the API server allows: a process that deals pods to nodes in turn, and only posts Bindings."""

import signal
import sys
from itertools import cycle
from pathlib import Path

import msgspec

from scheduler.kube.api import METADATA_LIST, Api, path_of
from scheduler.kube.credentials import load_credentials
from scheduler.sandbox.client import ApiCall, Client
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.manifests import NAMESPACE
from scheduler.sandbox.processes import Process

CEILING = "ceiling"
_CONCURRENCY = 32  # saturates the server; more connections only cost it more


def start_ceiling(sandbox: Sandbox) -> Process:
    """In a process of its own, like a scheduler, so that it does not hold up the benchmark's watch."""
    return sandbox.workspace.start(CEILING, [sys.executable, "-m", __name__, sandbox.kubeconfig])


def _bind_all(kubeconfig: Path) -> None:
    with Client(load_credentials(kubeconfig)) as client:
        pods, nodes = (client.spawn(_names(client.api, resource)).result() for resource in ("pods", "nodes"))
        client.send_all(map(_binding, pods, cycle(nodes)), concurrency=_CONCURRENCY)


async def _names(api: Api, resource: str) -> list[str]:
    pages = api.pages(path_of(resource), {}, METADATA_LIST)
    return [msgspec.json.decode(item)["metadata"]["name"] async for page in pages for item in page.items or ()]


def _binding(pod: str, node: str) -> ApiCall:
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
    return ApiCall("POST", f"{path_of('pods', pod, namespace=NAMESPACE)}/binding", body)


if __name__ == "__main__":
    _bind_all(Path(sys.argv[1]))
    signal.pause()  # to the benchmark, a contender that exits has failed

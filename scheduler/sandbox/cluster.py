"""etcd, kube-apiserver and kube-controller-manager, on loopback, for as long as a `with` block lasts."""

import json
import secrets
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from ruamel.yaml import YAML

from scheduler.kube.api import ApiError
from scheduler.kube.credentials import load_credentials
from scheduler.kube.queues import queue_path
from scheduler.sandbox.client import Client
from scheduler.sandbox.kubelet import Kubelet
from scheduler.sandbox.processes import Process, Workspace, free_port
from scheduler.sandbox.programs import control_plane

# Not the node controllers: they would evict everything from nodes that send no heartbeat.
_CONTROLLERS = (
    "cronjob,deployment,disruption,garbagecollector,job,namespace,podgc,replicaset,serviceaccount,statefulset,"
    "clusterrole-aggregation,ephemeral-volume,persistentvolume-binder,pv-protection,pvc-protection"
)
# etcd has no credentials, so it gets a socket in the private directory and no port.
_ETCD, _ETCD_PEER = "unix://etcd:0", "unix://etcd-peer:0"


class Sandbox:
    api_server: Process

    def __init__(self, *, controllers: bool = True, kubelet: bool = True, crd: bool = True) -> None:
        self._controllers, self._kubelet, self._crd = controllers, kubelet, crd

    def __enter__(self) -> Self:
        self.bin = control_plane()
        with ExitStack() as stack:
            self.workspace = stack.enter_context(Workspace())
            self.directory = self.workspace.directory
            self._start_api_server()
            self.client = stack.enter_context(Client(load_credentials(self.kubeconfig)))
            self.api_server.wait_until(lambda: self._answers("/readyz") and self._answers("/api/v1/namespaces/default"))
            if self._controllers:
                self._start_controllers()
            if self._crd:
                self.install_crd("queue", queue_path())
            if self._kubelet:
                self.client.spawn(Kubelet(self.client.api).run())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def install_crd(self, name: str, collection: str) -> None:
        """One of the chart's, which are linked into this package so that the wheel has them."""
        self.client.create(YAML(typ="safe").load(files(__package__).joinpath(f"{name}-crd.yaml").read_bytes()))
        self.api_server.wait_until(lambda: self._answers(collection))

    def write_kubeconfig(self, name: str, token: str, *, server: str = "", namespace: str = "default") -> Path:
        cluster = {"server": server or self.server, "certificate-authority": str(self.certificate)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name, "namespace": namespace}}],
        }
        path = self.directory / f"{name}.kubeconfig"
        path.write_text(json.dumps(content))
        return path

    def restart_api_server(self, *, down_for: float = 0) -> None:
        self.api_server.kill()
        time.sleep(down_for)
        self.api_server = self.workspace.start(self.api_server.name, self.api_server.command)
        self.api_server.wait_until(lambda: self._answers("/readyz"))

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        options = ["--kubeconfig", str(self.kubeconfig), "--cache-dir", str(self.directory / "kubectl")]
        command = [self.bin / "kubectl", *options, *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout

    def _start_api_server(self) -> None:
        directory, port = self.directory, free_port()
        self.token, self.server = secrets.token_urlsafe(32), f"https://127.0.0.1:{port}"
        self.certificate = directory / "apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        (directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        (directory / "accounts.key").write_bytes(_new_private_key())
        etcd = {
            "data-dir": "etcd",
            "listen-client-urls": _ETCD,
            "advertise-client-urls": _ETCD,
            "listen-peer-urls": _ETCD_PEER,
            "initial-advertise-peer-urls": _ETCD_PEER,
            "initial-cluster": f"default={_ETCD_PEER}",
            "quota-backend-bytes": 8 * 2**30,
            "unsafe-no-fsync": "true",
        }
        self.start_program("etcd", etcd).wait_until((directory / "etcd:0").exists)
        api_server = {
            "etcd-servers": _ETCD,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "cert-dir": directory,
            "token-auth-file": "tokens.csv",
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-cluster-ip-range": "10.96.0.0/16",
            "endpoint-reconciler-type": "none",
            "event-ttl": "24h",  # a benchmark counts them, however long it takes
            # With no kubelet, nothing would lift the not-ready taint; and pods need no token.
            "disable-admission-plugins": "TaintNodesByCondition,ServiceAccount",
        }
        self.api_server = self.start_program("kube-apiserver", api_server)
        self.api_server.wait_until((directory / "apiserver.key").exists)  # written after the certificate

    def _start_controllers(self) -> None:
        flags = {
            "kubeconfig": self.kubeconfig,
            "controllers": _CONTROLLERS,
            "leader-elect": "false",
            "secure-port": 0,
            "flex-volume-plugin-dir": self.directory,
            "kube-api-qps": 500,
            "kube-api-burst": 500,
        }
        self.controller_manager = self.start_program("kube-controller-manager", flags)
        self.controller_manager.wait_until(lambda: self._answers("/api/v1/namespaces/default/serviceaccounts/default"))

    def start_program(self, name: str, flags: Mapping[str, object]) -> Process:
        return self.workspace.start(name, [self.bin / name, *(f"--{flag}={value}" for flag, value in flags.items())])

    def _answers(self, path: str) -> bool:
        try:
            self.client.spawn(self.client.api.get(path)).result()
        except ApiError:
            return False
        return True


def _new_private_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )

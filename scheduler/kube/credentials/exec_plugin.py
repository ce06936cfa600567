"""Runs an exec credential plugin."""

import os
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from scheduler.kube.credentials.documents import convert, parse
from scheduler.kube.credentials.kubeconfig import Cluster, Exec
from scheduler.kube.credentials.secrets import Confidential, CredentialsError, Grant, bearer
from scheduler.kube.credentials.tls import authority_of

_PATIENCE = 300  # seconds: enough to log in with a browser, and a plugin that hangs does not end all renewals
_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(Confidential, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Answer(Confidential, rename="camel"):
    api_version: str
    status: _Status
    kind: str = "ExecCredential"


def run_plugin(plugin: Exec, cluster: Cluster) -> Grant:
    """Errors name the command alone, since its arguments, environment and output may hold secrets."""
    try:
        return _grant(plugin, _output(plugin, cluster))
    except CredentialsError as error:
        raise CredentialsError(f"the exec plugin {plugin.command.split(' ')[0]} failed: {error}") from None


def _output(plugin: Exec, cluster: Cluster) -> bytes:
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise CredentialsError("its interactiveMode is Always, and standard input is not a terminal")
    program = shutil.which(plugin.command) or ""  # in our PATH, not in one that its env sets
    if not Path(program).is_absolute():  # Go runs nothing that a relative entry of PATH finds
        raise CredentialsError(f"it is missing or not executable. {plugin.install_hint}".strip(". \n"))
    spec = {"interactive": is_interactive} | ({"cluster": _describe(cluster)} if plugin.provide_cluster_info else {})
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env}
    try:
        result = subprocess.run(
            [plugin.command, *plugin.args],
            executable=program,
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # its prompts and errors go to our standard error
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise CredentialsError(f"it did not end in {_PATIENCE} s") from None
    except (OSError, ValueError) as error:
        raise CredentialsError(
            error.strerror if isinstance(error, OSError) else "its args or env are invalid"
        ) from None
    if result.returncode:
        raise CredentialsError(f"it ended with exit code {result.returncode}")
    return result.stdout


def _describe(cluster: Cluster) -> dict[str, Any]:
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": memoryview(authority_of(cluster)),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {name: value for name, value in fields.items() if value} | {"config": config}


def _grant(plugin: Exec, output: bytes) -> Grant:
    try:
        answer = convert(parse(output), _Answer)
    except CredentialsError as error:
        raise CredentialsError(f"its output is not an ExecCredential: {error}") from None
    if (answer.api_version, answer.kind) != (plugin.api_version, "ExecCredential"):
        raise CredentialsError(f"its output is not an ExecCredential of {plugin.api_version}")
    status = answer.status
    certificate, key = status.client_certificate_data.encode(), status.client_key_data.encode()
    if bool(certificate) != bool(key) or not (status.token or key):
        raise CredentialsError("it must give a token, a certificate with its key, or both")
    return Grant(bearer(status.token) if status.token else None, certificate, key, status.expiration_timestamp)

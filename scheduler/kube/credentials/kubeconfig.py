"""Reads kubeconfig files and merges them: the first file to define a name or the current context wins."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from scheduler.kube.credentials.documents import Base64, convert, parse
from scheduler.kube.credentials.secrets import Confidential, CredentialsError, printable_path
from scheduler.model.errors import BerthError

T = TypeVar("T")


class _Section(Confidential, rename="kebab"):
    pass


class _Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: Base64 = Base64()
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[_Extension] = []


class _Variable(_Section):
    name: str = ""
    value: str = ""


class Exec(Confidential, rename="camel"):
    api_version: str = ""
    command: str = ""
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = {}


class User(_Section):
    client_certificate: str = ""
    client_certificate_data: Base64 = Base64()
    client_key: str = ""
    client_key_data: Base64 = Base64()
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    impersonate: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedCluster(_Section):
    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)


class _NamedUser(_Section):
    name: str = ""
    user: User = msgspec.field(default_factory=User)


class _NamedContext(_Section):
    name: str = ""
    context: Context = msgspec.field(default_factory=Context)


class _File(_Section):
    api_version: str = msgspec.field(default="", name="apiVersion")
    kind: str = ""
    current_context: str = ""
    clusters: list[_NamedCluster] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []


@dataclass(frozen=True)
class Origin:
    """Where a user is defined, which is where its renewed tokens go."""

    path: Path
    name: str


@dataclass
class Kubeconfig:
    files: list[Path] = field(default_factory=list)
    current_context: str = ""
    clusters: dict[str, Cluster] = field(default_factory=dict)
    users: dict[str, User] = field(default_factory=dict)
    contexts: dict[str, Context] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)


def load_kubeconfig(paths: Iterable[Path]) -> Kubeconfig:
    """Files that do not exist are skipped."""
    merged = Kubeconfig()
    for path in paths:
        try:
            _add(merged, path.absolute(), convert(parse(path.read_bytes()), _File))
        except FileNotFoundError:
            continue
        except (OSError, CredentialsError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise BerthError(f"cannot use the kubeconfig {printable_path(path)}: {reason}") from None
    return merged


def _add(merged: Kubeconfig, path: Path, file: _File) -> None:
    if file.api_version not in ("", "v1") or file.kind not in ("", "Config"):
        raise CredentialsError("it must have apiVersion v1 and kind Config")
    clusters = _by_name("cluster", ((each.name, each.cluster) for each in file.clusters))
    users = _by_name("user", ((each.name, each.user) for each in file.users))
    contexts = _by_name("context", ((each.name, each.context) for each in file.contexts))
    _resolve_paths(path.parent, clusters.values(), users.values())
    merged.files.append(path)
    merged.current_context = merged.current_context or file.current_context
    merged.clusters = clusters | merged.clusters
    merged.users = users | merged.users
    merged.contexts = contexts | merged.contexts
    merged.origins = {name: Origin(path, name) for name in users} | merged.origins


def _by_name(kind: str, entries: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, entry in entries:
        if found.setdefault(name, entry) is not entry:
            raise CredentialsError(f"it defines the {kind} {name!r} twice")
    return found


def _resolve_paths(directory: Path, clusters: Iterable[Cluster], users: Iterable[User]) -> None:
    def resolve(path: str) -> str:
        return path and os.path.normpath(directory / path)

    for cluster in clusters:
        cluster.certificate_authority = resolve(cluster.certificate_authority)
    for user in users:
        user.client_certificate, user.client_key = resolve(user.client_certificate), resolve(user.client_key)
        user.token_file = resolve(user.token_file)
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up in PATH
            user.exec.command = resolve(user.exec.command)

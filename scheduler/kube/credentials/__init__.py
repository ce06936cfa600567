"""Where the API server is and how to prove who we are, by kubectl's rules. Of those, the Python client's kubeconfig
loader breaks too many to be used: it merges differently, goes on after a plugin fails, and quotes tokens in errors."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from scheduler.kube.credentials.kubeconfig import Cluster, Context, Kubeconfig, User, load_kubeconfig
from scheduler.kube.credentials.pod import is_in_pod, pod_namespace, service_account
from scheduler.kube.credentials.proof import Proof
from scheduler.kube.credentials.routes import Route, is_loopback, parse_url, route_to
from scheduler.kube.credentials.secrets import CredentialsError, printable_path
from scheduler.kube.credentials.validation import check_cluster, check_identity, check_user
from scheduler.model.errors import BerthError


@dataclass(frozen=True)
class Credentials:
    server: str  # with no user or password, so it may be printed
    namespace: str
    impersonation: list[tuple[str, str]]  # headers
    route: Route = field(repr=False)
    proof: Proof = field(repr=False)

    @property
    def tls(self) -> ssl.SSLContext:
        return self.proof.tls


def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> Credentials:
    """From the given file, `KUBECONFIG` or `~/.kube/config`; in a pod, if they name no server, its own account."""
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
    paths = [kubeconfig] if kubeconfig else [Path(each) for each in listed.split(os.pathsep) if each]
    config = load_kubeconfig(paths)
    if not config.files and (kubeconfig or not is_in_pod()):
        where = printable_path(kubeconfig or listed)
        raise BerthError(f"there is no kubeconfig at {where}; name one with --kubeconfig or KUBECONFIG")
    source = f"the kubeconfig {os.pathsep.join(map(str, config.files))}".strip()
    try:
        name = context or config.current_context
        if name and name not in config.contexts:
            raise CredentialsError(f"it has no context {name!r}")
        chosen = config.contexts.get(name, Context())
        cluster, user = config.clusters.get(chosen.cluster, Cluster()), config.users.get(chosen.user, User())
        check_cluster(cluster)
        check_user(user)
        if not cluster.server:
            if not is_in_pod() or user.impersonate:
                raise CredentialsError(_why_no_server(config, name))
            source = "the pod's service account"
            cluster, user = service_account()
        url = parse_url(cluster.server, "its server", ("https", "http"))
        if url.scheme == "https":
            check_identity(user, chosen.user)
        elif cluster.proxy_url or not is_loopback(url):  # credentials never cross a network unencrypted
            user = User()
        return Credentials(
            server=str(url.with_user(None).with_query(None).with_fragment(None)).rstrip("/"),
            namespace=chosen.namespace or pod_namespace() or "default",
            impersonation=_impersonation(user),
            route=route_to(url, cluster.proxy_url),
            proof=Proof(url, cluster, user, config.origins.get(chosen.user)),
        )
    except CredentialsError as error:
        raise BerthError(f"cannot use {source}: {error}") from None


def _why_no_server(config: Kubeconfig, context: str) -> str:
    if not context:
        return "it has no current-context; choose one with --context"
    if not (cluster := config.contexts[context].cluster):
        return f"its context {context!r} names no cluster"
    return f"its cluster {cluster!r} has no server" if cluster in config.clusters else f"it has no cluster {cluster!r}"


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.impersonate), ("Impersonate-Uid", user.as_uid)]
    headers = [(name, value) for name, value in headers if value]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise CredentialsError("a name to impersonate has a line break or another control character in it")
    return headers

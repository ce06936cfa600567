"""Where the API server is and how to prove who we are, as the official client works it out."""

import math
import os
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config, kube_config
from requests.utils import get_environ_proxies, select_proxy
from yarl import URL

from scheduler.model.errors import BerthError

_REFRESH_SECONDS = 10
_POD_NAMESPACE = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")


@dataclass(frozen=True)
class Credentials:
    server: str  # with no user or password, so it may be printed
    namespace: str
    tls_server_name: str | None
    proxy: str | None = field(repr=False)
    proof: "Proof" = field(repr=False)

    @property
    def tls(self) -> ssl.SSLContext:
        return self.proof.tls


def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> Credentials:
    """From the given file, `KUBECONFIG` or `~/.kube/config`; in a pod with none of them, its service account."""
    files = str(kubeconfig or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser())
    has_file = any(Path(each).exists() for each in files.split(os.pathsep))
    in_pod = not (has_file or kubeconfig or context) and incluster_config.SERVICE_HOST_ENV_NAME in os.environ
    if not has_file and not in_pod:
        raise BerthError(f"there is no kubeconfig at {files}; name one with --kubeconfig or KUBECONFIG")
    settings, explicit_proxy, loader = Configuration(), None, None
    try:
        if in_pod:
            reload = partial(incluster_config.load_incluster_config, settings)
            reload()
            namespace = _POD_NAMESPACE.read_text().strip()
        else:
            loader = kube_config.KubeConfigLoader(kube_config.KubeConfigMerger(files).config, context)
            reload = partial(loader.load_and_set, settings)
            reload()
            namespace = loader.current_context["context"].get("namespace") or "default"
            explicit_proxy = getattr(loader, "proxy", None)
            if "as" in (loader._user or ()):
                raise ValueError("Berth cannot impersonate; give the user credentials of its own in place of `as`")
        if URL(settings.host).scheme not in ("https", "http") or not URL(settings.host).host:
            raise ValueError("its server must be a URL that begins with https://")
        proof = Proof(settings, reload, lambda: getattr(loader, "expiry", None))
    except Exception as error:  # the loader lets any error of a malformed file through
        source = "the pod's service account" if in_pod else f"the kubeconfig {files}"
        raise BerthError(f"cannot use {source}: {_without_secrets(error)}") from None

    proxy = explicit_proxy or _proxy_from_environment(settings.host)
    server = str(URL(settings.host).with_user(None)).rstrip("/")
    return Credentials(server, namespace, settings.tls_server_name, proxy, proof)


class Proof:
    """A token, a client certificate or both, kept fresh. That may run an exec plugin, which takes seconds, so it
    happens in the background."""

    def __init__(
        self, settings: Configuration, reload: Callable[[], None], expiry: Callable[[], datetime | None]
    ) -> None:
        self._settings, self._reload, self._expiry = settings, reload, expiry
        self._certificate = self._read_certificate()
        self.tls = _tls(settings)
        self._refreshed_at = time.monotonic()
        self._is_rejected = False

    def token(self) -> str | None:
        if time.monotonic() > self._refreshed_at + (1 if self._is_rejected else _REFRESH_SECONDS):
            self._refreshed_at = math.inf
            threading.Thread(target=self._refresh, daemon=True).start()
        token: str | None = self._settings.api_key.get("BearerToken")
        return token and token.strip()

    def note_rejection(self) -> None:
        """Not every credential says when it expires."""
        self._is_rejected = True

    def _refresh(self) -> None:
        is_rejected, self._is_rejected = self._is_rejected, False
        with suppress(Exception):  # such as a file in mid-rotation; requests fail, and say so, until the next try
            expiry = self._expiry()
            if is_rejected or (expiry and expiry < datetime.now(UTC) + timedelta(seconds=3 * _REFRESH_SECONDS)):
                self._reload()
            self._settings.get_api_key_with_prefix("BearerToken")
            if (certificate := self._read_certificate()) != self._certificate:
                self.tls, self._certificate = _tls(self._settings), certificate
        self._refreshed_at = time.monotonic()

    def _read_certificate(self) -> bytes:
        return Path(self._settings.cert_file).read_bytes() if self._settings.cert_file else b""


def _proxy_from_environment(server: str) -> str | None:
    """As kubectl does: with NO_PROXY honoured, and never for loopback."""
    if URL(server).host in ("localhost", "127.0.0.1", "::1"):
        return None
    return select_proxy(server, get_environ_proxies(server))


def _tls(settings: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 would refuse the certificates of many clusters that kubectl accepts.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _without_secrets(error: Exception) -> str:
    """A YAML error quotes the line that it failed on, which may hold a token."""
    mark = getattr(error, "problem_mark", None)
    return f"it is not valid YAML at line {mark.line + 1}" if mark else str(error)

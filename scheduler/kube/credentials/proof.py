"""Chooses among a user's ways to authenticate as kubectl does, and keeps the result fresh."""

import logging
import math
import threading
import time
from datetime import UTC, datetime, timedelta

from yarl import URL

from scheduler.kube.credentials.exec_plugin import run_plugin
from scheduler.kube.credentials.kubeconfig import Cluster, Origin, User
from scheduler.kube.credentials.oidc import Oidc
from scheduler.kube.credentials.routes import login_of
from scheduler.kube.credentials.secrets import CredentialsError, Grant, Secret, basic, bearer, read_file
from scheduler.kube.credentials.tls import tls_context
from scheduler.model.errors import BerthError

log = logging.getLogger(__name__)
_REFRESH_SECONDS = 10
_RENEWAL_SECONDS = 30  # before a credential expires


class Proof:
    """An Authorization header, a client certificate or both. Renewing them may take seconds, so it happens in the
    background."""

    def __init__(self, server: URL, cluster: Cluster, user: User, origin: Origin | None) -> None:
        self._cluster, self._user = cluster, user
        self._url_login = login_of(server)
        self._oidc = Oidc(user.auth_provider, origin) if user.auth_provider and origin else None
        self._plugin_grant: Grant | None = None
        self._grant = self._obtain(_REFRESH_SECONDS, is_rejected=False)
        self.tls = tls_context(cluster, self._grant.certificate, self._grant.key)
        self._refreshed_at = time.monotonic()
        self._is_rejected = False
        self._failure = ""

    def authorization(self) -> Secret | None:
        if time.monotonic() > self._refreshed_at + (1 if self._is_rejected else _REFRESH_SECONDS):
            self._refreshed_at = math.inf
            # The process must not end between spending a refresh token and saving the next.
            threading.Thread(target=self._refresh, daemon=not self._oidc).start()
        return self._grant.authorization

    def note_rejection(self) -> None:
        """Not every credential says when it expires."""
        self._is_rejected = True

    def _refresh(self) -> None:
        is_rejected, self._is_rejected = self._is_rejected, False
        try:
            grant = self._obtain(_RENEWAL_SECONDS, is_rejected=is_rejected)
            if (grant.certificate, grant.key) != (self._grant.certificate, self._grant.key):
                self.tls = tls_context(self._cluster, grant.certificate, grant.key)
            self._grant, self._failure = grant, ""
        except BerthError as error:  # such as a file in mid-rotation; the old credentials serve until the next try
            if self._failure != str(error):
                log.warning("cannot renew the credentials: %s", error)
            self._failure = str(error)
        finally:
            self._refreshed_at = time.monotonic()

    def _obtain(self, seconds: float, *, is_rejected: bool) -> Grant:
        """What would expire within `seconds` is renewed."""
        user, good_until = self._user, datetime.now(UTC) + timedelta(seconds=seconds)
        grant = Grant(_fixed_authorization(user), *_certificate(user))
        if user.exec and not (grant.authorization or user.has_certificate):
            last = self._plugin_grant
            if not last or is_rejected or (last.expiry and last.expiry <= good_until):
                last = self._plugin_grant = run_plugin(user.exec, self._cluster)
            grant = Grant(last.authorization, last.certificate, last.key)
        grant.authorization = self._url_login or grant.authorization
        if self._oidc and not grant.authorization:
            grant.authorization = self._oidc.authorization(good_until, is_rejected=is_rejected)
        return grant


def _fixed_authorization(user: User) -> Secret | None:
    if user.token_file:
        try:
            if token := read_file(user.token_file, "tokenFile").decode(errors="replace").strip():
                return bearer(token)
            raise CredentialsError("the file that tokenFile names is empty")
        except CredentialsError:
            if not user.token:
                raise
    if user.token:
        return bearer(user.token)
    return basic(user.username, user.password) if user.username else None


def _certificate(user: User) -> tuple[bytes, bytes]:
    if not user.has_certificate:
        return b"", b""
    certificate = user.client_certificate_data or read_file(user.client_certificate, "client-certificate")
    return certificate, user.client_key_data or read_file(user.client_key, "client-key")

"""The `oidc` auth provider: renews the ID token, and shares the new tokens with kubectl through the kubeconfig."""

import asyncio
import fcntl
import time
from base64 import urlsafe_b64decode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import msgspec

from scheduler.kube.credentials.documents import Base64, convert, parse, serialise
from scheduler.kube.credentials.kubeconfig import AuthProvider, Cluster, Origin, load_kubeconfig
from scheduler.kube.credentials.routes import SOCKS_ERRORS, parse_url, route_to
from scheduler.kube.credentials.secrets import Confidential, CredentialsError, Secret, basic, bearer
from scheduler.kube.credentials.tls import tls_context

_PATIENCE = aiohttp.ClientTimeout(total=30)
_LOCK_SECONDS = 2
# Of an issuer's refusal only these are repeated, since its own words may quote the token.
_ERROR_CODES = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type")


class _Claims(Confidential):
    exp: float = 0


class _Answer(Confidential):
    """To discovery or to a refresh."""

    token_endpoint: str | None = None
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None


class Oidc:
    def __init__(self, provider: AuthProvider, origin: Origin) -> None:
        if provider.name != "oidc":
            raise CredentialsError(f"kubectl has no auth-provider {provider.name!r}; use an exec plugin in its place")
        for key in ("idp-issuer-url", "client-id"):
            if not provider.config.get(key):
                raise CredentialsError(f"its oidc auth-provider has no {key}")
        self._config, self._origin = provider.config, origin
        issuer = Cluster(
            certificate_authority=self._config.get("idp-certificate-authority", ""),
            certificate_authority_data=convert(self._config.get("idp-certificate-authority-data", ""), Base64),
        )
        self._tls = tls_context(issuer)

    def authorization(self, good_until: datetime, *, is_rejected: bool) -> Secret:
        if is_rejected:
            self._reread()
        if self._expiry() <= good_until:
            with ThreadPoolExecutor(1) as pool:  # the caller may be in an event loop; and Ctrl-C waits for the tokens
                pool.submit(self._renew, good_until).result()
        return bearer(self._config["id-token"])

    def _expiry(self) -> datetime:
        if not (token := self._config.get("id-token")):
            return datetime.fromtimestamp(0, UTC)
        try:
            _, claims, _ = token.split(".")
            return datetime.fromtimestamp(msgspec.json.decode(urlsafe_b64decode(claims + "=="), type=_Claims).exp, UTC)
        except (ValueError, OverflowError, msgspec.DecodeError):
            raise CredentialsError("the id-token is not a JWT") from None

    def _reread(self) -> None:
        """kubectl or another Berth may have spent the refresh token that we know, or the user may have logged in."""
        user = load_kubeconfig([self._origin.path]).users.get(self._origin.name)
        config = user.auth_provider.config if user and user.auth_provider else {}
        if any(config.get(key) != self._config[key] for key in ("idp-issuer-url", "client-id")):
            raise CredentialsError(f"{self._origin.path} no longer has the oidc user {self._origin.name!r}")
        self._config = config

    def _renew(self, good_until: datetime) -> None:
        """A refresh token may be good only once, so none is spent until it is clear that the next can be saved."""
        if not self._config.get("refresh-token"):
            self._reread()
            if self._expiry() > good_until:
                return
            if not self._config.get("refresh-token"):
                raise CredentialsError(
                    "the id-token is missing or expires, and there is no refresh-token; log in again"
                )
        path = self._origin.path
        try:
            with path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)  # other Berths wait here, and then find the new tokens
                with _kubectl_lock(path):
                    self._reread()
                if self._expiry() > good_until:
                    return
                answer = asyncio.run(self._refresh())
                self._save({"id-token": answer.id_token, "refresh-token": answer.refresh_token})
        except OSError as error:
            raise CredentialsError(f"cannot save new oidc tokens: {error.filename or path}: {error.strerror}") from None
        if not answer.id_token:
            raise CredentialsError("the oidc issuer gave no id_token; log in again with the scope openid")

    def _save(self, tokens: dict[str, str | None]) -> None:
        """In place, as kubectl does, which keeps the file's owner, mode and links."""
        given, path = {key: token for key, token in tokens.items() if token}, self._origin.path
        self._config = self._config | given
        with _kubectl_lock(path), path.open("r+b") as file:
            document = parse(file.read())
            for entry in document["users"]:
                if entry.get("name", "") == self._origin.name:
                    entry["user"]["auth-provider"]["config"].update(given)
            content = serialise(document)
            file.seek(0)
            file.write(content)
            file.truncate()

    async def _refresh(self) -> _Answer:
        config = self._config
        discovery = f"{config['idp-issuer-url'].removesuffix('/')}/.well-known/openid-configuration"
        status, answer = await self._ask("GET", discovery)
        if not (endpoint := answer.token_endpoint):
            raise CredentialsError(f"the oidc issuer names no token_endpoint: it answers {status}")
        form = {"grant_type": "refresh_token", "refresh_token": config.get("refresh-token", "")}
        client, secret = config["client-id"], config.get("client-secret", "")
        # Issuers want the client's name either in a header or in the form, and do not say which.
        login = {"Authorization": basic(quote_plus(client), quote_plus(secret))}
        status, answer = await self._ask("POST", endpoint, data=form, headers=login)
        if status >= 300 or answer.error:
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
            status, answer = await self._ask("POST", endpoint, data=form)
        if status >= 300 or answer.error:
            reason = answer.error if answer.error in _ERROR_CODES else status
            raise CredentialsError(f"the oidc issuer refuses to renew the id-token ({reason}); log in again")
        return answer

    async def _ask(self, method: str, address: str, **options: Any) -> tuple[int, _Answer]:
        url = parse_url(address, "the oidc issuer's address", ("https", "http")).with_user(None)
        route = route_to(url)
        try:
            async with route.session(url.scheme, lambda: self._tls, timeout=_PATIENCE) as session:
                response = await session.request(method, url, **options)
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError, *SOCKS_ERRORS) as error:
            reason = str(error) or "timed out"
            raise CredentialsError(f"no answer from the oidc issuer at {url.origin()}: {reason}") from None
        with suppress(msgspec.DecodeError):
            return response.status, msgspec.json.decode(body, type=_Answer)
        return response.status, _Answer()


@contextmanager
def _kubectl_lock(path: Path) -> Iterator[None]:
    """kubectl fails at once if it finds this file, so it is never held across a request."""
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(0, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    try:
        yield
    finally:
        lock.unlink()

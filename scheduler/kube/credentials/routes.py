"""Whether a server is reached directly or through a proxy, by Go's rules, and how aiohttp is told."""

import os
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any

import aiohttp
import aiohttp_socks
from yarl import URL

from scheduler.kube.credentials.secrets import Confidential, CredentialsError, Secret, basic

SOCKS_ERRORS = (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError)
_SCHEMES = ("http", "https", "socks5")


class Route(Confidential):
    proxy: URL | None = None

    def session(
        self, scheme: str, tls: Callable[[], ssl.SSLContext], headers: Sequence[tuple[str, str]] = (), **settings: Any
    ) -> aiohttp.ClientSession:
        """A session for servers of this scheme. `tls` is asked for each request, and connections are pooled by its
        answer, so none that was made with an old certificate is used again."""
        proxy = self.proxy
        http_proxy, login = None, []
        if proxy and proxy.scheme.startswith("socks"):
            connector: aiohttp.TCPConnector = aiohttp_socks.ProxyConnector(
                proxy.host or "", proxy.port or 1080, username=proxy.user, password=proxy.password, rdns=True, limit=0
            )
        else:
            connector = aiohttp.TCPConnector(limit=0)
            # The password goes as a header, since aiohttp's errors quote the proxy's URL.
            http_proxy = proxy.origin() if proxy else None
            login = [("Proxy-Authorization", header)] if proxy and (header := login_of(proxy)) else []
        is_tunnel = scheme == "https"

        class Request(aiohttp.ClientRequest):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                options["ssl"] = tls()
                if login and is_tunnel:
                    options["proxy_headers"] = login
                super().__init__(*arguments, **options)

        headers = [*headers, *(() if is_tunnel else login)]
        return aiohttp.ClientSession(
            connector=connector, request_class=Request, proxy=http_proxy, headers=headers, **settings
        )


def login_of(url: URL) -> Secret | None:
    return basic(url.user or "", url.password or "") if url.user or url.password else None


def parse_url(text: str, what: str, schemes: Sequence[str]) -> URL:
    with suppress(ValueError):
        url = URL(text)
        # An @ further on means that a password has a / ? or # in it, and would be printed as part of the address.
        if url.scheme in schemes and url.host and "@" not in url.raw_path_qs + url.raw_fragment:
            return url
    beginnings = " or ".join(f"{scheme}://" for scheme in schemes)
    raise CredentialsError(f"{what} must be a valid URL that begins with {beginnings}")


def route_to(server: URL, proxy_url: str = "") -> Route:
    if proxy_url:
        return Route(parse_url(proxy_url, "its proxy-url", _SCHEMES))
    variable = f"{server.scheme.upper()}_PROXY"
    if not (proxy := _environment(variable)) or _is_exempt(server):
        return Route()
    return Route(parse_url(proxy if "://" in proxy else f"http://{proxy}", variable, (*_SCHEMES, "socks5h")))


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def is_loopback(server: URL) -> bool:
    return server.host == "localhost" or _matches(server, "127.0.0.0/8") or _matches(server, "::1")


def _is_exempt(server: URL) -> bool:
    entries = _environment("NO_PROXY").lower().split(",")
    return is_loopback(server) or any(_matches(server, entry.strip()) for entry in entries)


def _matches(server: URL, entry: str) -> bool:
    """An entry is `*`, a network, or an address or domain with an optional port."""
    host, name = server.raw_host or "", entry.removesuffix(f":{server.port}")
    try:
        address = ip_address(host)
    except ValueError:
        is_subdomains_only = name.startswith((".", "*."))
        is_match = host.endswith(name.removeprefix("*")) if is_subdomains_only else f".{host}".endswith(f".{name}")
        return entry == "*" or (bool(name) and is_match)
    with suppress(ValueError):
        return address in ip_network(name.strip("[]"), strict=False)
    return entry == "*"

"""What stands between a client and the API server, on loopback: an OIDC issuer, proxies and a gateway."""

import json
import select
import socket
import ssl
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from socketserver import StreamRequestHandler
from urllib.parse import parse_qsl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from scheduler.sandbox.cluster import Sandbox

SECRET = "s3cret"  # every password and token that tests make up has this in it
PASSWORD = f"{SECRET}/@"
LOGIN = f"ada:{SECRET}%2F%40"  # as a URL has it


def basic(username, password):
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"


def new_certificate(user):
    """Self-signed, so that the API server accepts it for just as long as it is in the file of authorities."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={user},O=system:masters")
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    return {"clientCertificateData": certificate.decode(), "clientKeyData": private.decode()}


class FlaggedSandbox(Sandbox):
    """An API server alone, with more flags."""

    def __init__(self, flags):
        super().__init__(controllers=False, kubelet=False)
        self._flags = flags

    def start_program(self, name, flags):
        return super().start_program(name, flags | self._flags if name == "kube-apiserver" else flags)


class Server(ThreadingHTTPServer):
    """`seen` is what it was asked for. With `pem`, a file of a certificate and its key, it speaks TLS."""

    def __init__(self, handler, pem=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.address, self.seen, self._connections = f"127.0.0.1:{self.server_port}", set(), []
        if pem:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(pem)
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        self._connections.append(request)
        super().finish_request(request, address)

    def hang_up(self):
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, *_):
        """Clients hang up, as when they do not trust the certificate."""


class _Http(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body, content_type="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _relay(client, sandbox):
    """To the sandbox, whichever address was asked for."""
    with socket.create_connection(("127.0.0.1", sandbox.server.rpartition(":")[2])) as server, suppress(OSError):
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(2**16)):
                return
            (server if source is client else client).sendall(data)


class HttpProxy(_Http):
    def do_CONNECT(self):
        login = self.headers.get("Proxy-Authorization")
        if login not in (None, basic("ada", PASSWORD)):
            return self.answer(407, b"")
        self.server.seen.add((self.path, bool(login)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return _relay(self.connection, self.server.sandbox)


class SocksProxy(StreamRequestHandler):
    def handle(self):
        read, write = self.rfile.read, self.wfile.write

        def counted():
            return read(read(1)[0])

        read(1)
        has_login = 2 in counted()
        write(b"\5\2" if has_login else b"\5\0")
        if has_login:
            read(1)
            if (counted(), counted()) != (b"ada", PASSWORD.encode()):
                return write(b"\1\1")
            write(b"\1\0")
        host = counted().decode() if read(4)[3] == 3 else str(ip_address(read(4)))
        self.server.seen.add((f"{host}:{int.from_bytes(read(2))}", has_login))
        write(b"\5\0\0\1" + bytes(6))
        return _relay(self.connection, self.server.sandbox)


class Gateway(_Http):
    """A second address of the cluster, under /prefix, which also takes a password. The API server takes none."""

    def do_GET(self):
        sandbox, authorization = self.server.sandbox, self.headers.get("Authorization")
        self.server.seen.add(authorization and authorization.split()[0])
        if "/prefix/" not in self.path:
            return self.answer(404, {})
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        is_known = authorization in (None, basic("ada", PASSWORD))
        headers["Authorization"] = f"Bearer {sandbox.token}" if is_known else authorization
        url = sandbox.server + self.path.partition("/prefix")[2]
        request = urllib.request.Request(url, self.body() or None, headers, method=self.command)
        handlers = (
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=sandbox.client.api.credentials.tls),
        )
        try:
            response = urllib.request.build_opener(*handlers).open(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return self.answer(response.status, response.read(), response.headers["Content-Type"])

    do_POST = do_GET


def _base64url(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


class Issuer(Server):
    """Each refresh token is good once. The client `public` has no secret, `header` and `form` send theirs so."""

    def __init__(self, pem):
        super().__init__(_IssuerHandler, pem)
        self.url, self.key = f"https://{self.address}", rsa.generate_private_key(65537, 2048)
        self.unspent, self.renewals, self.delay = set(), 0, 0

    def id_token(self, user, seconds=3600):
        claims = {"iss": self.url, "aud": "cluster", "sub": user, "exp": int(time.time() + seconds)}
        signed = ".".join(_base64url(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        return f"{signed}.{_base64url(self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def refresh_token(self):
        self.unspent.add(token := f"{SECRET}-{time.monotonic_ns()}")
        return token


class _IssuerHandler(_Http):
    def do_GET(self):
        url, modulus = self.server.url, self.server.key.public_key().public_numbers().n.to_bytes(256)
        keys = [{"kty": "RSA", "e": "AQAB", "n": _base64url(modulus)}]
        self.answer(200, {"issuer": url, "jwks_uri": f"{url}/keys", "token_endpoint": f"{url}/token", "keys": keys})

    def do_POST(self):
        issuer, form = self.server, dict(parse_qsl(self.body().decode()))
        in_form = form.get("client_id"), form.get("client_secret")
        in_header = self.headers.get("Authorization") == basic("header", LOGIN.removeprefix("ada:"))
        if not in_header and in_form not in (("public", None), ("terse", None), ("form", PASSWORD)):
            return self.answer(401, {"error": "invalid_client", "error_description": str(form)})
        try:
            issuer.unspent.remove(form["refresh_token"])
        except KeyError:
            return self.answer(400, {"error": "invalid_grant", "error_description": str(form)})
        issuer.renewals += 1
        time.sleep(issuer.delay)
        tokens = {"access_token": SECRET, "refresh_token": issuer.refresh_token()}
        return self.answer(200, tokens if "terse" in in_form else tokens | {"id_token": issuer.id_token("renewed")})

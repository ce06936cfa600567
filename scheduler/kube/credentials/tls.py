"""TLS contexts that trust what Go's would."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scheduler.kube.credentials.kubeconfig import Cluster
from scheduler.kube.credentials.secrets import CredentialsError, read_file


class _Context(ssl.SSLContext):
    """Applies tls-server-name itself, so that it holds through every kind of proxy."""

    server_name = ""

    def __repr__(self) -> str:
        return "True"  # aiohttp's errors print it, as "ssl:True"

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*arguments, **options)


def authority_of(cluster: Cluster) -> bytes:
    path = cluster.certificate_authority
    return cluster.certificate_authority_data or (read_file(path, "certificate-authority") if path else b"")


def tls_context(cluster: Cluster, certificate: bytes = b"", key: bytes = b"") -> ssl.SSLContext:
    tls = _Context(ssl.PROTOCOL_TLS_CLIENT)
    tls.server_name = cluster.tls_server_name
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate authority may be the one that is trusted
    tls.hostname_checks_common_name = False
    if cluster.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif authority := authority_of(cluster):
        try:
            tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise CredentialsError("the certificate authority is not a PEM certificate") from None
    else:
        tls.load_default_certs()
    if certificate or key:
        try:
            with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
                tls.load_cert_chain(certificate_path, key_path, password="")  # or OpenSSL would ask for one
        except OSError:
            raise CredentialsError("the client certificate and key are not a matching, unencrypted PEM pair") from None
    return tls


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """`ssl` loads keys only from paths. A pipe keeps them off the disk, and works where no directory is writable."""
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)
        with os.fdopen(writer, "wb") as stream:
            stream.write(content)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)

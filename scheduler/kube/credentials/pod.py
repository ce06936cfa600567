"""The service account of the pod that Berth runs in."""

import os
from contextlib import suppress
from pathlib import Path

from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config
from kubernetes.config.config_exception import ConfigException

from scheduler.kube.credentials.kubeconfig import Cluster, User
from scheduler.kube.credentials.secrets import CredentialsError

_TOKEN = Path(incluster_config.SERVICE_TOKEN_FILENAME)


def is_in_pod() -> bool:
    names = incluster_config.SERVICE_HOST_ENV_NAME, incluster_config.SERVICE_PORT_ENV_NAME
    return all(os.environ.get(name) for name in names) and _TOKEN.is_file()


def service_account() -> tuple[Cluster, User]:
    settings = Configuration()
    try:
        incluster_config.load_incluster_config(settings)
    except (ConfigException, OSError) as error:
        raise CredentialsError(str(error)) from None
    return Cluster(server=settings.host, certificate_authority=settings.ssl_ca_cert), User(token_file=str(_TOKEN))


def pod_namespace() -> str:
    """Empty outside a pod."""
    if is_in_pod():
        with suppress(OSError):
            return os.environ.get("POD_NAMESPACE") or _TOKEN.with_name("namespace").read_text().strip()
    return ""

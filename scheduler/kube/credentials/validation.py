"""The combinations of fields that kubectl refuses. Only the chosen context's cluster and user are checked."""

from scheduler.kube.credentials.kubeconfig import Cluster, Exec, User
from scheduler.kube.credentials.secrets import CredentialsError

_EXEC_V1, _EXEC_BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"


def check_cluster(cluster: Cluster) -> None:
    file, data = cluster.certificate_authority, cluster.certificate_authority_data
    _refuse(file and data, "its cluster has both certificate-authority and certificate-authority-data")
    _refuse(
        (file or data) and cluster.insecure_skip_tls_verify,
        "its cluster has both a certificate authority and insecure-skip-tls-verify",
    )


def check_user(user: User) -> None:
    _refuse(
        (user.token and (user.username or user.password)) or (user.token_file and user.username),
        "its user has both a token and a username or password",
    )
    _refuse(
        (user.as_uid or user.as_groups or user.as_user_extra) and not user.impersonate,
        "its user has as-uid, as-groups or as-user-extra without `as`",
    )
    if user.has_certificate:
        _refuse(
            user.client_certificate and user.client_certificate_data,
            "its user has both client-certificate and client-certificate-data",
        )
        _refuse(
            bool(user.client_key) == bool(user.client_key_data),
            "its user's client certificate needs one of client-key and client-key-data",
        )
    if user.exec:
        _refuse(user.auth_provider, "its user has both exec and auth-provider")
        _check_exec(user.exec)


def check_identity(user: User, name: str) -> None:
    """Here kubectl would ask for a username and password."""
    ways = (user.token, user.token_file, user.username, user.has_certificate, user.exec, user.auth_provider)
    _refuse(not any(ways), f"it has no credentials for the user {name!r}" if name else "its context names no user")


def _check_exec(plugin: Exec) -> None:
    _refuse(not plugin.command, "its user's exec has no command")
    _refuse(
        plugin.api_version not in (_EXEC_V1, _EXEC_BETA),
        f"the apiVersion of its user's exec must be {_EXEC_V1} or {_EXEC_BETA}",
    )
    _refuse(not all(variable.name for variable in plugin.env), "its user's exec has an env entry with no name")
    is_defaulted = plugin.api_version == _EXEC_BETA and not plugin.interactive_mode
    _refuse(
        not is_defaulted and plugin.interactive_mode not in ("Never", "IfAvailable", "Always"),
        "the interactiveMode of its user's exec must be Never, IfAvailable or Always",
    )


def _refuse(is_wrong: object, message: str) -> None:
    if is_wrong:
        raise CredentialsError(message)

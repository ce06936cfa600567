"""What keeps tokens, keys and passwords out of errors and logs."""

from base64 import b64encode
from datetime import datetime
from pathlib import Path

import msgspec

from scheduler.model.errors import BerthError


class CredentialsError(BerthError):
    """Names the field that is wrong, never its value. Raise it `from None`, since other errors may quote theirs."""


class Secret(str):
    """A header's value. The repr of an aiohttp error lists the request's headers, and kopf logs that."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<secret>"


class Confidential(msgspec.Struct):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Grant(Confidential):
    """What proves who we are for now."""

    authorization: Secret | None = None
    certificate: bytes = b""
    key: bytes = b""
    expiry: datetime | None = None


def bearer(token: str) -> Secret:
    if not token.isprintable():
        raise CredentialsError("the token has a line break or another control character in it")
    return Secret(f"Bearer {token}")


def basic(username: str, password: str) -> Secret:
    return Secret(f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}")


def printable_path(path: object) -> str:
    """A kubeconfig's content is easily given in place of its path."""
    text = str(path)
    is_path = text.isprintable() and len(text) < 256 and "{" not in text
    return text if is_path else "<a path that looks like a file's content>"


def read_file(path: str, field: str) -> bytes:
    """Its error leaves out the path, which may be a key or token pasted into the wrong field."""
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "that is not a path"
        raise CredentialsError(f"cannot read the file that {field} names: {reason}") from None

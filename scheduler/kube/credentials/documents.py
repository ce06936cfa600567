"""YAML and JSON as kubectl reads them, with errors that quote nothing."""

import io
import warnings
from base64 import b64decode
from typing import Any, TypeVar

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning

from scheduler.kube.credentials.secrets import CredentialsError

T = TypeVar("T")


class Base64(bytes):
    """Decoded from text that may be wrapped over lines."""


class _Constructor(SafeConstructor):
    def check_mapping_key(self, *_: Any) -> bool:
        return True  # of two equal keys, the last counts


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.version = _Constructor, (1, 1)
    yaml.default_flow_style, yaml.width = False, 2**20
    return yaml


def parse(content: bytes) -> Any:
    """The first document."""
    try:
        with warnings.catch_warnings(action="ignore", category=YAMLWarning):  # they quote the line
            return next(_yaml().load_all(content), None) or {}
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError) as error:  # a tag's constructor raises any
        mark = error.problem_mark if isinstance(error, MarkedYAMLError) else None
        raise CredentialsError("it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None


def serialise(document: Any) -> bytes:
    _yaml().dump(document, stream := io.BytesIO())
    return stream.getvalue().removeprefix(b"%YAML 1.1\n---\n")


def convert(document: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(_without_nulls(document), kind, dec_hook=_decode_base64)
    except (msgspec.ValidationError, RecursionError) as error:  # which gives types and places, and no values
        raise CredentialsError(str(error)) from None


def _decode_base64(_: type, text: object) -> Base64:
    if not isinstance(text, str):
        raise TypeError("Expected base64")
    return Base64(b64decode(text.replace("\n", "").replace("\r", ""), validate=True))


def _without_nulls(value: Any) -> Any:
    """To Go, a null is a field that is not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value

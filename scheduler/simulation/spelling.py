"""Values as people write them: `version: 1.10` and `cpu: 0.5` are text to Kubernetes, and a null is no value."""

from typing import Any

import msgspec

LABEL_MAPS = frozenset({"labels", "annotations", "nodeSelector", "matchLabels"})
QUANTITY_MAPS = frozenset(
    {"requests", "limits", "overhead", "capacity", "allocatable", "guaranteed", "limit", "minResources"}
)
_TEXT_MAPS = LABEL_MAPS | QUANTITY_MAPS
_TEXT_FIELDS = frozenset(
    {"key", "value", "values", "namespace", "namespaces", "parent", "queue", "minRuntime", "capacity"}
    | {"name", "uid", "resourceVersion", "volumeHandle", "maximumVolumeSize"}
)


class _Decimal(str):
    """A JSON number with a point, as it was written."""


def is_text(outer: str, key: str) -> bool:
    """Of the value, or the list of values, at `key` in the map at `outer`."""
    if (outer, key) == ("allocatable", "count") or outer == "minTaskMember":  # a CSINode's; a PodGroup's
        return False
    if key == "value":  # a PriorityClass has its number at the top
        return outer not in ("", "items")
    return outer in _TEXT_MAPS or key in _TEXT_FIELDS or key.endswith("Name")


def tidy_json(raw: msgspec.Raw) -> Any:
    return _tidy(_decode(raw), "", "")


_decode = msgspec.json.Decoder(float_hook=_Decimal).decode


def _tidy(value: Any, outer: str, key: str) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, dict):
        if key in ("containers", "initContainers", "volumes"):
            for unread in ("env", "command", "args", "volumeMounts", "projected"):  # much of a pod's size
                value.pop(unread, None)
        return {name: _tidy(each, key, name) for name, each in value.items() if each is not None or key in LABEL_MAPS}
    if isinstance(value, list):
        return [_tidy(each, outer, key) for each in value if each is not None]
    if isinstance(value, _Decimal):
        return str(value) if is_text(outer, key) else number(value)
    return "" if value is None else str(value).lower() if is_text(outer, key) else value


def number(text: str) -> float:
    """Kubernetes takes 2.0 for a count."""
    return int(value) if (value := float(text)).is_integer() else value

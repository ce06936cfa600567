"""Reads the parts of a pod's JSON that Berth uses, also where some of them hold values that it cannot use."""

from collections.abc import Container
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.kube.decoding import UNREADABLE, Data, decode_plain, decoder
from scheduler.kube.objects import Json, PodObject
from scheduler.kube.pods import decode_pod
from scheduler.model.pods import Pod

read_pod = decoder(PodObject)
# These decide which of the other fields are read, and how.
_OUTLINE = {"metadata": ("uid", "namespace", "name"), "spec": ("schedulerName", "nodeName"), "status": ("phase",)}


def trim_pod(raw: Data) -> Any:
    """As plain data, but only what Berth reads, which takes a quarter of the time to build."""
    try:
        return msgspec.to_builtins(read_pod(raw))
    except ValueError:  # whoever decodes it next names the cause
        return decode_plain(raw)


def salvage_pod(body: Json) -> PodObject:
    """Read a pod without those fields of its metadata, spec and status that `decode_pod` would fail on.

    The API server checks little of a status: it can hold a negative quantity, or a time in the year 0.
    """
    parts = {part: body.get(part) or {} for part in _OUTLINE}
    kept = {part: {key: parts[part][key] for key in keys if key in parts[part]} for part, keys in _OUTLINE.items()}
    source = msgspec.convert(kept, PodObject)
    for part, fields in parts.items():
        for key, value in fields.items():
            with suppress(*UNREADABLE):
                more = kept | {part: kept[part] | {key: value}}
                if (fuller := msgspec.convert(more, PodObject)) != source:
                    decode_pod(fuller, [fuller.spec.scheduler_name])
                    kept, source = more, fuller
    return source


def decode_salvaged(source: PodObject, profiles: Container[str], known: Pod | None) -> Pod | None:
    """Decode a salvaged pod. It takes no less than it was known to, since a resize may show only in what was lost."""
    pod = decode_pod(source, profiles)
    if not (pod and known):
        return pod
    largest = dict(sorted(pod.requests + known.requests))
    return replace(pod, requests=tuple(largest.items()))

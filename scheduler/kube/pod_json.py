"""A pod's JSON to the parts of it that Berth reads."""

from typing import Any

import msgspec

from scheduler.kube.objects import Json, PodObject

read_pod = msgspec.json.Decoder(PodObject).decode


def trim_pod(raw: msgspec.Raw | bytes) -> Any:
    """As plain data, but only what Berth reads, which takes a quarter of the time to build."""
    try:
        return msgspec.to_builtins(read_pod(raw))
    except ValueError:  # whoever decodes it next names the cause
        return msgspec.json.decode(raw)


def outline_pod(pod: Json) -> Json:
    """What can be read of any pod: who it is and how far it has come, but not what it asks for."""
    kept = {
        "spec": ("schedulerName", "nodeName", "schedulingGates"),
        "status": ("phase", "conditions", "nominatedNodeName"),
    }
    parts = {part: {key: pod[part][key] for key in keys if key in pod.get(part, ())} for part, keys in kept.items()}
    return {"metadata": pod["metadata"], **parts}

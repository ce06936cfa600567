"""Writes the taint that keeps other schedulers' pods off held room. Its value, the owner, is a release's namespace."""

from scheduler.kube.api import MERGE_PATCH, Api, ApiError, path_of
from scheduler.kube.decoding import decoder
from scheduler.kube.objects import Identified, Part
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.names import HELD_ROOM

CONCURRENCY = 16
_MOST_CONFLICTS = 5


class _Spec(Part, frozen=True):
    taints: list[dict[str, str | None]] = []  # whole, since they are written back


class _Node(Identified, frozen=True):
    spec: _Spec = _Spec()


_read_node = decoder(_Node)


async def set_taint(api: Api, name: str, owner: str, *, is_wanted: bool, seconds: int = 60) -> None:
    """Add or remove the owner's taint, and keep all others. The server gives up after `seconds`."""
    path = path_of("nodes", name)
    for tries_left in reversed(range(_MOST_CONFLICTS)):
        try:
            node = _read_node(await api.get(path))
            taints = _with_taint(node, owner) if is_wanted else _without_taint(node, owner)
            if taints != node.spec.taints:  # the list can only be replaced whole, hence the resourceVersion
                patch = {"metadata": {"resourceVersion": node.metadata.resource_version}, "spec": {"taints": taints}}
                await api.send("PATCH", f"{path}?timeout={seconds}s", patch, MERGE_PATCH)
        except ApiError as error:
            if error.status == 409 and tries_left:
                continue
            if error.status != 404:
                raise
        return


async def tainted_nodes(api: Api, owner: str) -> list[str]:
    names: list[str] = []
    async for page in api.pages(path_of("nodes"), {}):
        nodes = map(_read_node, page.items or ())
        names += [node.metadata.name for node in nodes if _without_taint(node, owner) != node.spec.taints]
    return names


def _with_taint(node: _Node, owner: str) -> list[dict[str, str | None]]:
    """A node can have a key only once. If another release has put it there, that serves as well."""
    if any(each["key"] == HELD_ROOM for each in node.spec.taints):
        return node.spec.taints
    return [*node.spec.taints, {"key": HELD_ROOM, "value": owner, "effect": "NoSchedule", "timeAdded": timestamp_now()}]


def _without_taint(node: _Node, owner: str) -> list[dict[str, str | None]]:
    return [each for each in node.spec.taints if (each["key"], each.get("value")) != (HELD_ROOM, owner)]

from msgspec import Struct

from scheduler.model.resources import Totals

EVERYONE = "*"


class QueueSpec(Struct, frozen=True):
    """A Queue as its author wrote it."""

    name: str
    parent: str = ""
    weight: float = 1
    guaranteed: Totals = {}
    limit: Totals = {}
    namespaces: tuple[str, ...] | None = None
    min_runtime: float | None = None
    fault: str = ""  # why the object could not be read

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
    # By the API server's clock, in whole seconds, or 0 if unknown.
    created: float = 0
    edited: float = 0  # the last edit that may have changed its namespaces or its parent

    def has_changed_since(self, started: float) -> bool:
        """A pod's start is rounded up. Within its second, an edit counts as later, and the creation as earlier."""
        return self.created >= started > 0 or (self.edited > 0 and self.edited >= started - 1)

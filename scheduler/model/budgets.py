from msgspec import Struct

from scheduler.model.selectors import Selector


class Budget(Struct, frozen=True):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector
    allowed: int  # how many more of its pods may be evicted

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

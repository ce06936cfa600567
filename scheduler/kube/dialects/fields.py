"""Fields that several dialects have. No schema can be relied on: it is another project's, or there is none."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from scheduler.kube.membership import LARGEST_MINIMUM
from scheduler.kube.sharing import shared
from scheduler.model.resources import Amounts, parse_totals
from scheduler.model.waits import Reason, Wait, listing

LONGEST_NAME = 253
MOST_ROLES = 64
_MOST_RESOURCES = 64

Count = Annotated[int, Meta(ge=0, le=LARGEST_MINIMUM)]
Seconds = Annotated[int, Meta(ge=0, lt=2**31)]
Name = Annotated[str, Meta(max_length=LONGEST_NAME, pattern=r"^[ -~]*\Z")]
ResourceList = dict[Name, str | int | float]


def decode_amounts(quantities: Mapping[str, str | int | float]) -> Amounts:
    """Volcano's controllers write these as a ResourceQuota would, where no node offers `limits.cpu`."""
    requests = {
        name.removeprefix("requests."): str(quantity)
        for name, quantity in quantities.items()
        if not name.startswith(("limits.", "count/"))
    }
    if len(requests) > _MOST_RESOURCES:
        raise ValueError(f"it names {len(requests)} resources, and Berth's limit is {_MOST_RESOURCES}")
    return shared(tuple(sorted((name, amount) for name, amount in parse_totals(requests).items() if amount)))


def invalid(subject: str, error: object) -> Wait:
    return Wait(Reason.INVALID_SPEC, f"{subject} cannot be read: {str(error)[:200]}", "correct it")


def unsupported(subject: str, requirements: Mapping[str, object]) -> Wait | None:
    """Takes hard requirements by name, each with whether it is made."""
    if made := [name for name, is_made in requirements.items() if is_made]:
        cause = f"{subject} has {listing(made)}, which Berth cannot evaluate"
        return Wait(Reason.UNSUPPORTED, cause, "remove that, or give the pods to another scheduler")
    return None

"""Label requirements, as node affinity and pod selectors both use them."""

import re
from collections.abc import Mapping

from msgspec import Struct

_INTEGER = re.compile(r"[+-]?[0-9]+")


class Requirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value satisfies the requirement. None is a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and len(self.values) == 1:
                actual, bound = _int64(value), _int64(self.values[0])
                if actual is None or bound is None:
                    return False
                return actual > bound if self.operator == "Gt" else actual < bound
        return False


Selector = tuple[Requirement, ...]
NOTHING: Selector = (Requirement("", "In"),)


class NodeTerm(Struct, frozen=True, rename={"labels": "matchExpressions", "fields": "matchFields"}):
    labels: Selector = ()
    fields: Selector = ()


def selector_of(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None

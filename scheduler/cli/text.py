"""Text for a terminal. Whatever came from the cluster goes through `plain`."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def plain(text: str) -> str:
    """One line that a terminal shows and does not obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(text.split()))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Columns as kubectl prints them: never wrapped or cut, so that they can be piped."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def age(since: datetime | None) -> str:
    seconds = max(0, int((datetime.now(UTC) - since).total_seconds())) if since else 0
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")


def to_json(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), indent=2)

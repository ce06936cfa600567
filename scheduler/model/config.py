"""The settings of one Berth process."""

import re
from collections import Counter
from typing import Annotated, Literal

from msgspec import Meta, Struct

_DNS_SUBDOMAIN = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = r"(\d+(?:\.\d+)?)(ms|h|m|s)"


class Duration(float):
    """Seconds. Written as in Kubernetes: 90s, 5m, 1h30m."""


def parse_duration(text: object) -> Duration:
    if not isinstance(text, str) or not re.fullmatch(f"0|(?:{_DURATION_PART})+", text):
        raise ValueError("Expected a duration such as 90s, 5m or 1h30m")
    return Duration(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text)))


class Profile(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    scheduler_name: Annotated[str, Meta(pattern=_DNS_SUBDOMAIN, max_length=253)] = "berth"
    placement: Literal["pack", "spread"] = "pack"
    node_selector: dict[str, str] = {}


class Config(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    profiles: Annotated[tuple[Profile, ...], Meta(min_length=1)] = (Profile(),)
    queue_selector: dict[str, str] = {}
    gang_timeout: Duration = Duration(300)
    reserve_after: Duration = Duration(300)
    reserve_for: Duration = Duration(1800)

    def __post_init__(self) -> None:
        for name, count in Counter(profile.scheduler_name for profile in self.profiles).items():
            if count > 1:
                raise ValueError(f"{count} profiles have the schedulerName {name}")

"""One copy of what many pods say alike. There may be 150,000 of them."""

from collections.abc import Hashable
from functools import lru_cache
from sys import intern
from typing import TypeVar, cast

T = TypeVar("T", bound=Hashable)


def shared(value: T) -> T:
    return cast(T, _recent(value))


def shared_labels(labels: dict[str, str]) -> dict[str, str]:
    return _recent_labels(tuple(labels.items()))


@lru_cache(maxsize=4096, typed=True)
def _recent(value: Hashable) -> Hashable:
    return value


@lru_cache(maxsize=4096)
def _recent_labels(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {intern(key): intern(value) for key, value in items}

from collections import Counter
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def count(counter: Counter[K], key: K, times: int) -> None:
    """Count without leaving zeros behind."""
    counter[key] += times
    if not counter[key]:
        del counter[key]


def count_under(index: dict[K, Counter[V]], outer: K, key: V, times: int) -> None:
    """Count in one counter of several, without leaving empty ones behind."""
    counter = index.get(outer) or index.setdefault(outer, Counter())
    count(counter, key, times)
    if not counter:
        del index[outer]

from collections import Counter
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def count(counter: Counter[K], key: K, times: int) -> None:
    """Count without leaving zeros behind."""
    if total := counter.get(key, 0) + times:
        counter[key] = total
    else:
        counter.pop(key, None)


def count_under(index: dict[K, Counter[V]], outer: K, key: V, times: int) -> None:
    """Count in one counter of several, without leaving empty ones behind."""
    counter = index.get(outer) or index.setdefault(outer, Counter())
    count(counter, key, times)
    if not counter:
        del index[outer]

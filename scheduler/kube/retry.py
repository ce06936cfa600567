"""Which failures of a request are worth repeating, and how soon."""

import random
from collections.abc import Iterator

from scheduler.kube.api import NO_ANSWER, ApiError

_LONGEST_PAUSE = 8.0


def is_transient(error: ApiError) -> bool:
    """A 500 is not: it is how an admission webhook that fails closed refuses."""
    return error.status in (NO_ANSWER, 401, 408, 429) or error.status > 500


def pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause * random.uniform(0.75, 1.25)
        pause = min(2 * pause, _LONGEST_PAUSE)

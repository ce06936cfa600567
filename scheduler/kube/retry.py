"""Which failures of a request are worth repeating, and how soon."""

import asyncio
import random
from collections.abc import Iterator

from scheduler.kube.api import NO_ANSWER, ApiError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 8.0
# A 500 may be a hiccup of etcd's, or the last word of an admission webhook that fails closed.
_TRIES_AFTER_500 = 5


def growing_pauses() -> Iterator[float]:
    pause = _FIRST_PAUSE
    while True:
        yield pause * random.uniform(0.75, 1.25)
        pause = min(2 * pause, _LONGEST_PAUSE)


class Retries:
    """The failures of one request."""

    def __init__(self) -> None:
        self._pauses = growing_pauses()
        self._tries_after_500 = 0

    def is_worthwhile(self, error: ApiError) -> bool:
        if error.status == 500:
            self._tries_after_500 += 1
            return self._tries_after_500 <= _TRIES_AFTER_500
        return error.status in (NO_ANSWER, 401, 408, 429) or error.status > 500

    async def pause(self, error: ApiError) -> None:
        await asyncio.sleep(max(next(self._pauses), error.retry_after))

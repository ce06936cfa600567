"""Which failures of a request are worth repeating, and how soon."""

import asyncio
import random

from scheduler.kube.api import NO_ANSWER, ApiError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 8.0
# A 500 may be a hiccup of etcd's, or the last word of an admission webhook that fails closed.
_TRIES_AFTER_500 = 5


class Retries:
    """The failures of one request."""

    def __init__(self) -> None:
        self._pause = _FIRST_PAUSE
        self._tries_after_500 = 0

    def is_worthwhile(self, error: ApiError) -> bool:
        if error.status == 500:
            self._tries_after_500 += 1
            return self._tries_after_500 <= _TRIES_AFTER_500
        return error.status in (NO_ANSWER, 401, 408, 429) or error.status > 500

    async def pause(self, error: ApiError) -> None:
        await asyncio.sleep(max(self._pause * random.uniform(0.75, 1.25), error.retry_after))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

"""When each pod was created, by our monotonic clock. Its timestamp is in whole seconds, and by another clock."""

import math
import time
from datetime import datetime

_CLOCK_DRIFT = 0.001  # so that a server clock that was set back is forgotten in time


class ArrivalClock:
    def __init__(self) -> None:
        # One reading of both clocks, so that listed pods created in the same second tie.
        self._wall_to_monotonic = time.monotonic() - time.time()
        self._least_lag, self._lag_measured_at = math.inf, 0.0

    def arrival(self, created: datetime | None, *, is_new: bool) -> float:
        """A pod `is_new` if a watch saw it being added."""
        now = time.monotonic()
        if created is None:
            return now
        if not is_new:
            return min(now, created.timestamp() + self._wall_to_monotonic)
        # The quickest recent arrival shows how the server's clock relates to ours, whatever the skew. By that,
        # a pod seen more than a timestamp's second late was held up on its way here, and has waited already.
        drift = (now - self._lag_measured_at) * _CLOCK_DRIFT
        self._least_lag, self._lag_measured_at = min(self._least_lag + drift, now - created.timestamp()), now
        return min(now, created.timestamp() + self._least_lag + 1)

"""The text of a scrape. With 1,000 queues it has 27,000 lines, and writing them costs more than reading the state."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector


@dataclass
class _Family(Collector):
    metric: Metric

    def collect(self) -> Iterable[Metric]:
        return [self.metric]


async def expose(registry: CollectorRegistry) -> bytes:
    """All values are of one moment, but cycles and binds go on while they are written."""
    parts = []
    for metric in list(registry.collect()):
        await asyncio.sleep(0)
        parts.append(generate_latest(_Family(metric)))
    return b"".join(parts)

"""Gauges, read from the state at each scrape. None is stored, so none can go stale or outlive its queue."""

import time
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import NamedTuple

from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.engine.cluster.holds import Hold
from scheduler.engine.state import State
from scheduler.engine.summary import NO_QUEUE, QueueSummary, summarize
from scheduler.model.resources import in_base_units
from scheduler.model.waits import Reason
from scheduler.telemetry import catalogue
from scheduler.telemetry.catalogue import CATALOGUE, Metric

Reading = tuple[Metric, tuple[str, ...], float]


class Health(NamedTuple):
    is_leader: bool
    has_state: bool  # it leads, and has listed everything
    known: dict[str, int]
    staleness: dict[str, float]
    writes_waiting: dict[str, int]
    tainted_nodes: int = 0


class Gauges(Collector):
    def __init__(self, state: State, health: Callable[[], Health]) -> None:
        self._state, self._health = state, health
        self._version = version("berth-scheduler")

    def collect(self) -> list[GaugeMetricFamily]:
        families = {
            each.name: GaugeMetricFamily(each.name, each.help, labels=each.labels)
            for each in CATALOGUE
            if each.kind == "gauge"
        }
        for metric, labels, value in self._readings():
            families[metric.name].add_metric(labels, value)
        return list(families.values())

    def _readings(self) -> Iterator[Reading]:
        state, health = self._state, self._health()
        yield catalogue.BUILD_INFO, (self._version,), 1
        yield catalogue.LEADER, (), health.is_leader
        known = {
            "queues": len(state.queues.specs),
            "pending_pods": len(state.waiting) + len(state.assumed),
            "bound_pods": len(state.bound) - len(state.assumed),
        }
        for metric, values in (
            (catalogue.KNOWN_OBJECTS, known | health.known),
            (catalogue.WATCH_STALENESS, health.staleness),
            (catalogue.WRITES_WAITING, health.writes_waiting),
        ):
            yield from ((metric, (label,), value) for label, value in values.items())
        if health.has_state:
            yield catalogue.SHORT_GANGS, (), sum(not gang.complete and gang.is_short for gang in state.gangs.values())
            yield from _held_nodes(state)
            yield catalogue.TAINTED_NODES, (), health.tainted_nodes
            for name, summary in summarize(state).items():
                if summary.queue.is_leaf:
                    yield from _waiting(name, summary)
                if name != NO_QUEUE:
                    yield from self._amounts(name, summary)

    def _amounts(self, name: str, summary: QueueSummary) -> Iterator[Reading]:
        yield catalogue.SHARE, (name,), summary.share
        for resource in self._state.nodes.offered:
            for metric, amount in (
                (catalogue.ALLOCATED, summary.allocated.get(resource, 0)),
                (catalogue.PENDING, summary.pending.get(resource, 0)),
                (catalogue.GUARANTEED, summary.queue.guaranteed.get(resource, 0)),
                (catalogue.LIMIT, summary.queue.limit.get(resource)),
            ):
                if amount is not None:
                    yield metric, (name, resource), in_base_units(resource, amount)


def _held_nodes(state: State) -> Iterator[Reading]:
    owners: dict[str, list[Iterable[Hold]]] = {
        "preemptor": [each.holds.values() for each in state.promises if each.is_firm],
        "reservation": [each.holds.values() for each in state.promises if not each.is_firm],
        "replacement": [holds.keys() for holds in state.vacancies.values()],
        "group": [held.values() for each in state.remainders.values() for held in each.holds.values()],
    }
    for owner, groups in owners.items():
        yield catalogue.HELD_NODES, (owner,), len({hold.pod.node for holds in groups for hold in holds})


def _waiting(name: str, summary: QueueSummary) -> Iterator[Reading]:
    since = summary.earliest_arrival
    yield catalogue.OLDEST_WAITING, (name,), 0 if since is None else time.monotonic() - since
    for reason in Reason:
        yield catalogue.WAITING_PODS, (name, reason.value), summary.waiting_pods[reason]
        yield catalogue.WAITING_GANGS, (name, reason.value), summary.waiting_gangs[reason]

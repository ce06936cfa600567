"""Records the catalogue's metrics from plans and from the outcomes of binds."""

from functools import cache
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

from scheduler.engine.plan import Cause, Plan, Start
from scheduler.engine.state import State
from scheduler.model.pods import Pod
from scheduler.telemetry import catalogue
from scheduler.telemetry.catalogue import CATALOGUE

RESULTS = ("scheduled", "unschedulable", "error")


class Metrics:
    def __init__(self, state: State) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._state = state
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._counters = {
            each.name: Counter(each.name, each.help, each.labels, registry=registry)
            for each in CATALOGUE
            if each.kind == "counter"
        }
        self._histograms = {
            each.name: Histogram(each.name, each.help, each.labels, registry=registry, buckets=each.buckets)
            for each in CATALOGUE
            if each.kind == "histogram"
        }
        # Finding a series by its labels costs more than recording in it.
        self._counter = cache(self._find_counter)
        self._histogram = cache(self._find_histogram)
        for profile in state.profiles:  # rate() needs to have seen the zero
            for metric in (catalogue.REFUSALS, catalogue.RELEASES, catalogue.PREEMPTION_ATTEMPTS, catalogue.BACKFILLED):
                self._counter(metric.name, profile)
            for cause in Cause:
                self._counter(catalogue.EVICTIONS.name, profile, cause)
            for event in ("made", "started", "lapsed"):
                self._counter(catalogue.RESERVATIONS.name, profile, event)
            for result in RESULTS:
                self._counter(catalogue.ATTEMPTS.name, profile, result)
                self._histogram(catalogue.E2E.name, profile, result)
            for metric in (
                catalogue.ALGORITHM,
                catalogue.BINDING,
                catalogue.PREEMPTION_EVALUATION,
                catalogue.PREEMPTION_VICTIMS,
            ):
                self._histogram(metric.name, profile)

    def record_plan(self, plan: Plan) -> None:
        if plan.removed_queues:
            self._forget_queues(plan.removed_queues)
        if plan.seconds:  # a standby runs no cycles
            self._observe(catalogue.CYCLE, plan.seconds)
        for labels, applications in plan.applications_tried.items():
            self._observe(catalogue.APPLICATIONS_TRIED, applications, *labels)
            self._observe(catalogue.NODES_TRIED, plan.nodes_tried[labels], *labels)
        for action, seconds in plan.action_seconds.items():
            self._observe(catalogue.ACTION, seconds, action)
        for plugin, seconds in plan.plugin_seconds:
            self._observe(catalogue.PLUGIN, seconds, plugin)
        for profile, victims, seconds in plan.victim_searches:
            self._counter(catalogue.PREEMPTION_ATTEMPTS.name, profile).inc()
            self._observe(catalogue.PREEMPTION_VICTIMS, victims, profile)
            self._observe(catalogue.PREEMPTION_EVALUATION, seconds, profile)
        for labels in plan.reservations:
            self._counter(catalogue.RESERVATIONS.name, *labels).inc()
        for profile, pods in plan.backfilled.items():
            self._counter(catalogue.BACKFILLED.name, profile).inc(pods)
        for profile, pods, seconds in plan.failures:
            for _ in range(pods):
                self._record_attempt(profile, "unschedulable", seconds / pods, 0)

    def record_bind(self, start: Start, pod: Pod, result: str, now: float) -> None:
        binding = now - start.decided_at
        self._record_attempt(pod.profile, result, start.seconds / len(start.pods), binding)
        self._observe(catalogue.BINDING, binding, pod.profile)
        if result == "scheduled" and pod.queue in self._state.queues.queues:
            self._observe(catalogue.POD_LATENCY, now - pod.arrived, pod.profile, pod.queue)

    def record_release(self, profile: str) -> None:
        self._counter(catalogue.RELEASES.name, profile).inc()

    def record_eviction(self, profile: str, cause: Cause) -> None:
        self._counter(catalogue.EVICTIONS.name, profile, cause).inc()

    def record_refusal(self, profile: str) -> None:
        self._counter(catalogue.REFUSALS.name, profile).inc()

    def record_gang(self, first: Pod, now: float) -> None:
        if first.queue in self._state.queues.queues:
            self._observe(catalogue.GANG_LATENCY, now - first.arrived, first.profile, first.queue)

    def record_request(self, verb: str, status: int) -> None:
        self._counter(catalogue.API_REQUESTS.name, verb, str(status)).inc()

    def _forget_queues(self, queues: set[str]) -> None:
        self._histogram.cache_clear()
        for metric in (catalogue.POD_LATENCY, catalogue.GANG_LATENCY):
            for labels in product(self._state.profiles, queues):
                self._histograms[metric.name].remove(*labels)

    def _record_attempt(self, profile: str, result: str, deciding: float, binding: float) -> None:
        self._counter(catalogue.ATTEMPTS.name, profile, result).inc()
        self._observe(catalogue.ALGORITHM, deciding, profile)
        self._observe(catalogue.E2E, deciding + binding, profile, result)

    def _observe(self, metric: catalogue.Metric, value: float, *labels: str) -> None:
        self._histogram(metric.name, *labels).observe(value)

    def _find_counter(self, name: str, *labels: str) -> Counter:
        return self._counters[name].labels(*labels)

    def _find_histogram(self, name: str, *labels: str) -> Histogram:
        return self._histograms[name].labels(*labels) if labels else self._histograms[name]

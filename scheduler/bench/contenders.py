"""The schedulers that are measured, and where each keeps the same facts."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from prometheus_client.samples import Sample

from scheduler.bench.statistics import Latency, latency_of
from scheduler.kube.api import path_of
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.manifests import NAMESPACE
from scheduler.sandbox.schedulers import Scheduler, start_berth, start_kube_scheduler
from scheduler.telemetry import catalogue

_leases = partial(path_of, "leases", api="coordination.k8s.io/v1")
_WRITES = ("POST", "PUT", "PATCH", "DELETE")
_EXTENSION_POINTS = "scheduler_framework_extension_point_duration_seconds"


class Contender(NamedTuple):
    name: str
    scheduler_name: str
    start: Callable[[Sandbox], Scheduler]
    lease: str  # its path
    version_label: tuple[str, str]  # a metric and its label
    verb_label: tuple[str, str]  # likewise, for its requests to the API server
    histograms: dict[str, tuple[str, dict[str, str]]]  # a metric, and the labels that its series must have

    def version(self, samples: list[Sample]) -> str:
        metric, label = self.version_label
        return next(sample.labels[label] for sample in samples if sample.name == metric)

    def writes(self, samples: list[Sample]) -> float:
        metric, label = self.verb_label
        return sum(each.value for each in samples if each.name == metric and each.labels[label] in _WRITES)

    def latencies(self, samples: list[Sample]) -> dict[str, Latency]:
        found = {
            name: latency_of(
                each for each in samples if each.name == f"{metric}_bucket" and labels.items() <= each.labels.items()
            )
            for name, (metric, labels) in self.histograms.items()
        }
        return {name: latency for name, latency in found.items() if latency}


_BERTH_HISTOGRAMS = {
    "e2e": catalogue.E2E,
    "algorithm": catalogue.ALGORITHM,
    "binding": catalogue.BINDING,
    "preemption": catalogue.PREEMPTION_EVALUATION,
    "pod": catalogue.POD_LATENCY,
    "gang": catalogue.GANG_LATENCY,
    "cycle": catalogue.CYCLE,
    "action": catalogue.ACTION,
    "plugin": catalogue.PLUGIN,
}

BERTH = Contender(
    "berth",
    "berth",
    start_berth,
    _leases("berth", namespace=NAMESPACE),
    (catalogue.BUILD_INFO.name, "version"),
    (catalogue.API_REQUESTS.name, "verb"),
    {name: (metric.name, {}) for name, metric in _BERTH_HISTOGRAMS.items()},
)
KUBE_SCHEDULER = Contender(
    "kube-scheduler",
    "default-scheduler",
    start_kube_scheduler,
    _leases("kube-scheduler", namespace="kube-system"),
    ("kubernetes_build_info", "git_version"),
    ("rest_client_requests_total", "method"),
    {
        "e2e": ("scheduler_scheduling_attempt_duration_seconds", {}),
        "algorithm": ("scheduler_scheduling_algorithm_duration_seconds", {}),
        "binding": (_EXTENSION_POINTS, {"extension_point": "Bind"}),
        # It has no histogram for the search alone.
        "preemption": (_EXTENSION_POINTS, {"extension_point": "PostFilter"}),
    },
)
SCHEDULERS = {each.name: each for each in (BERTH, KUBE_SCHEDULER)}

from collections import Counter

import msgspec
import pytest

from scheduler.bench import objects
from scheduler.bench.gangs import Dialect
from scheduler.bench.realistic import dress
from scheduler.bench.results import read_result
from scheduler.bench.suite import contenders_of
from scheduler.bench.workloads import Kind, Workload
from scheduler.kube.dialects.registry import decode_declaration
from scheduler.kube.objects import PodObject
from scheduler.model.errors import BerthError
from tests.support.helm import ROOT


@pytest.mark.parametrize("body", [dict, dress])
@pytest.mark.parametrize("dialect", Dialect)
def test_each_dialect_declares_the_same_gangs(dialect, body):
    pods = [
        body(each)
        for each in objects.pod_manifests(Workload(5, 100, 3, 1, Kind.GANGS, 25, dialect), "berth")
        if each["kind"] == "Pod"
    ]
    for pod in pods:
        pod["metadata"] |= {"uid": pod["metadata"]["name"]}
    declared = [decode_declaration(msgspec.convert(pod, PodObject)) for pod in pods]
    assert not any(each.fault for each in declared)
    assert list(Counter(each.membership.gang for each in declared).values()) == [25] * 4


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        (Workload(99, 100, 1, 1, Kind.PREEMPTION), "a node for each"),
        (Workload(5, 100, 1, 1, Kind.GANGS, 30), "whole gangs"),
        (Workload(1, 100, 1, 1, Kind.LATENCY), "201 pods do not fit"),
        (Workload(1, 110, 1, 1, Kind.START), "120 pods do not fit"),
    ],
)
def test_a_workload_that_cannot_be_made_is_refused(workload, words):
    with pytest.raises(BerthError, match=words):
        workload.check_fit()


@pytest.mark.parametrize("kind", [Kind.PLAIN, Kind.ZONE_SPREAD, Kind.HOST_ANTI_AFFINITY])
def test_published_results_compare_with_the_default_workloads(kind):
    assert read_result(ROOT / "docs" / "bench" / f"{kind}.json").workload == Workload(5000, 10_000, 300, 1, kind)


def test_the_cluster_at_start_is_evenly_filled_and_mostly_foreign():
    specs = [
        pod["spec"]
        for pod in objects.filler_manifests(Workload(10, Kind.START.default_pods(10), 5, 1, Kind.START), "berth")
    ]
    assert list(Counter(spec["nodeName"] for spec in specs).values()) == [30] * 10
    assert sum(spec["schedulerName"] == "berth" for spec in specs) == 30


def test_only_workloads_without_rules_have_a_ceiling():
    assert contenders_of(Kind.GANGS) == ["berth", "kube-scheduler", "ceiling"]
    assert contenders_of(Kind.PLAIN, ["ceiling", "berth"]) == ["berth", "ceiling"]
    with pytest.raises(BerthError, match="one of berth, kube-scheduler, and not 'ceiling'"):
        contenders_of(Kind.ZONE_SPREAD, ["ceiling"])

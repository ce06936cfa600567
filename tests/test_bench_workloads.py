from collections import Counter

import msgspec
import pytest

from scheduler.bench.gangs import Dialect
from scheduler.bench.results import read_result
from scheduler.bench.workloads import Kind, Workload
from scheduler.kube.dialects.registry import decode_declaration
from scheduler.kube.objects import PodObject
from scheduler.model.errors import BerthError
from tests.support.helm import ROOT


@pytest.mark.parametrize("dialect", Dialect)
def test_each_dialect_declares_the_same_gangs(dialect):
    pods = [
        each for each in Workload(5, 100, 3, 1, Kind.GANGS, 25, dialect).pod_manifests("berth") if each["kind"] == "Pod"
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
    ],
)
def test_a_workload_that_cannot_be_made_is_refused(workload, words):
    with pytest.raises(BerthError, match=words):
        workload.check_fit()


@pytest.mark.parametrize("kind", [Kind.PLAIN, Kind.ZONE_SPREAD, Kind.HOST_ANTI_AFFINITY])
def test_published_results_compare_with_the_default_workloads(kind):
    assert read_result(ROOT / "docs" / "bench" / f"{kind}.json").workload == Workload(5000, 10_000, 300, 1, kind)

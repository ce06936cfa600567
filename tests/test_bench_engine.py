from random import Random

import pytest

from scheduler.bench.engine import cluster, differing_pods, like_gangs, measure_engine
from scheduler.model.errors import BerthError


def test_every_case_is_measured():
    figures = measure_engine(nodes=200, pods=610, seed=1)
    assert len(figures) == 10 and all(figure > 0 for figure in figures.values())


def test_a_backlog_that_does_not_fit_gives_no_figure():
    with pytest.raises(BerthError, match="found no room"):
        measure_engine(nodes=2, pods=600, seed=1)


def test_the_work_is_what_its_labels_say():
    assert len(cluster(1, 1000, Random(1)).queues.specs) == 1000
    assert len({pod.requests for pod in differing_pods(1000, Random(1))}) == 1000
    assert len({(pod.membership, pod.requests) for pod in like_gangs(1000, 20, Random(1))}) == 50

"""How the cache follows other schedulers' pending pods."""

import pytest

from scheduler.model.foreign import UNWEIGHED
from tests.support.caches import new_cache, raw, stored
from tests.support.objects import foreign, pod
from tests.support.rivals import rival

RIVAL = stored(rival("rival", 1), "uid")


def relist_without_it(cache):
    cache.pending.begin_list()
    cache.pending.end_list()


@pytest.mark.parametrize(
    "end",
    [
        lambda cache: cache.on_pending_pod(RIVAL, "DELETED"),
        lambda cache: cache.on_bound_pod(raw(stored(foreign("rival", "n1", 1), "uid")), False),
        relist_without_it,
    ],
)
def test_a_pod_is_counted_once_until_either_stream_or_a_relist_shows_its_end(end):
    cache = new_cache()
    cache.on_pending_pod(stored(pod("ours", 1), "ours"), "ADDED")
    cache.on_pending_pod(RIVAL, "ADDED")
    cache.on_pending_pod(RIVAL, "MODIFIED")
    assert list(cache.contention.pending.shapes.values()) == [1]
    end(cache)
    assert not cache.contention.pending.shapes and not cache.contention.pending.pods


def test_a_pod_that_cannot_be_read_is_taken_to_compete():
    cache = new_cache()
    cache.on_pending_pod(stored(rival("odd", asks={"memory": "-1"}), "uid"), "ADDED")
    assert cache.contention.pending.shapes == {UNWEIGHED: 1}

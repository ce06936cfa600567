"""JSON that Python's parsers refuse, and objects with values that Berth cannot use."""

import json
import random

import msgspec
import pytest

from scheduler.kube.decoding import DEEPEST, decode_plain, decoder, repair
from scheduler.kube.dialects.ownership import is_ours
from scheduler.kube.objects import Identified
from scheduler.model.nodes import CORDON
from tests.support.caches import new_cache, raw, stored
from tests.support.objects import budget, node, pod
from tests.support.odd_json import YEAR_ZERO, nested


def test_only_what_is_too_deep_is_lost_whatever_the_strings_hold():
    chance = random.Random(1)

    def text():
        return "".join(chance.choices(["[", "}", '"', "\\", "\\ud800", "é", "😀"], k=chance.randrange(5)))

    def build(depth, deepest):
        """A value, and what should be left of it."""
        if depth > deepest:
            return (leaf := text()), leaf
        (inner, left), key, other = build(depth + 1, deepest), text(), text()
        pair = ([other, inner], [other, left]) if chance.random() < 0.5 else ({key: inner}, {key: left})
        return pair if depth <= DEEPEST else (pair[0], None)

    for _ in range(50):
        values, expected = zip(*(build(2, chance.randrange(90, 110)) for _ in range(3)), strict=True)
        assert decode_plain(json.dumps(values, ensure_ascii=chance.random() < 0.5).encode()) == list(expected)


@pytest.mark.parametrize("odd", [bytes(nested()), b"[" * 10**5 + b"]" * 10**5, b'"\xff"', b'"\\ud800"', b'"\\uDC00x"'])
def test_a_typed_decoder_reads_past_an_odd_field(odd):
    text = b'{"before":%s,"metadata":{"name":"a\xff"},"after":%s}' % (odd, odd)
    assert decoder(Identified)(text).metadata.name == "a\ufffd"


def test_broken_json_stays_broken():
    with pytest.raises(msgspec.DecodeError):
        msgspec.json.decode(repair(b"[" * 10**5))


def test_a_deep_owner_can_be_searched_for_its_templates():
    spec = {"deep": nested(900), "template": {"schedulerName": "berth", "containers": []}}
    owner = decode_plain(raw({"metadata": {"uid": "u"}, "spec": spec}))
    assert is_ours({"metadata": {"ownerReferences": [{"controller": True, "uid": "u"}]}}, ["berth"], owner)


def test_a_budget_that_cannot_be_read_allows_no_eviction_in_its_namespace():
    cache = new_cache()
    for name in ("default", "other"):
        cache.on_bound_pod(raw(stored(pod("p", nodeName="n1", namespace=name), name)), False)
    (stream,) = (each for each in cache.built_in if each.stream.plural == "poddisruptionbudgets")
    odd = budget("b", {"app": "a"}, keeps=0, of=5) | {"status": {"disruptionsAllowed": "five"}}
    stream.on_object(raw(stored(odd, "b")), False)
    budgets = cache.state.budgets
    assert {uid: budgets.covering(each) for uid, each in cache.state.bound.items()} == {
        "default": ("default/b",),
        "other": (),
    }
    assert budgets.allowed == {"default/b": 0}


def test_a_node_that_cannot_be_read_keeps_its_labels_and_offers_nothing():
    cache = new_cache()
    cache.nodes.on_object(raw(stored(node("n1", "-8", labels={"zone": "a"}), "node")), False)
    known = cache.nodes.objects.get(("", "n1"))
    assert (known.labels["zone"], known.taints, cache.state.nodes.offered) == ("a", (CORDON,), {})


def test_a_bound_pod_keeps_the_room_of_a_resize_that_can_no_longer_be_read():
    cache, running = new_cache(), stored(pod("p", cpu=1, nodeName="n1"), "uid")
    for cpu in ("4", "-1"):
        status = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
        cache.on_bound_pod(raw(running | {"status": status}), False)
        assert cache.state.nodes.used["n1"]["cpu"] == 4000


def test_another_schedulers_nominee_keeps_its_room_though_it_cannot_be_read_in_full():
    cache, status = new_cache(), {"nominatedNodeName": "n1", "startTime": YEAR_ZERO}
    cache.on_pending_pod(stored(pod("p", 1, schedulerName="other"), "uid") | {"status": status}, "ADDED")
    assert dict(cache.state.nominations.pods["uid"].requests)["nvidia.com/gpu"] == 1

import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from scheduler.bench.realistic import dress
from scheduler.kube.objects import PodObject
from scheduler.kube.pod_json import read_pod, trim_pod
from scheduler.kube.pods import decode_pod
from scheduler.model.resources import parse_thousandths, parse_totals, to_quantity
from scheduler.model.selectors import selector_of
from tests.differential.clusters import Generator
from tests.support.objects import container, pod, spread


def decode(manifest):
    return decode_pod(msgspec.convert(manifest, PodObject), {"berth"})


def resized(spec, actual, allocated, *conditions):
    status = {"name": "main", "resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}
    return pod("p", cpu=spec, nodeName="n") | {"status": {"containerStatuses": [status], "conditions": conditions}}


@given(
    st.decimals(0, 10**6, places=3),
    st.sampled_from(["", "m", "u", "n", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E-2"]),
)
def test_quantities_agree_with_the_official_client(number, suffix):
    text = f"{number:f}{suffix}"
    assert parse_thousandths(text) == math.ceil(parse_quantity(text) * 1000)


@given(st.sampled_from(["cpu", "memory", "x.io/y"]), st.integers(0, 2**70), st.sampled_from([1, 1000, 2**20]))
def test_quantities_round_trip(resource, number, unit):
    assert parse_totals({resource: to_quantity(resource, number * unit)}) == {resource: number * unit}


@pytest.mark.parametrize("text", ["", "NaN", "-1", "1 Gi", "1gi", "1KB", "Gi", "1e", "\N{ARABIC-INDIC DIGIT THREE}"])
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_thousandths(text)


def test_an_absurd_exponent_is_not_computed():
    assert parse_thousandths("1e999999999") == 10**103


@pytest.mark.parametrize(
    ("manifest", "millicores"),
    [
        (pod("p", cpu=1, resources={"requests": {"cpu": "3"}}, overhead={"cpu": "1"}), 4000),
        (pod("p", containers=[container("a", 1), container("b", 2)], initContainers=[container("i", 2)]), 3000),
        (pod("p", cpu=1, initContainers=[container("i", 2), container("j", 4)], overhead={"cpu": "250m"}), 4250),
        (pod("p", cpu=3, initContainers=[container("s", 2, restartPolicy="Always")]), 5000),
        (resized(2, "6", "2"), 6000),
        (resized(2, "2", "4"), 4000),
        (resized(8, "2", "2", {"type": "PodResizePending", "reason": "Deferred"}), 8000),
        (resized(8, "2", "2", {"type": "PodResizePending", "reason": "Infeasible"}), 2000),
    ],
)
def test_the_request_formula(manifest, millicores):
    assert dict(decode(manifest).requests) == {"cpu": millicores, "pods": 1}


def test_spread_takes_match_label_keys_from_the_pod():
    """API servers before 1.34 leave that to the scheduler."""
    constraints = spread({"app": "x"}, matchLabelKeys=["version", "absent"])
    (rule,) = decode(pod("p", labels={"version": "2"}, topologySpreadConstraints=constraints)).pod_rules.spread
    assert rule.query.all_of[0].selector == selector_of({"app": "x", "version": "2"})


def test_like_pods_share_what_was_decoded():
    first, second = (decode(pod(name, 1, nodeSelector={"a": "b"}, gang="g", minimum=2)) for name in "ab")
    assert (
        first.requests is second.requests
        and first.node_rules is second.node_rules
        and first.membership is second.membership
    )


@pytest.mark.parametrize("text", ["", "-1", "2.0", "1e3", "100001", "9" * 5000, "\x1b[2J", "\N{SUPERSCRIPT TWO}"])
def test_a_bad_minimum_is_quoted_briefly_and_as_text(text):
    message = decode(pod("p", gang="g", minimum=text)).fault.message
    assert "min-members" in message and message.isprintable() and len(message) < 200


def test_a_minimum_may_have_the_spaces_that_templates_leave():
    assert decode(pod("p", gang="g", minimum=" 4\n")).membership.minimum == 4


@pytest.mark.parametrize("seed", range(5))
def test_a_trimmed_pod_reads_as_the_whole_one(seed):
    generator = Generator(seed)
    objects = [*generator.cluster(), *(generator.probe(f"p{index}")[0] for index in range(50))]
    for whole in [dress(pod("dressed-1")), *(each for each in objects if each["kind"] == "Pod")]:
        raw = msgspec.json.encode(whole)
        assert msgspec.convert(trim_pod(raw), PodObject) == read_pod(raw)
        assert all("image" not in each for each in trim_pod(raw)["spec"]["containers"])


def test_a_pod_that_cannot_be_read_is_not_trimmed():
    odd = pod("p", priority="high")
    assert trim_pod(msgspec.json.encode(odd)) == odd

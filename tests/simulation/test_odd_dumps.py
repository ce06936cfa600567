"""One odd object in a dump of a cluster does not stop the simulation."""

import msgspec
import pytest

from tests.support.objects import foreign, node, pod
from tests.support.odd_json import YEAR_ZERO, managed, nested
from tests.support.operators import VOLCANO, member, pod_group
from tests.support.simulating import by_pod, simulated
from tests.support.volumes import claim


def dump(*manifests):
    def stored(manifest):
        marks = {
            "uid": manifest["metadata"]["name"],
            "resourceVersion": "1",
            "creationTimestamp": "2020-01-01T00:00:00Z",
        }
        return manifest | {"metadata": manifest["metadata"] | marks}

    return msgspec.json.encode({"kind": "List", "items": list(map(stored, manifests))}).decode()


@pytest.mark.parametrize(("depth", "lead"), [(600, ""), (950, ""), (9990, ""), (950, "# YAML\n")])
def test_what_is_nested_deeply_is_simulated_as_usual(depth, lead):
    deep = [managed(each, nested(depth)) for each in (node("n", 8), foreign("f", "n", 8), claim("c", "fast"))]
    group = pod_group(VOLCANO, "g", minMember=1, unknown=nested(depth))
    report = simulated(text=lead + dump(*deep, group, member("m", VOLCANO, "g"), pod("late", 1)))
    assert (by_pod(report["starts"]), set(by_pod(report["waits"], "reason"))) == ({"m": "n"}, {"late"})


def test_what_cannot_be_read_is_named_and_keeps_its_room():
    odd = {"status": {"startTime": YEAR_ZERO}}
    manifests = [node("n", 8), node("bad", "-8"), foreign("f", "n", 8) | odd, pod("odd") | odd, claim("c", "a", "-1")]
    report = simulated(text=dump(*manifests, pod("late", 1), pod("small")))
    assert (by_pod(report["starts"]), set(by_pod(report["waits"], "reason"))) == ({"small": "n"}, {"late"})
    assert "startTime" in by_pod(report["leftOut"], "message")["odd"]
    for name in ("the Node bad", "the PersistentVolumeClaim default/c", "the Pod default/f"):
        assert any(name in note for note in report["notes"])

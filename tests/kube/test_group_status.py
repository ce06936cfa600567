"""What Berth writes to a PodGroup, and to which."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.kube.dialects.base import Counts
from scheduler.kube.dialects.ownership import is_ours, waiting_owner_path
from scheduler.kube.dialects.registry import BY_API
from tests.support.operators import NATIVE, PLUGINS, VOLCANO, owned, pod_group, pytorch_job, training_operator

NOW = "2030-01-01T00:00:00Z"


def patch_for(api, status, counts):
    body = pod_group(api, "g") | {"status": status}
    body["metadata"]["resourceVersion"] = "7"
    return BY_API[api.partition("/")[0]].status_patch(body, counts, 2, NOW)


@pytest.mark.parametrize(
    ("api", "present", "counts", "phase"),
    [
        (VOLCANO, None, Counts(), "Inqueue"),
        (VOLCANO, "Pending", Counts(pending=2), "Inqueue"),
        (VOLCANO, "Inqueue", Counts(pending=1, running=1), None),
        (VOLCANO, "Inqueue", Counts(running=1, succeeded=1), "Running"),
        (VOLCANO, "Running", Counts(pending=2), None),
        (VOLCANO, "Running", Counts(failed=2), None),
        (VOLCANO, "Running", Counts(running=1, succeeded=2), None),
        (VOLCANO, "Running", Counts(succeeded=2), "Completed"),
        (VOLCANO, "Completed", Counts(), None),
        (PLUGINS, None, Counts(pending=1), "Pending"),
        (PLUGINS, None, Counts(running=2), "Running"),
        (PLUGINS, "Running", Counts(pending=1, running=1, failed=1), None),
        (PLUGINS, "Running", Counts(succeeded=1, failed=1), "Failed"),
        (PLUGINS, "Failed", Counts(succeeded=2, failed=1), "Finished"),
        (PLUGINS, "Scheduling", Counts(running=2), None),
    ],
)
def test_the_phase(api, present, counts, phase):
    status = {"phase": phase, "running": counts.running, "succeeded": counts.succeeded, "failed": counts.failed}
    expected = phase and {"metadata": {"resourceVersion": "7"}, "status": status}
    assert patch_for(api, present and {"phase": present}, counts) == expected


@pytest.mark.parametrize(
    ("api", "kind"), [(NATIVE, "PodGroupInitiallyScheduled"), ("scheduling.k8s.io/v1alpha2", "PodGroupScheduled")]
)
def test_the_native_condition_is_set_beside_the_others(api, kind):
    status = {"conditions": [{"type": "DisruptionTarget", "status": "False"}, {"type": kind, "status": "False"}]}
    assert patch_for(api, status, Counts(pending=1, running=1)) is None
    conditions = patch_for(api, status, Counts(running=2))["status"]["conditions"]
    assert [(each["type"], each["status"]) for each in conditions] == [("DisruptionTarget", "False"), (kind, "True")]


@pytest.mark.parametrize(("api", "most"), [(PLUGINS, 4), (VOLCANO, 3), (NATIVE, 1)])
@given(history=st.lists(st.builds(Counts, *[st.integers(0, 2)] * 4), min_size=10))
def test_writes_are_bounded_whatever_the_pods_do(api, most, history):
    written = [None]
    for counts in history:
        if patch := patch_for(api, written[-1], counts):
            written.append(patch["status"])
    assert len(written) - 1 <= most


def volcano_job(scheduler, *of_tasks):
    tasks = [{"template": {"spec": {"containers": [], "schedulerName": each}}} for each in of_tasks]
    return pytorch_job() | {"spec": {"schedulerName": scheduler, "tasks": tasks}}


@pytest.mark.parametrize(
    ("profiles", "owner", "expected"),
    [
        (["berth", "volcano"], None, False),
        (["berth"], pytorch_job(), True),
        (["berth"], pytorch_job("a-namesake-has-another-uid"), False),
        (["berth"], pytorch_job(scheduler=""), False),
        (["berth", "volcano"], pytorch_job(scheduler=""), True),
        (["berth", "volcano"], pytorch_job(scheduler="other"), False),
        (["berth"], volcano_job("berth", "", ""), True),
        (["berth"], volcano_job("berth", "", "volcano"), False),
        (["berth"], volcano_job("berth"), False),
    ],
)
def test_whose_group_it_is(profiles, owner, expected):
    assert is_ours(training_operator(VOLCANO)[0], profiles, owner) is expected


@pytest.mark.parametrize(
    ("api", "kind", "path"),
    [
        ("kubeflow.org/v1", "PyTorchJob", "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs/o"),
        ("batch.volcano.sh/v1alpha1", "Job", "/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs/o"),
        ("batch/v1", "Job", None),
        ("v1", "Secret", None),
        ("kubeflow.org/v2beta1", "MPIJob", None),
    ],
)
def test_only_owners_that_wait_are_read(api, kind, path):
    assert waiting_owner_path(*owned(api, kind, "o", pod_group(VOLCANO, "g"))) == path

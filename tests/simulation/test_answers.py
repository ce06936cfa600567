import copy

import pytest

from scheduler.model import names
from scheduler.sandbox import manifests
from tests.support.objects import HOST, anti_affinity, gang, node, pod, pods, queue
from tests.support.simulating import by_pod, simulated
from tests.support.volumes import by_hand, claim_spec, mounting, volume

STORED = {"resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}


def thing(api, kind, name, **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def workload(kind, pod_spec=None, status=None, **spec):
    template = {"metadata": {"labels": {"app": "w"}}, "spec": manifests.pod_spec({"cpu": 1}, **pod_spec or {})}
    return thing(
        "batch/v1" if kind == "Job" else "apps/v1", kind, "w", spec=spec | {"template": template}, status=status
    )


def stored(manifest, **metadata):
    manifest = copy.deepcopy(manifest)
    manifest["metadata"] |= STORED | {"uid": f"uid-{manifest['metadata']['name']}"} | metadata
    return manifest


def child(kind, name, phase="Running", owner="w", **labels):
    reference = {"kind": kind, "name": owner, "uid": f"uid-{owner}", "controller": True}
    return stored(pod(name, nodeName="n", labels=labels), ownerReferences=[reference]) | {"status": {"phase": phase}}


REPLICA = child("ReplicaSet", "w-abc-x", owner="w-abc", **{"pod-template-hash": "abc"})
INDEXED = {"completionMode": "Indexed", "parallelism": 3, "completions": 9}


@pytest.mark.parametrize(
    ("objects", "names"),
    [
        ([workload("Job")], "w-0"),
        ([workload("Job", parallelism=5, completions=2)], "w-0 w-1"),
        ([workload("Job", suspend=True)], ""),
        ([workload("Job", status={"conditions": [{"type": "Failed", "status": "True"}]})], ""),
        ([workload("Job", parallelism=2), child("Job", "w-0"), child("Job", "x", "Failed")], "w-1"),
        ([workload("Job", parallelism=2), child("Job", "x", "Succeeded")], ""),
        ([stored(workload("Job"), uid="another"), child("Job", "x")], "w-0"),
        (
            [
                workload("Job", status={"succeeded": 3, "completedIndexes": "0-1,3"}, **INDEXED),
                child("Job", "x", **{"batch.kubernetes.io/job-completion-index": "4"}),
            ],
            "w-2 w-5",
        ),
        ([workload("Deployment", replicas=2), REPLICA], "w-0"),
        ([workload("Deployment", replicas=2), child("Deployment", "x")], "w-0"),
        ([workload("ReplicaSet", replicas=2)], "w-0 w-1"),
        ([workload("StatefulSet", replicas=3), child("StatefulSet", "w-0")], "w-1"),
        ([workload("StatefulSet", replicas=2, podManagementPolicy="Parallel", ordinals={"start": 4})], "w-4 w-5"),
    ],
)
def test_workloads_add_the_pods_that_they_lack(objects, names):
    assert list(by_pod(simulated(node("n"), objects)["starts"])) == names.split()


def test_a_deployment_and_its_replica_set_count_once():
    owner = {"kind": "Deployment", "name": "w", "uid": "uid-w", "controller": True}
    replica_set = stored(workload("ReplicaSet", replicas=2), name="w-abc", uid="uid-w-abc", ownerReferences=[owner])
    (entry,) = simulated(node("n"), replica_set, stored(workload("Deployment", replicas=2)), REPLICA)["starts"]
    assert (entry["owner"], len(entry["pods"])) == ("deployment/w", 1)


@pytest.mark.parametrize(
    "spec",
    [
        {"hostNetwork": True, "containers": [{"ports": [{"containerPort": 80}]}]},
        {"initContainers": [{"resources": {"limits": {"memory": "200Gi"}}}]},
        {"resources": {"limits": {"memory": "200Gi"}}},
        {"affinity": anti_affinity({"job-name": "w"}, HOST)},
    ],
)
def test_defaults_that_keep_pods_apart(spec):
    report = simulated(node("n"), workload("Job", spec, parallelism=2))
    assert (by_pod(report["starts"]), by_pod(report["waits"], "reason")) == ({"w-0": "n"}, {"w-1": "Unschedulable"})


def test_match_label_keys_narrow_a_term():
    rule = anti_affinity({}, matchLabelKeys=["run"])
    report = simulated(node("n"), [pod(name, labels={"run": name[0]}, affinity=rule) for name in ("a1", "a2", "b1")])
    assert list(by_pod(report["waits"])) == ["a2"]


def test_new_pods_come_after_existing_ones_and_in_the_order_written():
    report = simulated(
        node("n", 2), pod("c", 1), pod("b", 1), stored(pod("z", 1), creationTimestamp="2099-01-01T00:00:00Z")
    )
    assert by_pod(report["starts"], "new") == {"c": True, "z": False}


@pytest.mark.parametrize(("policy", "victims"), [("PreemptLowerPriority", {"low": "priority"}), ("Never", {})])
def test_priority_comes_from_the_class(policy, victims):
    urgent = thing("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=10, preemptionPolicy=policy)
    report = simulated(
        node("n", 1), stored(pod("low", 1, nodeName="n")), pod("p", 1, priorityClassName="urgent"), urgent
    )
    assert by_pod(report["evictions"], "reason") == victims
    assert by_pod(report["starts"]) == ({"p": "n"} if victims else {})


@pytest.mark.parametrize("terms", [{"minAvailable": 2}, {"minAvailable": "50%"}, {"maxUnavailable": "1"}])
def test_a_written_budget_is_spent_once(terms):
    kept = thing("policy/v1", "PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"app": "low"}}, **terms})
    low = [stored(each) for each in pods("low", 3, 1, nodeName="n", labels={"app": "low"})]
    report = simulated(node("n", 3), kept, low, pods("high", 3, 1, priority=5))
    assert [len(by_pod(report[each])) for each in ("starts", "evictions", "waits")] == [1, 1, 2]


def test_a_later_object_replaces_an_earlier_one():
    cluster = [node("n", 8), queue("default", limit={manifests.GPU: 2}), gang("g", 4, 1)]
    assert set(by_pod(simulated(cluster)["waits"], "reason").values()) == {"QueueLimit"}
    assert len(by_pod(simulated(cluster, queue("default"))["starts"])) == 4


def test_a_renamed_copy_is_another_object():
    original = stored(pod("p"))
    report = simulated(node("n"), original, stored(original, name="q"))
    assert by_pod(report["starts"], "new") == {"p": False, "q": True}


def test_each_claim_of_a_stateful_set_takes_a_volume():
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec("local")}]
    both = workload("StatefulSet", replicas=2, podManagementPolicy="Parallel", volumeClaimTemplates=claims)
    report = simulated(node("n"), by_hand("local"), volume("v", "local") | {"status": None}, both)
    assert (list(by_pod(report["starts"])), list(by_pod(report["waits"]))) == (["w-0"], ["w-1"])


def test_no_waiting_pod_is_dropped():
    others = [pod("a", schedulerName=None), pod("b", priorityClassName="x"), pod("c", schedulingGates=[{"name": "g"}])]
    report = simulated(others)
    why = by_pod(report["leftOut"], "message")
    assert "scheduler default-scheduler" in why["a"] and "no PriorityClass x" in why["b"]
    assert by_pod(report["waits"], "reason") == {"c": "SchedulingGated"}
    assert "no nodes" in report["notes"][0]


def test_a_claim_that_is_applied_again_stays_bound():
    claim = thing("v1", "PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteOnce"]})
    bound = stored(claim, annotations={"pv.kubernetes.io/bind-completed": "yes"})
    bound["spec"]["volumeName"] = "v"
    user = pod("p", volumes=mounting("data"))
    report = simulated(node("n"), thing("v1", "PersistentVolume", "v"), bound, claim, user)
    assert by_pod(report["starts"]) == {"p": "n"}


def test_a_node_that_is_given_a_label_keeps_its_room_and_other_labels():
    labelled = thing("v1", "Node", "n") | {"metadata": {"name": "n", "labels": {"new": "b"}}}
    picky = pod("p", 8, nodeSelector={"old": "a", "new": "b"})
    assert by_pod(simulated(stored(node("n", 8, labels={"old": "a"})), labelled, picky)["starts"]) == {"p": "n"}


def test_a_pod_that_is_applied_again_is_replaced_only_if_it_waits():
    cluster = [node("n", 3), stored(pod("runs", 2, nodeName="n")), stored(pod("waits", 2))]
    report = simulated(cluster, pod("runs", 2), pod("waits", 1))
    assert by_pod(report["starts"]) == {"waits": "n"}
    assert report["notes"] == ["Pod default/runs has a node already, and stays as it is"]


def test_a_made_up_name_is_not_one_that_a_stateful_set_needs():
    report = simulated(node("n"), workload("Job"), workload("StatefulSet"))
    assert by_pod(report["starts"], "owner") == {"w-0": "statefulset/w", "w-1": "job/w"}


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (workload("Job", status={"conditions": [{"type": "Complete", "status": "True"}]}), "remove its `status`"),
        (workload("Job", {"nodeName": "n"}), "sets `nodeName`"),
    ],
)
def test_a_job_that_shows_nowhere_has_a_note(job, words):
    (note,) = simulated(node("n"), job)["notes"]
    assert words in note


def test_broken_queues_are_noted_and_the_rest_goes_on():
    report = simulated(node("n"), queue("a", parent="gone"), stored(queue("b", minRuntime="soon")), pod("p"))
    assert [note.partition(":")[0] for note in report["notes"]] == ["Queue a is broken", "Queue b is broken"]
    assert by_pod(report["starts"]) == {"p": "n"}


def test_a_gang_of_two_new_jobs_keeps_its_turn():
    jobs = [manifests.job({"name": name}, 1, {names.MIN_MEMBERS: "2"}, manifests.pod_spec({"cpu": 1})) for name in "ab"]
    for each in jobs:
        each["spec"]["template"]["metadata"]["labels"] = {names.GANG: "x"}
    report = simulated(node("n", cpu=2), jobs, pod("later", cpu=1))
    assert list(by_pod(report["waits"])) == ["later"]

"""`berth simulate` against what the scheduler then does."""

import json

from scheduler.model.waits import split_message
from scheduler.sandbox import manifests
from scheduler.sandbox.manifests import GPU
from tests.support.objects import gang, node, pod, pods, queue
from tests.support.simulating import by_pod
from tests.support.steps import BOUND


def test_the_simulation_foretells_the_scheduler(world, cli, tmp_path):
    world.create([node(f"n{size}", size) for size in (8, 6, 4, 3)], queue("vision"), queue("speech", limit={GPU: 1}))
    world.create(gang("kept", 2, 3, namespace="vision"), gang("lent", 2, 4, namespace="vision"))
    world.expect({"kept-*": BOUND, "lent-*": BOUND})
    world.stop()
    before = world.pods()
    coming = [
        queue("product", guaranteed={GPU: 8}),
        *gang("owed", 1, 8, namespace="product"),
        *gang("capped", 2, 1, namespace="speech"),
        *gang("huge", 2, 16, namespace="vision"),
        pod("few", gang="few", minimum=2, namespace="vision"),
        pod("small", 1, namespace="speech"),
    ]
    (tmp_path / "new.json").write_text(json.dumps(coming))
    tried = cli("simulate", "--live", "-f", tmp_path / "new.json", "-o", "json")
    assert world.pods() == before

    world.create(coming)
    reports = [tried, cli("simulate", "--live", "-o", "json")]
    for form in ("yaml", "json"):
        (tmp_path / "dump").write_text(world.sandbox.kubectl("get", "nodes,pods,queues.berth.dev", "-A", "-o", form))
        reports.append(cli("simulate", "-f", tmp_path / "dump", "-o", "json", kubeconfig=tmp_path / "missing"))
    assert reports[1] == reports[2] == reports[3]
    assert set(by_pod(tried["starts"])) == {"owed-0", "small"}
    assert set(by_pod(tried["evictions"], "reason").values()) == {"reclaim"}
    assert set(by_pod(tried["waits"], "reason").values()) == {"QueueLimit", "Unschedulable", "WaitingForGang"}

    def check():
        after = world.pods()
        events = world.client.get("/api/v1/namespaces/vision/events", {"fieldSelector": "reason=Preempted"})["items"]
        told = {each["involvedObject"]["name"]: each["message"] for each in events}
        for report in reports[:2]:
            started = {name: seen.node for name, seen in after.items() if seen.node and name not in before}
            assert by_pod(report["starts"]) == started
            assert by_pod(report["evictions"], "message") == {name: told[name] for name in before.keys() - after.keys()}
            waiting = {name: seen for name, seen in after.items() if not seen.node}
            assert by_pod(report["waits"], "reason") == {name: seen.reason for name, seen in waiting.items()}
            for name, message in by_pod(report["waits"], "message").items():  # a condition's counts are not kept up
                assert split_message(message)[::2] == split_message(waiting[name].message)[::2]

    world.start()
    world.eventually(check)


def test_a_job_that_has_its_pods_adds_none(world, cli, tmp_path):
    job = manifests.job({"name": "train", "namespace": "default"}, 2, {}, manifests.pod_spec({GPU: 1}))
    world.create(node("n", 8), job)
    world.expect({"train-*": {BOUND: 2}})
    job["spec"] |= {"parallelism": 3, "completions": 3}
    (tmp_path / "job.json").write_text(json.dumps(job))
    assert by_pod(cli("simulate", "--live", "-f", tmp_path, "-o", "json")["starts"]) == {"train-0": "n"}


def test_a_pod_and_a_node_that_exist_keep_their_state(world, cli, tmp_path):
    world.create(node("n", 8), pod("runs", 6))
    world.expect({"runs": BOUND})
    labelled = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": {"pool": "a"}}}
    (tmp_path / "a.json").write_text(
        json.dumps([labelled, pod("runs", 6), pods("p", 2, 2, nodeSelector={"pool": "a"})])
    )
    assert by_pod(cli("simulate", "--live", "-f", tmp_path, "-o", "json")["starts"]) == {"p-0": "n"}


def test_missing_permissions_are_named(sandbox, cli):
    nobody = sandbox.write_kubeconfig("nobody", sandbox.kubectl("create", "token", "default").strip())
    (line,) = cli("simulate", "--live", "--kubeconfig", nobody, status=1).splitlines()
    assert "permission to list" in line and "nodes, pods, queues.berth.dev" in line

"""Jobs, StatefulSets and Deployments under their real controllers, each a gang by the one annotation."""

from datetime import UTC, datetime, timedelta

from scheduler.kube.api import path_of
from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.client import collection_of
from tests.support.live_world import eventually
from tests.support.objects import node, replicated
from tests.support.steps import BOUND, GONE, INCOMPLETE, NO_ROOM, End, Says


def job(name, size, minimum, **spec):
    metadata = {"name": name, "namespace": "default"}
    manifest = manifests.job(metadata, size, {names.MIN_MEMBERS: str(minimum)}, manifests.pod_spec({"cpu": 1}))
    manifest["spec"] |= spec
    return manifest


def gang_of_three(kind, name, replicas=3, **spec):
    return replicated(kind, name, replicas, {"cpu": 1}, {names.MIN_MEMBERS: "3"}, **spec)


def change(world, manifest, **spec):
    world.client.send("PATCH", f"{collection_of(manifest)}/{manifest['metadata']['name']}", {"spec": spec})


def roll(world, manifest, size):
    change(world, manifest, template={"metadata": {"labels": {"version": "2"}}})

    def check():
        pods = world.client.get(path_of("pods"))["items"]
        seen = [(each["metadata"]["labels"].get("version"), each["status"]["phase"]) for each in pods]
        assert seen == [("2", "Running")] * size

    eventually(check)


def test_jobs_retry_a_member_and_complete(world):
    world.create(node("n1", cpu=4), job("plain", 2, 2), job("indexed", 2, 2, completionMode="Indexed"))
    world.expect({"*": {BOUND: 4}})
    failed = {next(name for name in world.pods() if name.startswith(prefix)) for prefix in ("plain", "indexed")}
    for name in failed:
        End(name, "Failed").run(world)
    world.expect({"plain-*": {BOUND: 3}, "indexed-*": {BOUND: 3}})  # after the controller's back-off of 10 s
    for name in world.pods().keys() - failed:
        End(name).run(world)
    world.sandbox.kubectl("wait", "job/plain", "job/indexed", "--for=condition=Complete", "--timeout=60s")


def test_resumed_jobs_start_whole_again(world):
    jobs = [job("plain", 3, 3), job("indexed", 3, 3, completionMode="Indexed")]
    world.create(node("n1", cpu=6), jobs)
    world.expect({"*": {BOUND: 6}})
    for each in jobs:
        change(world, each, suspend=True)
    world.expect({"*": GONE})
    world.delete("Node", "n1")
    world.create(node("small", cpu=2))
    for each in jobs:
        change(world, each, suspend=False)
    world.expect({"*": {NO_ROOM: 6}})
    world.create(node("n2", cpu=4))
    world.expect({"*": {BOUND: 6}})


def test_controllers_that_cannot_reach_the_minimum_are_named(world):
    jobs = [job("job-plain", 3, 3, parallelism=2), job("job-indexed", 3, 3, parallelism=2, completionMode="Indexed")]
    world.create(node("n1"), jobs, gang_of_three("StatefulSet", "ordered"))
    world.expect({"job-*": {INCOMPLETE: 4}, "ordered-*": Says(INCOMPLETE, "podManagementPolicy: Parallel")})
    world.expect({"job-*": Says(INCOMPLETE, "parallelism")})
    for each in jobs:
        change(world, each, parallelism=3)
    world.expect({"job-*": {BOUND: 6}})


def test_a_parallel_stateful_set_scales_and_rolls(world, cli):
    manifest = gang_of_three("StatefulSet", "db", podManagementPolicy="Parallel")
    world.create(node("n1", cpu=2), manifest)
    world.expect({"db-*": {NO_ROOM: 3}})
    assert cli("explain", "statefulset/db", "-o", "json")["gang"]["waiting"] == 3
    world.create(node("n2", cpu=2))
    world.expect({"db-*": {BOUND: 3}})
    change(world, manifest, replicas=5)
    world.expect({"db-*": {BOUND: 4, NO_ROOM: 1}})
    change(world, manifest, replicas=3)
    world.expect({"db-*": {BOUND: 3}})
    roll(world, manifest, 3)


def test_a_deployment_scales_and_rolls_as_one_gang(world, cli):
    manifest = gang_of_three("Deployment", "web", replicas=2)
    world.create(node("n1", cpu=4), manifest)
    world.expect({"web-*": Says(INCOMPLETE, "has enough replicas")})
    change(world, manifest, replicas=5)
    world.expect({"web-*": {BOUND: 4, NO_ROOM: 1}})
    change(world, manifest, replicas=3)
    world.expect({"web-*": {BOUND: 3}})
    roll(world, manifest, 3)  # one pod at a time, so the new ReplicaSet alone would never have the minimum
    gang = cli("explain", "deployment/web", "-o", "json")["gang"]
    assert (gang["name"], gang["state"], gang["running"]) == ("web", "Running", 3)
    assert "belongs to a StatefulSet named 'web'" in cli("explain", "statefulset/web", status=1)


def test_overlapping_runs_of_a_cron_job_are_gangs_of_their_own(world, cli):
    template = job("nightly", 4, 4)["spec"]
    template["template"]["metadata"]["labels"] = {names.GANG: "x"}
    spec = {"schedule": "@yearly", "timeZone": "UTC", "suspend": True, "jobTemplate": {"spec": template}}
    metadata = {"name": "nightly", "namespace": "default"}
    cron_job = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}
    world.create(node("n1", cpu=6), cron_job)
    path = f"{collection_of(cron_job)}/nightly"
    try:
        first = run_missed(world, cron_job, minutes_ago=3)
        world.expect({f"{first}-*": {BOUND: 4}})
        second = run_missed(world, cron_job, minutes_ago=2)
        world.sandbox.kubectl("create", "job", "manual", "--from=cronjob/nightly")
        world.expect({f"{second}-*": {NO_ROOM: 4}, "manual-*": {NO_ROOM: 4}})
        world.create(node("n2", cpu=2))
        world.expect({"*": {BOUND: 8, NO_ROOM: 4}})

        gangs = {each["run"]: (each["name"], each["running"], each["waiting"]) for each in cli("gangs", "-o", "json")}
        assert gangs.keys() == {f"Job/{first}", f"Job/{second}", "Job/manual"}
        assert sorted(gangs.values()) == [("x", 0, 4), ("x", 4, 0), ("x", 4, 0)]
        assert f"x (Job/{first})" in cli("gangs")
        assert cli("explain", f"job/{first}", "-o", "json")["gang"]["run"] == f"Job/{first}"
        waiting = next(name for name, seen in world.pods().items() if not seen.node)
        assert f"Job/{waiting.rpartition('-')[0]}\nMembers:    0 running" in cli("explain", waiting)
    finally:
        world.client.send("DELETE", path, {"propagationPolicy": "Background"})


def run_missed(world, cron_job, minutes_ago):
    """Have the controller find that it missed a run, and so start it at once. Returns the Job's name."""
    due = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    change(world, cron_job, suspend=True, schedule=f"{due.minute} * * * *")
    status = {"lastScheduleTime": f"{due - timedelta(minutes=1):%Y-%m-%dT%H:%M:00Z}"}
    world.client.send("PATCH", f"{collection_of(cron_job)}/nightly/status", {"status": status})
    change(world, cron_job, suspend=False)
    return f"nightly-{int(due.timestamp()) // 60}"

"""Nothing that goes on the Lease, or is found there, keeps a replica from leading."""

import asyncio
import json
import time
import urllib.error

import pytest

from scheduler.kube import lease as leases
from scheduler.kube.api import path_of
from scheduler.kube.lease import Lease
from scheduler.model.names import DEFAULT_USAGE, MEMO
from scheduler.operator import leadership
from scheduler.operator.leadership import Leadership
from scheduler.sandbox.client import collection_of
from scheduler.sandbox.manifests import GPU
from tests.support import proxy as requests
from tests.support.caches import new_cache
from tests.support.helm import NAMESPACE
from tests.support.live_world import eventually, sample
from tests.support.objects import node, pod, queue
from tests.support.odd_json import YEAR_ZERO, made_up_resources, managed, nested
from tests.support.steps import BOUND, NO_ROOM

API = "coordination.k8s.io/v1"
BERTHS = path_of("leases", "berth", namespace=NAMESPACE, api=API)
SPARE = path_of("leases", "berth", namespace="default", api=API)


def test_made_up_resources_push_nothing_off_the_lease_or_a_status(world):
    world.create(queue("team"), node("n1", 8))
    world.create([pod(f"odd-{n}", asks=made_up_resources(f"p{n}"), namespace="noisy") for n in range(15)])
    world.create([pod(f"queued-{n}", asks=made_up_resources(f"q{n}"), namespace="team") for n in range(15)])
    world.create(pod("large", 9), pod("rare", asks={"zz.example.com/fpga": 2}), pod("small", 1))
    world.expect({"small": BOUND, "large": NO_ROOM, "odd-*": NO_ROOM})

    def check():
        text = world.client.get(BERTHS)["metadata"]["annotations"][DEFAULT_USAGE]
        usage = json.loads(text)
        assert (usage["allocated"][GPU], usage["pending"][GPU], usage["pending"]["pods"]) == ("1", "9", "17")
        assert usage["pending"]["zz.example.com/fpga"] == "2"
        status = world.get("Queue", "team")["status"]
        assert status["pending"]["pods"] == "15"
        assert max(len(text), len(json.dumps(status))) < 8000

    eventually(check)
    assert "ddd" not in world.berth.fetch("/metrics")
    assert sample(world.berth, "scheduler_leader") == 1


@pytest.fixture
def spare(sandbox):
    """Runs a test's coroutine with a Lease in a namespace where no Berth contends."""

    def run(play, found):
        manifest = {"apiVersion": API, "kind": "Lease", "metadata": {"name": "berth", "namespace": "default"}}
        api = sandbox.client.api
        sandbox.client.spawn(api.send("POST", SPARE.removesuffix("/berth"), found(manifest))).result()
        return sandbox.client.spawn(play(Lease(api))).result()

    yield run
    sandbox.client.send("DELETE", SPARE)


def annotated(annotations):
    return lambda manifest: manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def test_a_lease_that_others_have_filled_is_held_without_berths_annotations(sandbox, spare):
    theirs = {"theirs": "x" * (256 * 1024 - 100)}

    async def play(lease):
        lease.notes = {MEMO: lambda: "m" * 1000}
        return await lease.claim(), await lease.claim()

    assert spare(play, annotated(theirs | {MEMO: "old"})) == (True, True)
    assert sandbox.client.get(SPARE)["metadata"]["annotations"] == theirs


def test_an_annotation_that_cannot_be_worked_out_is_left_off_alone(sandbox, spare):
    async def play(lease):
        lease.notes = {"broken": lambda: str(1 / 0), "fresh": lambda: "new", "inherited": lambda: None}
        return await lease.claim()

    assert spare(play, annotated(dict.fromkeys(["broken", "fresh", "inherited"], "old")))
    assert sandbox.client.get(SPARE)["metadata"]["annotations"] == {"fresh": "new", "inherited": "old"}


def test_a_dead_holder_is_not_waited_for_as_long_as_it_asked(spare, monkeypatch):
    monkeypatch.setattr(leases, "LONGEST_DURATION", 0.5)
    spec = {"holderIdentity": "gone", "leaseDurationSeconds": 2**31 - 1, "renewTime": YEAR_ZERO[:-1] + ".000000Z"}

    async def play(lease):
        at_once = await lease.claim()
        await asyncio.sleep(0.6)
        return at_once, await lease.claim()

    assert spare(play, lambda manifest: managed(manifest, nested()) | {"spec": spec}) == (False, True)


def test_a_memo_that_cannot_be_read_is_replaced(world):
    world.stop()
    world.client.send("PATCH", BERTHS, {"metadata": {"annotations": {MEMO: '{"x":' + "[" * 100_000}}})
    world.start()
    world.create(node("n1"), pod("p"))
    world.expect({"p": BOUND})
    world.berth.process.wait_until(lambda: world.client.get(BERTHS)["metadata"]["annotations"][MEMO] == "{}")


def test_a_holder_that_cannot_catch_up_says_so(sandbox, shared_world, spare, monkeypatch):
    shared_world.stop()  # or this one would give way to it
    monkeypatch.setattr(leadership, "DURATION", 0.1)
    # The watch of bound pods is not running, so it never shows this one.
    bound = sandbox.client.create(pod("unseen", nodeName="n1"))

    async def play(lease):
        cache = new_cache()
        for mirror in cache.mirrors:
            mirror.set_absent()
        elected = Leadership(sandbox.client.api, lease)
        running = asyncio.create_task(elected.run(cache, lambda: None))
        try:
            async with asyncio.timeout(30):
                while "watch" not in elected.problem:
                    await asyncio.sleep(0.05)
                problem, cache.bound.version = elected.problem, 2**62
                while not elected.term:
                    await asyncio.sleep(0.05)
            return problem, elected.problem
        finally:
            running.cancel()

    try:
        before, after = spare(play, lambda manifest: manifest)
    finally:
        sandbox.client.send("DELETE", f"{collection_of(bound)}/unseen", {"gracePeriodSeconds": 0})
    assert before.startswith("holds the Lease, but cannot lead") and not after


def why_not_ready(replica):
    try:
        replica.fetch("/readyz")
    except urllib.error.HTTPError as error:
        with error:
            return error.read().decode()
    return ""


def test_a_replica_that_cannot_take_the_free_lease_says_so_until_another_has(world, proxy):
    proxy.refuse = lambda request: "/leases" in request.path and request.method != "GET"
    world.start(kubeconfig=proxy.kubeconfig, wait=False)
    barred = world.berth
    barred.process.wait_until(lambda: barred.answers("/healthz") and "Lease" in why_not_ready(barred))
    assert why_not_ready(barred) == "cannot write the Lease berth: injected\n"

    leader = world.start_replica()
    try:
        barred.wait_ready()
        leader.process.wait_until(lambda: leader.is_ready() and sample(leader, "scheduler_leader"))
        time.sleep(1)
        assert barred.is_ready()
    finally:
        assert leader.process.stop() == 0
    proxy.refuse = requests.never
    barred.process.wait_until(lambda: sample(barred, "scheduler_leader") and barred.is_ready())

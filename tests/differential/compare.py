"""Ask Berth and the real kube-scheduler which nodes can take each pod.

kube-scheduler shows an extender the nodes that passed its filters. Ours notes them and accepts none, so nothing is
bound. Between two rounds Berth places some of the pods, so the second also checks what its own placements count as.

    python -m tests.differential.compare FIRST_SEED CLUSTERS
"""

import json
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import numpy as np

from scheduler.engine.placing.eligibility import NODE_RULES, feasible_nodes, pod_rules_of
from scheduler.engine.placing.fill import fill
from scheduler.engine.plugins import resources
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.shapes import Shape
from scheduler.kube import writes
from scheduler.kube.api import path_of
from scheduler.kube.facts import FACT_STREAMS
from scheduler.kube.nodes import decode_node
from scheduler.kube.objects import NodeObject, PodObject
from scheduler.kube.pods import decode_pod
from scheduler.model.config import Config, Profile
from scheduler.sandbox.client import collection_of
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.schedulers import start_kube_scheduler
from tests.differential.clusters import NOMINEES, Generator
from tests.support.live_world import create_when_admitted

PROBES, PLACED_BETWEEN_ROUNDS = 120, 12
PROFILE = "default-scheduler"


@dataclass
class Tally:
    placements: int = 0
    with_some_node: int = 0
    decided_by: Counter = field(default_factory=Counter)  # nodes that one rule alone refused
    disagreements: list = field(default_factory=list)


@contextmanager
def extender(offered):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            offered[request["Pod"]["metadata"]["name"]] = set(request["NodeNames"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter", "nodeCacheCapable": True}
        server.shutdown()


class Comparison:
    def __init__(self, sandbox, seed, tally):
        self.sandbox, self.client, self.seed, self.tally = sandbox, sandbox.client, seed, tally
        self.generator = Generator(seed)
        self.state = State(Config((Profile(PROFILE),)))
        self.run = Run(self.state, 0, time.perf_counter, 1)
        self.nominees = []

    def compare(self):
        for manifest in self.generator.cluster():
            self._create(manifest)
        for round_number in range(2):
            probes = [self.generator.probe(f"probe-{round_number}-{index}") for index in range(PROBES)]
            waiters, theirs = self._ask_kube_scheduler(probes, round_number)
            for waiter in waiters:
                self._compare(waiter, theirs.get(waiter.pod.name, set()))
            self._place_some(waiters)

    def _create(self, manifest):
        created = create_when_admitted(self.client, manifest)
        path = f"{collection_of(manifest)}/{manifest['metadata']['name']}"
        if manifest["metadata"].get("namespace") == NOMINEES:
            self.nominees.append(path)
        if "status" in manifest and manifest["kind"] != "Node":
            self.client.send("PATCH", f"{path}/status", {"status": manifest["status"]})
        if "terminate" in manifest["metadata"].get("annotations", {}):
            self.client.send("DELETE", path)
        return created

    def _ask_kube_scheduler(self, probes, round_number):
        for manifest, claims in probes:  # gated, until kube-scheduler has seen everything else
            manifest["spec"]["schedulingGates"] = [{"name": "x.io/y"}]
            metadata = self._create(manifest)["metadata"]
            owner = {
                "apiVersion": "v1",
                "kind": "Pod",
                "name": metadata["name"],
                "uid": metadata["uid"],
                "controller": True,
            }
            for claim in claims:
                claim["metadata"]["ownerReferences"] = [owner] * (self.generator.draw.random() < 0.9)
                self._create(claim)
        offered = {}
        with extender(offered) as settings:
            profile = {"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
            scheduler = start_kube_scheduler(
                self.sandbox, extenders=[settings], profiles=[profile], leaderElection={"leaderElect": False}
            )
            scheduler.wait_ready()
            for path in self.nominees:  # it notes a gated pod's nomination only when the pod changes
                self.client.send("PATCH", path, {"metadata": {"annotations": {"round": str(round_number)}}})
            for manifest, _ in probes:
                self.client.send(
                    "PATCH",
                    f"{collection_of(manifest)}/{manifest['metadata']['name']}",
                    {"spec": {"schedulingGates": None}},
                )
            scheduler.process.wait_until(self._all_were_tried)
            answers = dict(offered)  # a retry that the stop cuts short may have filtered only some nodes
            scheduler.process.stop()
        return self._load(), answers

    def _pods(self):
        return self.client.get(path_of("pods"))["items"]

    def _all_were_tried(self):
        pending = [
            pod for pod in self._pods() if pod["metadata"]["name"].startswith("probe") and "nodeName" not in pod["spec"]
        ]
        return all(pod["status"]["conditions"][0]["reason"] != "SchedulingGated" for pod in pending)

    def _load(self):
        """Into the same state each round, so that it is as incremental as the operator's."""
        for source in self.client.get(path_of("nodes"))["items"]:
            self.state.put_node(decode_node(msgspec.convert(source, NodeObject)))
        for stream in FACT_STREAMS:
            for source in self.client.get(stream.path)["items"]:
                self.state.put_fact(stream.decode(msgspec.json.encode(source)))
        for source in self._pods():
            profiles = () if source["metadata"]["namespace"] == NOMINEES else (PROFILE,)
            if pod := decode_pod(msgspec.convert(source, PodObject), profiles):
                self.state.put_pod(pod)
        return sorted(self.state.waiting.values(), key=lambda waiter: waiter.pod.name)

    def _shape(self, pod):
        self.state.nominations.view_as(pod.priority)
        return Shape.of(pod, self.state.neighbours)

    def _compare(self, waiter, theirs):
        state, shape, tally = self.state, self._shape(waiter.pod), self.tally
        ours = {state.nodes.rows[row].name for row in np.flatnonzero(feasible_nodes(self.run, shape))}
        masks = {rule.name: rule.allowed(state, shape) for rule in (*NODE_RULES, *pod_rules_of(shape))}
        masks[resources.NAME] = resources.with_room(state.nodes, shape.requests, np.ones(len(state.nodes), bool))
        refusals = sum(~mask for mask in masks.values())
        tally.decided_by.update({name: int((~mask & (refusals == 1)).sum()) for name, mask in masks.items()})
        tally.placements += 1
        tally.with_some_node += bool(ours)
        if ours != theirs:
            why = {
                node: [name for name, mask in masks.items() if not mask[state.nodes.row_of[node]]]
                for node in ours ^ theirs
            }
            told = self.client.get(writes.pod_path(waiter.pod))["status"]["conditions"][0].get("message")
            tally.disagreements.append(
                f"seed {self.seed}, {waiter.pod}: Berth refuses by {why}; kube-scheduler: {told}"
            )

    def _place_some(self, waiters):
        placed = 0
        for waiter in waiters:
            with Transaction(self.state) as transaction:
                is_wanted = placed < PLACED_BETWEEN_ROUNDS
                if (
                    is_wanted
                    and not fill(self.run, transaction, {self._shape(waiter.pod): [waiter]})
                    and not transaction.placed[0].choices
                ):
                    waiter.account = "default"
                    (pod,) = transaction.commit(is_elastic=False)
                    self.client.spawn(writes.bind(self.client.api, pod)).result()
                    placed += 1
                    continue
            self.client.send("DELETE", writes.pod_path(waiter.pod))
            self.state.remove_pod(waiter.pod.uid)


def compare(seeds):
    tally = Tally()
    for seed in seeds:
        with Sandbox(controllers=False, kubelet=False, crd=False) as sandbox:
            Comparison(sandbox, seed, tally).compare()
    return tally


if __name__ == "__main__":
    first, clusters = map(int, sys.argv[1:])
    result = compare(range(first, first + clusters))
    print(*result.disagreements, sep="\n\n")
    print(f"{result.placements} placements, {result.with_some_node} with a feasible node")
    print(f"nodes refused by one rule alone: {dict(result.decided_by)}")
    print(f"{len(result.disagreements)} disagreements")
    sys.exit(bool(result.disagreements))

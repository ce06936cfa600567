"""Berth on a real control plane, running as the chart's ServiceAccount, with the chart's arguments and config."""

import time
from contextlib import suppress

from scheduler.kube.api import ApiError, path_of
from scheduler.kube.dialects.registry import BY_API
from scheduler.kube.facts import FACT_STREAMS
from scheduler.kube.queues import queue_path
from scheduler.sandbox import manifests
from scheduler.sandbox.client import collection_of
from scheduler.sandbox.schedulers import start_berth
from tests.support import invariants
from tests.support.helm import NAMESPACE, deployed_arguments
from tests.support.objects import flatten
from tests.support.operators import PLUGINS, VOLCANO
from tests.support.steps import Expect, Seen


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, KeyError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def create_when_admitted(client, manifest):
    """Admission takes a moment to hear of a new PriorityClass."""

    def create():
        try:
            return client.create(manifest)
        except ApiError as error:
            assert "no PriorityClass" not in str(error)
            raise

    return eventually(create)


def sample(scheduler, name, **labels):
    """The sum of a metric's series that have these labels."""
    return sum(
        each.value for each in scheduler.samples(name) if each.name == name and labels.items() <= each.labels.items()
    )


class LiveWorld:
    eventually = staticmethod(eventually)

    def __init__(self, sandbox):
        self.sandbox, self.client = sandbox, sandbox.client
        self.token = sandbox.kubectl("create", "token", "berth", "--namespace", NAMESPACE).strip()
        self.kubeconfig = sandbox.write_kubeconfig("berth", self.token, namespace=NAMESPACE)
        self._deployed = deployed_arguments(sandbox.directory / "config")
        self.berth = None
        self.is_plain = False
        self._namespaces = {"default"}
        self._stream = None
        self._classes = set()  # PriorityClasses that a test gave as manifests

    def start_replica(self, *arguments, kubeconfig=None):
        """Of an option that is given twice, the later one counts."""
        return start_berth(self.sandbox, *self._deployed, *arguments, kubeconfig=kubeconfig or self.kubeconfig)

    def start(self, *arguments, kubeconfig=None, wait=True):
        self.stop()
        self.berth = self.start_replica(*arguments, kubeconfig=kubeconfig)
        self.is_plain = not (arguments or kubeconfig)
        if wait:
            self.berth.wait_ready()
            self.berth.process.wait_until(lambda: sample(self.berth, "scheduler_leader"))

    def stop(self):
        berth, self.berth, self.is_plain = self.berth, None, False
        if berth:
            assert berth.process.stop() == 0, berth.process.log.read_text()
            assert "Traceback" not in berth.process.log.read_text()

    def reset(self):
        """Berth stays up from test to test, so whatever it fails to forget will show."""
        self.empty()
        if not self.is_plain:
            self.start()

    def empty(self):
        for namespace in self._namespaces:
            for plural, api in _CONTROLLERS:
                self.client.send("DELETE", path_of(plural, namespace=namespace, api=api), _AT_ONCE)

        def remove_pods():
            for namespace in {pod["metadata"]["namespace"] for pod in self.list("Pod")}:
                self.client.send("DELETE", path_of("pods", namespace=namespace), _AT_ONCE)
            assert not self.list("Pod")

        eventually(remove_pods)
        for path in (path_of("nodes"), queue_path()):
            self.client.send("DELETE", path)
        for collection in {collection_of(group) for group in self.list("PodGroup")}:
            self.client.send("DELETE", collection)
        for name in self._classes & {each["metadata"]["name"] for each in self.list("PriorityClass")}:
            self.client.send("DELETE", self.path("PriorityClass", name))
        self._classes.clear()
        eventually(self._remove_storage)
        self._stream = None

    def _remove_storage(self):
        left = [
            (each, item)
            for each in FACT_STREAMS
            if each.plural not in ("namespaces", "priorityclasses")
            for item in self.client.get(each.path)["items"]
        ]
        for stream, item in left:
            name, namespace = item["metadata"]["name"], item["metadata"].get("namespace", "")
            with suppress(ApiError):
                self.client.send(
                    "DELETE", path_of(stream.plural, name, namespace=namespace, api=f"{stream.group}/v1".lstrip("/"))
                )
        assert not left

    def create(self, *objects):
        for manifest in flatten(objects):
            self.ensure_namespace(manifest["metadata"].get("namespace", "default"))
            if manifest["kind"] == "PriorityClass":
                self._classes.add(manifest["metadata"]["name"])
            if "priority" in manifest.get("spec", {}) and (name := manifest["spec"].get("priorityClassName")):
                priority_class = {"apiVersion": _PRIORITY_API, "kind": "PriorityClass"}
                with suppress(ApiError):
                    terms = {
                        "value": manifest["spec"]["priority"],
                        "preemptionPolicy": manifest["spec"].get("preemptionPolicy"),
                    }
                    self.client.create(priority_class | {"metadata": {"name": name}} | terms)
            self._use_stream("bound" if manifest.get("spec", {}).get("nodeName") else manifest["kind"])
            create_when_admitted(self.client, manifest)

    def _use_stream(self, stream):
        """Watch streams have no order among them, so let Berth catch up before writing to another."""
        previous, self._stream = self._stream, stream
        if self.is_plain and stream != previous:
            is_core = previous is not None and previous.split()[-1] in ("Pod", "bound", "Node", "Queue")
            eventually(lambda: self._check_caught_up(with_facts=not is_core))

    def _count_facts(self):
        facts = {each.plural: len(self.client.get(each.path)["items"]) for each in FACT_STREAMS}
        groups = [each["apiVersion"].partition("/")[0] for each in self.list("PodGroup")]
        return facts | {f"podgroups.{api}": groups.count(api) for api in BY_API}

    def _check_caught_up(self, *, with_facts=True):
        known = {each.labels["stream"]: each.value for each in self.berth.samples("scheduler_known_objects")}
        pods = self.list("Pod")
        ours = [pod for pod in pods if pod["spec"]["schedulerName"] == "berth"]
        assert known == (self._count_facts() if with_facts else known) | {
            "nodes": len(self.list("Node")),
            "queues": len(self.list("Queue")),
            "pending_pods": sum("nodeName" not in pod["spec"] for pod in ours),
            "bound_pods": sum(bool(invariants.takes_room(pod)) for pod in pods)
            + sum(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in ours),
        }

    def ensure_namespace(self, name):
        if name not in self._namespaces:
            self.client.create(manifests.namespace(name))
            self._namespaces.add(name)

    def patch(self, kind, name, patch):
        self._use_stream(f"patched {kind}")
        path = self.path(kind, name)
        self.client.send("PATCH", path + "/status" * ("status" in patch and VOLCANO not in path), patch)

    def delete(self, kind, name, grace=0):
        self._use_stream(f"deleted {kind}")
        self.client.send("DELETE", self.path(kind, name), {"gracePeriodSeconds": grace})

    def path(self, kind, name):
        if kind == "Pod":
            (pod,) = self.client.get(path_of("pods"), {"fieldSelector": f"metadata.name={name}"})["items"]
            return path_of("pods", name, namespace=pod["metadata"]["namespace"])
        if kind in ("PodGroup", "PriorityClass"):
            (found,) = (each for each in self.list(kind) if each["metadata"]["name"] == name)
            return f"{collection_of({'kind': kind, 'apiVersion': _PRIORITY_API} | found)}/{name}"
        namespace = "default" if kind == "PersistentVolumeClaim" else ""
        return queue_path(name) if kind == "Queue" else path_of(f"{kind.lower()}s", name, namespace=namespace)

    def get(self, kind, name):
        return self.client.get(self.path(kind, name))

    def list(self, kind):
        if kind == "PodGroup":
            return [each for api in (PLUGINS, VOLCANO) for each in self._list_if_served(path_of("podgroups", api=api))]
        if kind == "PriorityClass":
            return self.client.get(path_of("priorityclasses", api=_PRIORITY_API))["items"]
        return self.client.get(queue_path() if kind == "Queue" else path_of(f"{kind.lower()}s"))["items"]

    def _list_if_served(self, path):
        try:
            return self.client.get(path)["items"]
        except ApiError as error:
            if error.status != 404:
                raise
            return []

    def events(self, pod_name):
        selector = f"involvedObject.uid={self.get('Pod', pod_name)['metadata']['uid']}"
        return self.client.get(path_of("events"), {"fieldSelector": selector})["items"]

    def pods(self):
        return {pod["metadata"]["name"]: _seen(pod) for pod in self.list("Pod")}

    def expect(self, outcomes):
        Expect(outcomes).run(self)

    def expect_phases(self, **phases):
        """Those of PodGroups, by name."""

        def check():
            found = {each["metadata"]["name"]: each.get("status", {}).get("phase") for each in self.list("PodGroup")}
            assert {name: found[name] for name in phases} == phases

        eventually(check)

    def check_at_rest(self):
        self.berth.process.check_alive()
        nodes, pods = self.list("Node"), self.list("Pod")
        known = {node["metadata"]["name"] for node in nodes}
        ours = [
            p for p in pods if invariants.admitted_by(p) and invariants.takes_room(p) and p["spec"]["nodeName"] in known
        ]
        invariants.check_no_overcommit(nodes, pods, ours)
        invariants.check_limits(self.list("Queue"), pods, ours)

    def writes(self):
        """How many writes Berth has made, but for the Lease's."""
        return sum(
            sample(self.berth, "scheduler_api_requests_total", verb=verb) for verb in ("POST", "PATCH", "DELETE")
        )

    def wait_until_quiet(self, seconds=1.5):
        def check():
            before = self.writes()
            time.sleep(seconds)
            assert self.writes() == before

        eventually(check, 60)


_CONTROLLERS = [("jobs", "batch/v1"), *((each, "apps/v1") for each in ("deployments", "replicasets", "statefulsets"))]
_PRIORITY_API = "scheduling.k8s.io/v1"
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


def _seen(pod):
    conditions = [each for each in pod["status"].get("conditions", []) if each["type"] == "PodScheduled"] or [{}]
    return Seen(pod["spec"].get("nodeName", ""), conditions[0].get("reason", ""), conditions[0].get("message", ""))

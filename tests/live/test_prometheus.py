"""A real Prometheus scrapes a working Berth, with the chart's rules and the dashboard's queries."""

import json
import math
import urllib.parse

import pytest
from ruamel.yaml import YAML

from scheduler.sandbox.manifests import GPU
from scheduler.sandbox.processes import free_port
from scheduler.sandbox.programs import fetch
from scheduler.sandbox.schedulers import Endpoint
from tests.support import proxy as requests
from tests.support.helm import NAMESPACE, render
from tests.support.live_world import eventually
from tests.support.objects import gang, node, pod, queue
from tests.support.steps import BOUND, NO_ROOM

IMPATIENT = {name: {"for": "0s"} for name in ("noLeader", "bindErrors", "shortGang")} | {
    "staleWatch": {"seconds": 3, "for": "0s"},
    "starvingQueue": {"seconds": 1, "for": "0s"},
}
VALUES = {"alerts": {"enabled": True, **IMPATIENT}, "dashboard": {"enabled": True}}
VARIABLES = {
    "$namespace": NAMESPACE,
    "$service": "berth-metrics",
    "$queue": ".*",
    "$resource": GPU,
    "$__rate_interval": "1m",
}


def rendered(values):
    documents = YAML(typ="safe").load_all(render("--set-json", json.dumps(values)))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}


class Prometheus(Endpoint):
    def ask(self, path, **params):
        return json.loads(self.fetch(f"/api/v1/{path}?{urllib.parse.urlencode(params)}"))["data"]

    def values(self, query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        return [float(each["value"][1]) for each in self.ask("query", query=query)["result"]]

    def firing(self):
        return {each["labels"]["alertname"]: each for each in self.ask("alerts")["alerts"] if each["state"] == "firing"}


@pytest.fixture
def prometheus(world, tmp_path):
    (tmp_path / "rules.yaml").write_text(json.dumps(rendered(VALUES)["PrometheusRule", "berth"]["spec"]))
    labels = {"namespace": NAMESPACE, "service": "berth-metrics"}  # as service discovery gives them
    target = {"targets": [world.berth.url.removeprefix("http://")], "labels": labels}
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "berth", "static_configs": [target]}],
    }
    (tmp_path / "prometheus.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    process = world.sandbox.workspace.start("prometheus", [fetch("prometheus") / "prometheus", *flags])
    prometheus = Prometheus(process, f"http://{address}")
    process.wait_until(lambda: prometheus.answers("/-/ready") and prometheus.values("up") == [1])
    yield prometheus
    process.stop()


def test_every_panel_has_data_and_every_alert_can_fire(world, prometheus, denial):
    def check_quiet():
        assert prometheus.firing().keys() <= {"BerthStaleWatch"}  # with a threshold this low, idleness is enough

    eventually(check_quiet)
    world.create(queue("team", guaranteed={GPU: 8}, limit={GPU: 16}), node("n1", 8))
    for name in ("a", "b"):  # a rate needs a series to be seen and then to move
        world.create(gang(name, 2, 1, namespace="team", priority=10))
        world.expect({f"{name}-*": BOUND})
        world.berth.process.wait_until(
            lambda: prometheus.values('scheduler_gang_scheduling_duration_seconds_count{queue="team"}')
        )
    world.create(pod("low", 4, namespace="team"))
    world.expect({"low": BOUND})
    world.create(pod("high", 4, namespace="team", priority=10))
    world.expect({"high": BOUND})
    world.delete("Pod", "high")
    world.create(gang("large", 2, 4, namespace="team"), pod("denied"))
    world.expect({"large-*": NO_ROOM})
    world.delete("Pod", "a-0")

    dashboard = json.loads(rendered(VALUES)["ConfigMap", "berth-dashboard"]["data"]["berth.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert len(queries) > 20

    def check_panels():
        assert [query for query in queries if not any(map(math.isfinite, prometheus.values(query)))] == []

    eventually(check_panels)

    def check_alerts():
        firing = prometheus.firing()
        assert firing.keys() == {"BerthStaleWatch", "BerthBindErrors", "BerthShortGang", "BerthStarvingQueue"}
        assert firing["BerthStarvingQueue"]["annotations"]["summary"].startswith("Queue team has waited")

    eventually(check_alerts)
    world.stop()
    eventually(lambda: prometheus.firing()["BerthNoLeader"])


def test_the_alert_fires_for_a_replica_that_is_up_and_cannot_write_the_lease(world, proxy, request):
    proxy.refuse = lambda request: "/leases" in request.path and request.method != "GET"
    world.start(kubeconfig=proxy.kubeconfig, wait=False)
    prometheus = request.getfixturevalue("prometheus")
    world.berth.process.wait_until(lambda: prometheus.values("scheduler_leader") == [0] and not world.berth.is_ready())
    eventually(lambda: prometheus.firing()["BerthNoLeader"])
    proxy.refuse = requests.never
    world.berth.process.wait_until(lambda: "BerthNoLeader" not in prometheus.firing())


def test_monitoring_objects_are_optional_and_find_the_service():
    kinds = {kind for kind, _ in rendered({})}
    assert not kinds & {"ServiceMonitor", "PrometheusRule"}
    objects = rendered({"metrics": {"port": 9000, "serviceMonitor": {"enabled": True, "labels": {"release": "p"}}}})
    service, monitor = objects["Service", "berth-metrics"], objects["ServiceMonitor", "berth"]
    assert (
        service["metadata"]["annotations"].items()
        >= {"prometheus.io/scrape": "true", "prometheus.io/port": "9000"}.items()
    )
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["publishNotReadyAddresses"]  # a replica that cannot lead is not ready
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert monitor["metadata"]["labels"]["release"] == "p"

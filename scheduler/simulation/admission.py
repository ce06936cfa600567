"""What the API server fills in on a new pod, as far as it decides placement."""

from collections.abc import Iterator

import msgspec

from scheduler.kube.objects import Part, PodObject, Quantities
from scheduler.simulation.manifest import Body

_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class PriorityTerms(Part, frozen=True):
    value: int = 0
    preemption_policy: str = ""
    global_default: bool = False


_BUILT_IN = {
    "system-cluster-critical": PriorityTerms(2_000_000_000),
    "system-node-critical": PriorityTerms(2_000_001_000),
}


class Refused(Exception):
    """The API server would not create the pod."""


class _Resources(Part, frozen=True):
    limits: Quantities = {}


class _Port(Part, frozen=True):
    container_port: int = 0


class _Container(Part, frozen=True):
    resources: _Resources = _Resources()
    ports: tuple[_Port, ...] = ()


class ExtraSpec(Part, frozen=True):
    """What is read here and not by the scheduler, so that a wrong type in it is named like any other."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources = _Resources()
    host_network: bool = False
    priority_class_name: str = ""


class _Extra(Part, frozen=True):
    spec: ExtraSpec


class Admission:
    def __init__(self, classes: dict[str, PriorityTerms]) -> None:
        self._classes = _BUILT_IN | classes
        defaults = [each for each in classes.values() if each.global_default]
        self._default = min(defaults, key=lambda each: each.value, default=PriorityTerms())

    def admit(self, pod: Body) -> PodObject:
        """Changes `pod`."""
        msgspec.convert(pod, PodObject)
        extra, spec = msgspec.convert(pod, _Extra).spec, pod["spec"]
        spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
        self._set_priority(spec, extra.priority_class_name)
        _set_resources(spec)
        tolerations = spec.setdefault("tolerations", [])
        for key in _TOLERATED:
            if not any(
                each.get("key") in (key, None) and each.get("effect") in ("NoExecute", None) for each in tolerations
            ):
                tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute"})
        for term in _affinity_terms(spec):
            _merge_label_keys(term, pod["metadata"].get("labels", {}))
        return msgspec.convert(pod, PodObject)

    def _set_priority(self, spec: Body, name: str) -> None:
        terms = self._classes.get(name) if name else self._default
        if "priority" in spec and not (name and terms):  # as in a dump that has no classes
            return
        if terms is None:
            if spec.get("nodeName"):  # it takes room all the same
                return
            raise Refused(f"There is no PriorityClass {name}, so the API server would refuse it")
        spec["priority"] = terms.value
        spec.setdefault("preemptionPolicy", terms.preemption_policy)


def _set_resources(spec: Body) -> None:
    asked: set[str] = set()
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
        asked.update(resources["requests"])
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    if whole := spec.get("resources"):  # where containers ask for CPU or memory, their sum stands
        limits = {name: each for name, each in whole.get("limits", {}).items() if name not in asked & {"cpu", "memory"}}
        whole["requests"] = limits | whole.get("requests", {})


def _affinity_terms(spec: Body) -> Iterator[Body]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(side, {})
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        yield from (
            each["podAffinityTerm"] for each in rules.get("preferredDuringSchedulingIgnoredDuringExecution", ())
        )


def _merge_label_keys(term: Body, labels: dict[str, str]) -> None:
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in msgspec.convert(term.get(field, ()), tuple[str, ...]):
            if key in labels and "labelSelector" in term:
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(requirement)

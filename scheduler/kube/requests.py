"""What a pod takes of its node, by the formula that the kubelet admits it with."""

from functools import lru_cache

from scheduler.kube.objects import Container, ContainerStatus, PodObject, Quantities
from scheduler.model.resources import CPU, PODS, Amounts, Totals, add, from_thousandths, parse_thousandths


def pod_requests(pod: PodObject) -> Amounts:
    spec, status = pod.spec, pod.status
    statuses = {each.name: each for each in (*status.container_statuses, *status.init_container_statuses)}
    infeasible = any(each.type == "PodResizePending" and each.reason == "Infeasible" for each in status.conditions)

    total: Totals = {}  # in thousandths until the end, since Kubernetes rounds only the sum
    peak: Totals = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            add(total, _running(container, statuses.get(container.name), infeasible).items())
        else:
            with_sidecars = _parse(container.resources.requests)
            add(with_sidecars, total.items())
            _raise_to(peak, with_sidecars)
    for container in spec.containers:
        add(total, _running(container, statuses.get(container.name), infeasible).items())
    _raise_to(total, peak)
    for resource, amount in _parse(spec.resources.requests).items():
        if resource in (CPU, "memory") or resource.startswith("hugepages-"):
            total[resource] = amount
    add(total, _parse(spec.overhead).items())
    total[PODS] = 1000
    return _rounded(tuple(total.items()))


def _running(container: Container, status: ContainerStatus | None, infeasible: bool) -> Totals:
    """During an in-place resize a container holds the largest of what it asks for, has and was promised."""
    if status is None or status.resources is None:
        return _parse(container.resources.requests)
    held = {} if infeasible else _parse(container.resources.requests)
    _raise_to(held, _parse(status.resources.requests))
    _raise_to(held, _parse(status.allocated_resources))
    return held


def _parse(quantities: Quantities) -> Totals:
    return {resource: parse_thousandths(str(text)) for resource, text in quantities.items()}


def _raise_to(totals: Totals, floor: Totals) -> None:
    for resource, amount in floor.items():
        if amount > totals.get(resource, 0):
            totals[resource] = amount


@lru_cache(maxsize=4096)  # like pods share one tuple
def _rounded(thousandths: Amounts) -> Amounts:
    return tuple((name, from_thousandths(name, amount)) for name, amount in sorted(thousandths) if amount)

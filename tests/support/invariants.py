"""What must hold after any scheduling, checked on manifests alone and with the official client's arithmetic."""

from collections import Counter, defaultdict

from kubernetes.utils import parse_quantity

from scheduler.model import names


def requests_of(pod):
    """A lower bound: the tests of the full formula have exact expectations of their own."""
    total = Counter(pods=1)
    for container in pod["spec"]["containers"]:
        total.update({name: parse_quantity(text) for name, text in container["resources"].get("requests", {}).items()})
    return +total


def admitted_by(pod):
    return pod["metadata"].get("annotations", {}).get(names.ADMITTED_QUEUE)


def takes_room(pod):
    return pod["spec"].get("nodeName") and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def check_no_overcommit(nodes, pods, new_pods):
    """Only for what the new pods ask for: others may overcommit a node, or shrink it."""
    used = defaultdict(Counter)
    for pod in filter(takes_room, pods):
        used[pod["spec"]["nodeName"]].update(requests_of(pod))
    offered = {node["metadata"]["name"]: node["status"]["allocatable"] for node in nodes}
    for pod in new_pods:
        node = pod["spec"]["nodeName"]
        for resource in requests_of(pod):
            assert used[node][resource] <= parse_quantity(offered[node].get(resource, 0)), f"{node}: {resource}"


def check_limits(queues, pods, new_pods):
    specs = {queue["metadata"]["name"]: queue["spec"] for queue in queues}

    def lineage(pod):
        chain, name = [], admitted_by(pod)
        while name in specs and name not in chain:
            chain.append(name)
            name = specs[name].get("parent")
        return chain

    used = defaultdict(Counter)
    for pod in filter(takes_room, pods):
        for name in lineage(pod):
            used[name].update(requests_of(pod))
    for pod in new_pods:
        for name in lineage(pod):
            for resource, most in specs[name].get("limit", {}).items():
                assert resource not in requests_of(pod) or used[name][resource] <= parse_quantity(most), name


def check_whole_gangs(pods, new_pods):
    """A gang that had no running member before these binds has its minimum after them."""

    def gang_of(pod):
        return pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get(names.GANG)

    for key in {gang_of(pod) for pod in new_pods if gang_of(pod)[1]}:
        started = [pod for pod in new_pods if gang_of(pod) == key]
        running = [
            pod
            for pod in pods
            if gang_of(pod) == key and takes_room(pod) and "deletionTimestamp" not in pod["metadata"]
        ]
        if len(running) == len(started) and not any("ownerReferences" in pod["metadata"] for pod in started):
            roles = Counter(pod["metadata"]["labels"].get(names.ROLE) for pod in started)
            for metadata in (pod["metadata"] for pod in started):
                assert len(started) >= int(metadata["annotations"].get(names.MIN_MEMBERS, 0)), key
                role_minimum = int(metadata["annotations"].get(names.ROLE_MIN_MEMBERS, 0))
                assert roles[metadata["labels"].get(names.ROLE)] >= role_minimum, key

"""Manifests to the engine's state, through the scheduler's own decoders."""

from collections import defaultdict
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from scheduler.engine.cluster.facts import Fact
from scheduler.engine.state import State
from scheduler.kube.decoding import UNREADABLE
from scheduler.kube.dialects.registry import BY_API
from scheduler.kube.nodes import NODES, decode_node
from scheduler.kube.objects import Metadata, NodeObject, PodObject
from scheduler.kube.pod_json import salvage_pod
from scheduler.kube.pods import decode_pod, phase_of
from scheduler.kube.queues import decode_queue, is_served
from scheduler.model.config import Config
from scheduler.model.groups import PodGroup
from scheduler.model.pods import WAITING, Namespace
from scheduler.simulation.defaults import NAMESPACE_NAME, fill_in, is_default_class
from scheduler.simulation.inventory import Inventory
from scheduler.simulation.kinds import STREAMS, WORKLOADS
from scheduler.simulation.manifest import Body, Manifest, describe, read
from scheduler.simulation.population import Population
from scheduler.simulation.queue_checks import check_written

_TICK = 1e-9  # between new pods, which keeps them in the order of the input


@dataclass
class World:
    state: State  # its clock reads 0
    nodes: int
    metadata: dict[str, Metadata]  # of pods, by UID
    left_out: list[tuple[Metadata, str]]
    notes: list[str]


def decode_fact(body: Body) -> Fact:
    if body["kind"] == "PodGroup":
        api, metadata = body["apiVersion"].partition("/")[0], body["metadata"]
        return PodGroup((api, metadata["namespace"], metadata["name"]), BY_API[api].decode(body))
    return STREAMS[body["kind"]].decode(msgspec.json.encode(body))


def put_object(state: State, body: Body) -> None:
    """Anything but a pod, as the API server would show it."""
    if body["kind"] == "Node":
        state.put_node(decode_node(msgspec.convert(body, NodeObject)))
    elif body["kind"] == "Queue":
        if is_served(body, state.config):
            state.put_queue(decode_queue(body))
    else:
        state.put_fact(decode_fact(body))


def load(inventory: Inventory, config: Config, wall: float) -> World:
    population = Population(inventory)
    notes = inventory.notes + population.notes
    world = World(State(config), len(inventory.of_kind("Node")), {}, population.left_out, notes)
    world.state.gang_labels.job_delay = float("-inf")  # every pod is here already, so none waits for its Job
    by_namespace: dict[str, list[PodObject]] = defaultdict(list)
    for source, _ in population.pods:
        by_namespace[source.metadata.namespace].append(source)
    for name in by_namespace:
        world.state.put_fact(Namespace(name, {NAMESPACE_NAME: name}))
    storage_class = ""
    try:
        for manifest in inventory.of_kind("StorageClass"):
            storage_class = manifest.name if is_default_class(manifest.body()) else storage_class
        for manifest in inventory.objects.values():
            if manifest.kind not in ("Pod", *WORKLOADS) or (manifest.kind == "Job" and manifest.is_stored):
                try:
                    _put(world.state, manifest, storage_class, by_namespace[manifest.namespace])
                except UNREADABLE as error:
                    if not manifest.is_as_stored:
                        raise
                    _set_aside(world, manifest, error)
    except UNREADABLE as error:
        raise manifest.blamed(error) from None
    _put_pods(world, population, wall)
    return world


def _put(state: State, manifest: Manifest, storage_class: str, neighbours: list[PodObject]) -> None:
    if manifest.kind == "Node" and manifest.is_stored and (node := read(manifest.raw, NodeObject)).status.allocatable:
        state.put_node(decode_node(node))  # there are many, and most of each is not read
        return
    body = manifest.body() | {"kind": manifest.kind, "apiVersion": manifest.api_version}
    if not manifest.is_stored or manifest.kind == "Node":
        fill_in(manifest.kind, body, storage_class, neighbours)
    put_object(state, body)
    if manifest.kind == "Queue" and not manifest.is_stored and is_served(body, state.config):
        check_written(body, state.queues)


def _set_aside(world: World, manifest: Manifest, error: Exception) -> None:
    """Assume of a stored object that cannot be read what the scheduler would."""
    world.notes.append(f"Berth cannot read {_title(manifest)}: {describe(error)}")
    if manifest.kind == "Node" and (node := NODES.decode_unreadable(manifest.raw)):
        world.state.put_node(node)
    elif manifest.kind in STREAMS and (fact := STREAMS[manifest.kind].decode_unreadable(manifest.raw)):
        world.state.put_fact(fact)


def _title(manifest: Manifest) -> str:
    return f"the {manifest.kind} " + f"{manifest.namespace}/{manifest.name}".lstrip("/")


def _put_pods(world: World, population: Population, wall: float) -> None:
    state = world.state
    dates = (each for source, _ in population.pods if (each := source.metadata.creation_timestamp))
    stamps = (each.timestamp() for each in dates if each.tzinfo)  # one with no zone can fail, and is blamed below
    state.clock_offset = now = max(wall, max(stamps, default=0) + 1)
    for serial, (source, manifest) in enumerate(population.pods):
        metadata, asked = source.metadata, source.spec.scheduler_name
        created = metadata.creation_timestamp
        flaw = population.salvaged.get(metadata.uid)
        try:
            pod = decode_pod(source, state.profiles, created.timestamp() - now if created else serial * _TICK)
        except UNREADABLE as error:
            if not manifest.is_as_stored:
                raise manifest.blamed(error) from None
            pod, flaw = decode_pod(salvage_pod(manifest.body()), state.profiles), error
        if flaw and phase_of(source) in WAITING:
            world.left_out.append((metadata, f"Berth cannot read it: {describe(flaw)}"))
            continue
        if flaw:
            world.notes.append(f"Berth can read only a part of {_title(manifest)}: {describe(flaw)}")
        if pod and not created and pod.profile:
            pod = replace(pod, created=now, started=pod.started or (now if pod.node else 0))
        if pod:
            state.put_pod(pod)
            world.metadata[pod.uid] = metadata
        if asked not in state.profiles and phase_of(source) in WAITING:
            remedy = f"set schedulerName to {' or '.join(state.profiles)}, or give --config a profile of that name"
            world.left_out.append((metadata, f"It asks for the scheduler {asked or 'default-scheduler'}; {remedy}"))

"""Every pod that there would be: those of the input, and those that its workloads would add."""

from collections import defaultdict
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.kube.decoding import UNREADABLE
from scheduler.kube.objects import Metadata, PodObject
from scheduler.kube.owners import controller_of, workload_of
from scheduler.kube.pod_json import salvage_pod
from scheduler.simulation.admission import Admission, PriorityTerms, Refused
from scheduler.simulation.controllers import MOST_CREATED, Newcomer, Workload, has_ended, newcomers, read_workload
from scheduler.simulation.inventory import Inventory, is_new
from scheduler.simulation.kinds import WORKLOADS
from scheduler.simulation.manifest import CLUSTER, Body, Manifest, Naming, read

_MOST_COPIED = 2**29  # bytes of templates, over all the pods made from them


class SourcedPod(NamedTuple):
    source: PodObject
    manifest: Manifest


class Population:
    """Adds to the inventory the claims that come with new pods."""

    def __init__(self, inventory: Inventory) -> None:
        self.pods: list[SourcedPod] = []
        self.left_out: list[tuple[Metadata, str]] = []
        self.notes: list[str] = []
        self.salvaged: dict[str, Exception] = {}  # stored pods that could be read only in part, by UID
        self._inventory = inventory
        self._names: dict[str, set[str]] = defaultdict(set)
        self._owned: dict[tuple[str, str, str], list[PodObject]] = defaultdict(list)
        self._created = self._copied = 0
        classes = {}
        try:
            for manifest in inventory.of_kind("PriorityClass"):
                classes[manifest.name] = read(manifest.raw, PriorityTerms)
            self._admission = Admission(classes)
            for manifest in inventory.of_kind("Pod"):
                self._add_pod(manifest)
            plans = []  # all are counted before any is made, so that too many are refused at once
            # A StatefulSet's pods have fixed names, which the made-up ones must not take.
            for manifest in sorted(inventory.of_kind(*WORKLOADS), key=lambda each: each.kind != "StatefulSet"):
                if manifest.where != CLUSTER:  # there its controller makes its pods
                    plans.append((manifest, self._plan_pods(manifest)))
            for manifest, (coming, template, claims) in plans:
                for newcomer in coming:
                    self._create(manifest, newcomer, msgspec.json.decode(template), claims)
        except UNREADABLE as error:
            raise manifest.blamed(error) from None
        order = {each.uid: index for index, each in enumerate(inventory.objects.values())}
        self.pods.sort(key=lambda pod: order[pod.manifest.uid])

    def _add_pod(self, manifest: Manifest) -> None:
        self._names[manifest.namespace].add(manifest.name)
        try:
            source = read(manifest.raw, PodObject) if manifest.is_stored else self._admit(manifest.body(), manifest)
        except UNREADABLE as error:
            if not manifest.is_as_stored:
                raise
            source, self.salvaged[manifest.uid] = salvage_pod(manifest.body()), error
        if source is None:
            return
        if (source.metadata.uid, source.metadata.namespace) != (manifest.uid, manifest.namespace):
            source = replace(source, metadata=replace(source.metadata, uid=manifest.uid, namespace=manifest.namespace))
        self.pods.append(SourcedPod(source, manifest))
        if owner := controller_of(source.metadata):
            for kind, name in {(owner.kind, owner.name), workload_of(source.metadata) or ("", "")}:
                self._owned[manifest.namespace, kind, name].append(source)

    def _admit(self, body: Body, manifest: Manifest) -> PodObject | None:
        metadata = body["metadata"]
        if is_new(metadata["uid"]) and "resourceVersion" in metadata:
            metadata.pop("creationTimestamp", None)  # a renamed copy
        try:
            source = self._admission.admit(body)
        except Refused as refusal:
            self.left_out.append((msgspec.convert(metadata, Metadata), str(refusal)))
            return None
        for volume, written in zip(source.spec.volumes, body["spec"].get("volumes", ()), strict=True):
            if volume.ephemeral is not None:
                owner = {"uid": metadata["uid"], "name": metadata["name"], "controller": True}
                template = written["ephemeral"].get("volumeClaimTemplate")
                self._add_claim(manifest, f"{metadata['name']}-{volume.name}", template, owner)
        return source

    def _plan_pods(self, manifest: Manifest) -> tuple[list[Newcomer], bytes, list[Body]]:
        """A workload's new pods, with their template and those of their claims."""
        body, namespace = manifest.body(), manifest.namespace
        workload = read_workload(body)
        parent = controller_of(workload.metadata)
        if parent and ("apps", parent.kind, namespace, parent.name) in self._inventory.objects:
            return [], b"", []  # its Deployment speaks for it
        pods = self._owned[namespace, manifest.kind, manifest.name]
        if manifest.kind != "Deployment" and pods:
            uids = [owner.uid for pod in pods if (owner := controller_of(pod.metadata))]
            if is_new(manifest.uid):  # the same object applied again, so that it is the same gang
                workload = replace(workload, metadata=replace(workload.metadata, uid=uids[-1]))
            pods = [pod for pod, uid in zip(pods, uids, strict=True) if uid == workload.metadata.uid]
        coming = newcomers(manifest.kind, workload, pods, self._names[namespace])
        template = msgspec.json.encode(body["spec"]["template"])
        claims = body["spec"].get("volumeClaimTemplates", [])
        self._created += len(coming)
        self._copied += len(coming) * (len(template) + len(msgspec.json.encode(claims)))
        if self._created > MOST_CREATED or self._copied > _MOST_COPIED:
            raise ValueError(f"workloads may add at most {MOST_CREATED:,} pods, of {_MOST_COPIED >> 20} MiB, in all")
        self._names[namespace].update(each.name for each in coming)
        if not manifest.is_stored and (note := _note(manifest.kind, workload, len(pods), len(coming))):
            self.notes.append(f"{manifest.kind} {namespace}/{manifest.name} {note}")
        return coming, template, claims

    def _create(self, manifest: Manifest, newcomer: Newcomer, pod: Body, claims: list[Body]) -> None:
        written = pod.get("metadata", {})
        pod["status"] = {}
        pod["metadata"] = {
            "name": newcomer.name,
            "namespace": manifest.namespace,
            "uid": self._inventory.new_uid(),
            "labels": written.get("labels", {}) | newcomer.labels,
            "annotations": written.get("annotations", {}),
            "ownerReferences": [newcomer.owner],
        }
        for claim in claims:
            volume = claim["metadata"].get("name", "")
            self._add_claim(manifest, name := f"{volume}-{newcomer.name}", claim)
            others = [each for each in pod["spec"].get("volumes", ()) if each.get("name") != volume]
            pod["spec"]["volumes"] = [*others, {"name": volume, "persistentVolumeClaim": {"claimName": name}}]
        if source := self._admit(pod, manifest):
            self.pods.append(SourcedPod(source, manifest))

    def _add_claim(self, parent: Manifest, name: str, template: object, *owners: Body) -> None:
        if ("", "PersistentVolumeClaim", parent.namespace, name) not in self._inventory.objects:
            spec = msgspec.convert(template, Body).get("spec", {})
            raw = msgspec.Raw(msgspec.json.encode({"metadata": {"ownerReferences": owners}, "spec": spec}))
            naming = Naming(name=name, namespace=parent.namespace)
            self._inventory.add(Manifest.of(parent.where, "v1", "PersistentVolumeClaim", naming, raw))


def _note(kind: str, workload: Workload, existing: int, coming: int) -> str:
    """Why a user sees fewer pods than they wrote."""
    spec = workload.spec
    if spec.suspend:
        return "is suspended, so it adds no pods"
    if has_ended(workload):
        return "has ended, so it adds no pods; remove its `status` to try it again"
    if spec.template.spec.node_name and coming:
        return "sets `nodeName`, so its pods take room there and no scheduler places them"
    if existing:
        return f"has {existing} of its pods already, which stay as they are; it adds {coming}"
    if kind == "StatefulSet" and coming < spec.replicas:
        return f"adds {coming} of {spec.replicas} pods now; only podManagementPolicy Parallel creates all at once"
    return "" if coming else "adds no pods"

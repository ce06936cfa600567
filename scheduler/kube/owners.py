"""Who made an object."""

from sys import intern

from scheduler.kube.objects import Metadata, Owner

TEMPLATE_HASH = "pod-template-hash"
_JOB_SET = "jobset.sigs.k8s.io/jobset-name"
_LONGEST_WORKLOAD = 320  # it is written with the Binding, and nothing bounds an owner reference


def controller_of(metadata: Metadata) -> Owner | None:
    return next((owner for owner in metadata.owner_references if owner.controller), None)


def job_of(metadata: Metadata) -> str:
    """The UID of the Job that controls it, if one does."""
    owner = controller_of(metadata)
    return intern(owner.uid) if owner and owner.kind == "Job" else ""


def workload_of(metadata: Metadata) -> tuple[str, str] | None:
    """The kind and name of what a user wrote to get this pod."""
    if (owner := controller_of(metadata)) is None:
        return None
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix := f"-{metadata.labels.get(TEMPLATE_HASH)}"):
        return "Deployment", owner.name.removesuffix(suffix)
    return owner.kind, owner.name


def outermost_workload_of(metadata: Metadata) -> str:
    """As `Kind/name`, where a JobSet stands for all its Jobs. Pods with no controller are one workload."""
    if name := metadata.labels.get(_JOB_SET):
        return f"JobSet/{name}"
    return "/".join(workload_of(metadata) or ("Pod", ""))[:_LONGEST_WORKLOAD]

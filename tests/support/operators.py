"""The pods and PodGroups that operators create, in their order, as read from their sources. No operator runs.

Every pod asks for one CPU. Jobs and StatefulSets are left out, and their pods given directly.
"""

import json
from typing import NamedTuple

from scheduler.kube.dialects import scheduler_plugins, volcano, yunikorn
from tests.support.objects import container, flatten, pod

PLUGINS, VOLCANO = "scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1"
NATIVE = "scheduling.k8s.io/v1beta1"
# The garbage collector deletes what a missing Job or Pod owns, but not what an unknown kind does.
_BUILT_IN = "replayed.berth.dev/v1"


class Running(NamedTuple):
    """The operator goes on once these pods run."""

    pattern: str


class Admitted(NamedTuple):
    """The operator goes on once this Volcano PodGroup has a phase other than Pending."""

    name: str


def pod_group(api, name, **spec):
    return {"apiVersion": api, "kind": "PodGroup", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def owned(api, kind, name, *objects, controller=True):
    owner = {"apiVersion": api, "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": controller}
    return [each | {"metadata": each["metadata"] | {"ownerReferences": [owner]}} for each in flatten(objects)]


def member(name, api, group, task="", **options):
    """A pod that names a PodGroup."""
    if api == PLUGINS:
        return pod(name, cpu=1, labels={scheduler_plugins.POD_GROUP: group}, **options)
    annotations = {volcano.GROUP_NAME: group} | ({volcano.TASK: task} if task else {})
    return pod(name, cpu=1, annotations=annotations, **options)


def task_groups(**counts):
    return json.dumps([{"name": name, "minMember": size, "minResource": {"cpu": "1"}} for name, size in counts.items()])


def jobset(name="set", workers=2):
    """JobSet declares no gang, so this is the recipe in manifests/examples/workloads."""
    options = {"cpu": 1, "gang": name, "minimum": workers + 1}
    return [
        *owned(_BUILT_IN, "Job", f"{name}-leader-0", pod(f"{name}-leader-0-0", **options)),
        *owned(_BUILT_IN, "Job", f"{name}-worker-0", [pod(f"{name}-worker-0-{n}", **options) for n in range(workers)]),
    ]


def trainer(name="train", nodes=3):
    """Kubeflow Trainer with podGroupPolicy.coscheduling."""
    group = pod_group(PLUGINS, name, minMember=nodes, minResources={"cpu": str(nodes)}, scheduleTimeoutSeconds=60)
    members = [member(f"{name}-node-0-{n}", PLUGINS, name) for n in range(nodes)]
    return [
        *owned("trainer.kubeflow.org/v1alpha1", "TrainJob", name, group),
        *owned(_BUILT_IN, "Job", f"{name}-node-0", members),
    ]


def pytorch_job(name="torch", workers=2, scheduler="berth"):
    """What a user gives training-operator. Its UID is the one that `owned` refers to."""
    spec = {"containers": [container("pytorch", 1)]} | ({"schedulerName": scheduler} if scheduler else {})
    replicas = {
        role: {"replicas": size, "template": {"spec": spec}} for role, size in [("Master", 1), ("Worker", workers)]
    }
    metadata = {"name": name, "namespace": "default", "uid": f"PyTorchJob-{name}"}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": metadata,
        "spec": {"pytorchReplicaSpecs": replicas},
    }


def training_operator(api, name="torch", workers=2):
    """For `pytorch_job`. A template's schedulerName is kept."""
    owner = ("kubeflow.org/v1", "PyTorchJob", name)
    queue = {"queue": "default"} if api == VOLCANO else {}
    group = pod_group(api, name, minMember=workers + 1, minResources={"cpu": str(workers + 1)}, **queue)
    members = [member(f"{name}-master-0", api, name, "master")]
    members += [member(f"{name}-worker-{n}", api, name, "worker") for n in range(workers)]
    return [*owned(*owner, group), *[Admitted(name)] * (api == VOLCANO), *owned(*owner, members)]


def mpi(api, name="mpi", workers=2, *, launcher_waits=False):
    """With launcherCreationPolicy WaitForWorkersReady, the default minimum counts a pod that cannot come."""
    scheduler = "volcano" if api == VOLCANO else "berth"
    timeout = {"scheduleTimeoutSeconds": 0} if api == PLUGINS else {}
    group = pod_group(api, name, minMember=workers + 1, minResources={"cpu": str(workers + 1)}, **timeout)
    members = [member(f"{name}-worker-{n}", api, name, schedulerName=scheduler) for n in range(workers)]
    return [
        *owned("kubeflow.org/v2beta1", "MPIJob", name, group, members),
        *[Running(f"{name}-worker-*")] * launcher_waits,
        *owned(_BUILT_IN, "Job", f"{name}-launcher", member(f"{name}-launcher", api, name, schedulerName=scheduler)),
    ]


def spark(api, name="pi", executors=4):
    """spark-operator in cluster mode. With no `api`, its YuniKorn mode. The driver creates the executors."""
    scheduler = {PLUGINS: "berth", VOLCANO: "volcano", None: "yunikorn"}[api]
    group_name, roles = f"spark-{name}-pg", {"spark-driver": 1, "spark-executor": executors}

    def spark_pod(suffix, role):
        manifest = member(f"{name}-{suffix}", api, group_name, schedulerName=scheduler)
        metadata = manifest["metadata"]
        metadata["labels"] |= {"spark-app-selector": f"spark-{name}", "spark-role": role}
        if not api:
            metadata["annotations"] = {yunikorn.TASK_GROUP_NAME: f"spark-{role}"}
            metadata["annotations"] |= {yunikorn.TASK_GROUPS: task_groups(**roles)} if role == "driver" else {}
        return manifest

    group = pod_group(api, group_name, minMember=1, minResources={"cpu": str(executors + 1)})
    group |= {"status": {"phase": "Pending"}} if api == VOLCANO else {}
    return [
        *owned("sparkoperator.k8s.io/v1beta2", "SparkApplication", name, [group] if api else []),
        spark_pod("driver", "driver"),
        Running(f"{name}-driver"),
        *owned(_BUILT_IN, "Pod", f"{name}-driver", [spark_pod(f"exec-{n + 1}", "executor") for n in range(executors)]),
    ]


def kuberay(api, name="ray", workers=2):
    """With no `api`, its YuniKorn mode. It overwrites schedulerName in each."""
    scheduler = {PLUGINS: "scheduler-plugins-scheduler", VOLCANO: "volcano", None: "yunikorn"}[api]
    owner, group_name = ("ray.io/v1", "RayCluster", name), f"ray-{name}-pg" if api == VOLCANO else name

    def ray_pod(suffix, role):
        if api:
            return member(f"{name}-{suffix}", api, group_name, role, schedulerName=scheduler)
        annotations = {yunikorn.TASK_GROUP_NAME: role, yunikorn.TASK_GROUPS: task_groups(headgroup=1, worker=workers)}
        labels = {"applicationId": name, "queue": "root.default"}
        return pod(f"{name}-{suffix}", cpu=1, labels=labels, annotations=annotations, schedulerName=scheduler)

    group = pod_group(api, group_name, minMember=workers + 1, minResources={"cpu": str(workers + 1)})
    group |= {"status": {"phase": "Pending"}} if api == VOLCANO else {}
    return [
        *owned(*owner, [group] if api else [], controller=api == VOLCANO),
        *owned(*owner, ray_pod("head", "headgroup"), [ray_pod(f"worker-{n}", "worker") for n in range(workers)]),
    ]


def leader_worker_set(name="lws", size=3, *, leader_first=False):
    """The group comes after the leader, which owns it. `leader_first` is the startupPolicy LeaderReady."""
    leader, group_name = f"{name}-0", f"{name}-0-revision"
    group = pod_group(VOLCANO, group_name, minMember=1 if leader_first else size, minResources={"cpu": str(size)})
    return [
        *owned(_BUILT_IN, "StatefulSet", name, member(leader, VOLCANO, group_name)),
        *owned(_BUILT_IN, "Pod", leader, group),
        *[Running(leader)] * leader_first,
        *owned(
            _BUILT_IN, "StatefulSet", leader, [member(f"{leader}-{n}", VOLCANO, group_name) for n in range(1, size)]
        ),
    ]


REPLAYS = {
    "jobset": jobset(),
    "trainer": trainer(),
    "training-operator, scheduler-plugins": training_operator(PLUGINS),
    "training-operator, volcano": training_operator(VOLCANO),
    "mpi, scheduler-plugins": mpi(PLUGINS),
    "mpi, volcano": mpi(VOLCANO),
    "spark, scheduler-plugins": spark(PLUGINS),
    "spark, volcano": spark(VOLCANO),
    "spark, yunikorn": spark(None),
    "kuberay, scheduler-plugins": kuberay(PLUGINS),
    "kuberay, volcano": kuberay(VOLCANO),
    "kuberay, yunikorn": kuberay(None),
    "leaderworkerset": leader_worker_set(),
    "leaderworkerset, leader first": leader_worker_set(leader_first=True),
}
PROFILES = ("berth", "volcano", "yunikorn", "scheduler-plugins-scheduler")  # what the replays' pods ask for


def manifests_of(replay):
    return [step for step in replay if isinstance(step, dict)]

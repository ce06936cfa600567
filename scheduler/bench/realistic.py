"""The bulk that real pods and nodes carry. None of it changes where a pod fits."""

import hashlib
import uuid

from scheduler.kube.timestamps import timestamp_now
from scheduler.sandbox.client import Object

_JOB_SIZE = 50
_REGISTRY = "registry.example.com/ml"
_IMAGE = f"{_REGISTRY}/trainer:2.7.1"
_IMAGES_PER_NODE = 20
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_SETTINGS = {
    "LOG_LEVEL": "info",
    "DATASET_URI": "s3://example-datasets/images/train",
    "BATCH_SIZE": "256",
    "LEARNING_RATE": "0.0003",
    "OMP_NUM_THREADS": "4",
    "NCCL_DEBUG": "WARN",
    "PYTHONUNBUFFERED": "1",
    "OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.monitoring.svc:4317",
}
_FIELDS = {
    "POD_NAME": "metadata.name",
    "POD_IP": "status.podIP",
    "JOB_COMPLETION_INDEX": "metadata.labels['batch.kubernetes.io/job-completion-index']",
}
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
]
# The server gives the creator every field that it sent, so a second manager can keep only what admission adds.
_SECOND_MANAGER = {
    "manager": "policy-controller",
    "operation": "Update",
    "apiVersion": "v1",
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:spec": {"f:preemptionPolicy": {}, "f:priority": {}, "f:tolerations": {}}},
}
_NODE_LABELS = {
    "beta.kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": "standard-64",
    "topology.kubernetes.io/region": "region-1",
    "example.com/node-pool": "batch",
}
_NODE_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
)


def dress(manifest: Object) -> Object:
    """A copy, since the pods of a group share parts. The server adds managedFields and the default tolerations."""
    return {"Pod": _job_pod, "Node": _node}.get(manifest["kind"], dict)(manifest)


def running_status(pod: str, *, is_ready: bool) -> Object:
    now, address = timestamp_now(), _address(pod)
    conditions = dict.fromkeys(("PodReadyToStartContainers", "Initialized"), True)
    conditions |= dict.fromkeys(("Ready", "ContainersReady"), is_ready)
    container = {
        "name": "main",
        "image": _IMAGE,
        "imageID": f"{_REGISTRY}/trainer@sha256:{_digest(_IMAGE)}",
        "containerID": f"containerd://{_digest(pod)}",
        "ready": is_ready,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": now}},
    }
    return {
        "phase": "Running",
        "conditions": [
            {"type": kind, "status": str(is_so), "lastTransitionTime": now} for kind, is_so in conditions.items()
        ],
        "containerStatuses": [container],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": now,
    }


def _job_pod(pod: Object) -> Object:
    """As one of an indexed Job. It has no finalizer, since no controller would remove it."""
    metadata, spec = pod["metadata"], pod["spec"]
    stem, _, number = metadata["name"].rpartition("-")
    batch, index = divmod(int(number), _JOB_SIZE)
    job = f"{stem}-job-{batch}"
    uid = str(uuid.UUID(_digest(job)[:32]))
    completion = {"batch.kubernetes.io/job-completion-index": str(index)}
    ownership = {"controller-uid": uid, "job-name": job}
    labels = ownership | {f"batch.kubernetes.io/{key}": value for key, value in ownership.items()} | completion
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": "8080", **completion}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": uid}
    token = f"kube-api-access-{_digest(metadata['name'])[:5]}"  # differs in every pod, as admission makes it
    return pod | {
        "metadata": metadata
        | {
            "labels": labels | metadata.get("labels", {}),
            "annotations": annotations | metadata.get("annotations", {}),
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
            "managedFields": [_SECOND_MANAGER],
        },
        "spec": spec
        | {
            "hostname": f"{job}-{index}",
            "serviceAccountName": "default",
            "containers": [_container(each, job, token) for each in spec["containers"]],
            "volumes": [
                {"name": "config", "configMap": {"name": job}},
                {"name": token, "projected": {"sources": _TOKEN_SOURCES}},
            ],
        },
    }


def _container(container: Object, job: str, token: str) -> Object:
    settings = _SETTINGS | {"CHECKPOINT_URI": f"s3://example-checkpoints/{job}"}
    return container | {
        "image": _IMAGE,
        "command": ["python", "-m", "trainer", "--config", "/etc/trainer/config.yaml"],
        "env": [
            *({"name": name, "value": value} for name, value in settings.items()),
            *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in _FIELDS.items()),
        ],
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/trainer", "readOnly": True},
            {"name": token, "mountPath": _TOKEN_PATH, "readOnly": True},
        ],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8080}},
    }


def _node(node: Object) -> Object:
    metadata, name, now = node["metadata"], node["metadata"]["name"], timestamp_now()
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    repositories = [f"{_REGISTRY}/trainer", *(f"{_REGISTRY}/tool-{index}" for index in range(1, _IMAGES_PER_NODE))]
    status = {
        "conditions": [
            dict(zip(("type", "status", "reason", "message"), each, strict=True)) | times for each in _NODE_CONDITIONS
        ],
        "addresses": [{"type": "InternalIP", "address": _address(name)}, {"type": "Hostname", "address": name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {
            "architecture": "amd64",
            "operatingSystem": "linux",
            "osImage": "Ubuntu 24.04 LTS",
            "kernelVersion": "6.8.0",
            "containerRuntimeVersion": "containerd://2.0.5",
            "kubeletVersion": "v1.34.3",
            "machineID": _digest(name)[:32],
        },
        "images": [
            {"names": [f"{each}@sha256:{_digest(each)}", f"{each}:2.7.1"], "sizeBytes": 2**31 // rank}
            for rank, each in enumerate(repositories, 1)
        ],
    }
    annotations = {
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    return node | {
        "metadata": metadata | {"labels": _NODE_LABELS | metadata["labels"], "annotations": annotations},
        "spec": node["spec"] | {"providerID": f"example:///region-1/{name}"},
        "status": node["status"] | status,
    }


def _address(name: str) -> str:
    return "10.{}.{}.{}".format(*bytes.fromhex(_digest(name)[:6]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

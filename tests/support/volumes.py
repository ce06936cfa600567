"""Storage manifests in a few words."""

from tests.support.objects import expression

DRIVER = "disk.example.com"
ONCE, MANY, ONE_POD = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def _storage(kind, name, metadata=None, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", zones=()):
    topologies = [{"matchLabelExpressions": [{"key": "zone", "values": list(zones)}]}] if zones else []
    return _storage("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=topologies)


def by_hand(name):
    return storage_class(name, "kubernetes.io/no-provisioner")


def driver(name=DRIVER, *, reports_capacity):
    return _storage("CSIDriver", name, spec={"storageCapacity": reports_capacity})


def node_drivers(node, limits, keys=()):
    drivers = [
        {"name": name, "nodeID": node, "topologyKeys": list(keys), "allocatable": {"count": limit}}
        for name, limit in limits.items()
    ]
    return _storage("CSINode", node, spec={"drivers": drivers})


def capacity(name, class_name, size, labels, **fields):
    topology = {} if labels is None else {"nodeTopology": {"matchLabels": labels}}
    return _storage(
        "CSIStorageCapacity",
        name,
        {"namespace": "default"},
        storageClassName=class_name,
        capacity=size,
        **topology,
        **fields,
    )


def attachment(name, node, volume_name, attacher=DRIVER):
    return _storage(
        "VolumeAttachment",
        name,
        spec={"attacher": attacher, "nodeName": node, "source": {"persistentVolumeName": volume_name}},
    )


def volume(name, class_name="", size="10Gi", *, modes=(ONCE,), where=None, labels=None, **spec):
    """`where` is the labels of the nodes that can reach it."""
    if where:
        terms = [{"matchExpressions": [expression(key, "In", value) for key, value in where.items()]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    spec = {"csi": {"driver": DRIVER, "volumeHandle": name}} | spec
    spec |= {"storageClassName": class_name, "capacity": {"storage": size}, "accessModes": list(modes)}
    metadata = {"name": name, "labels": labels or {}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": "Available"},
    }


def claim_spec(class_name, size="1Gi", modes=(ONCE,), **spec):
    return {
        "storageClassName": class_name,
        "accessModes": list(modes),
        "resources": {"requests": {"storage": size}},
        **spec,
    }


def claim(name, class_name, size="1Gi", *, namespace="default", annotations=None, **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata,
        "spec": claim_spec(class_name, size, **spec),
    }


def bound_pair(name, *, namespace="default", modes=(ONCE,), **options):
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    return [
        volume(f"pv-{name}", modes=modes, claimRef={"namespace": namespace, "name": name}, **options),
        claim(name, "", namespace=namespace, annotations=done, modes=modes, volumeName=f"pv-{name}"),
    ]


def mounting(*claims):
    return [{"name": f"v{index}", "persistentVolumeClaim": {"claimName": name}} for index, name in enumerate(claims)]

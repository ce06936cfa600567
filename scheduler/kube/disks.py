"""The volume types that predate CSI. Their drivers now attach them, and some cannot be mounted twice on a node."""

from collections.abc import Iterator

from scheduler.kube.objects import Disk, DiskSources
from scheduler.model.storage import Attachment

# By field: the provisioner's old name, and the driver that took over.
_MIGRATED = {
    "aws_elastic_block_store": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azure_disk": ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gce_persistent_disk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworx_volume": ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    "vsphere_volume": ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
}
DRIVER_OF_PROVISIONER = dict(_MIGRATED.values())


def disk_attachment(source: DiskSources) -> Attachment | None:
    for field, (_, driver) in _MIGRATED.items():
        disk: Disk | None = getattr(source, field)
        if disk:
            return Attachment(driver, disk.volume_id or disk.pd_name or disk.disk_uri or disk.volume_path)
    return None


def disk_uses(source: DiskSources) -> Iterator[tuple[str, bool]]:
    """Names under which a node can mount the disk only once, unless all who do merely read it."""
    if disk := source.aws_elastic_block_store:
        yield f"EBS {disk.volume_id}", False
    if disk := source.gce_persistent_disk:
        yield f"GCE {disk.pd_name}", disk.read_only
    if disk := source.iscsi:
        yield f"iSCSI {disk.iqn}", disk.read_only
    if disk := source.rbd:
        yield from ((f"RBD {monitor} {disk.pool} {disk.image}", disk.read_only) for monitor in disk.monitors)

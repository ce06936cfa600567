"""A written manifest on top of a stored object of its name, which keeps what the cluster has put on it."""

import msgspec
from msgspec.structs import replace

from scheduler.simulation.manifest import Manifest, Outline

# Others have nothing from the cluster that matters, and a field that is left out of them must go.
_MERGED = ("Node", "Namespace", "PersistentVolume", "PersistentVolumeClaim")


def applied(stored: Manifest, written: Manifest) -> Manifest:
    """`stored` itself, if applying cannot change it."""
    if written.kind == "Pod":  # one that waits is taken to be recreated, so that a user can try a mend
        return stored if msgspec.convert(stored.body(), Outline).spec.get("nodeName") else written
    if written.kind not in _MERGED:
        return written
    old, new = (msgspec.convert(each.body(), Outline) for each in (stored, written))
    labels, annotations = old.metadata.labels | new.metadata.labels, old.metadata.annotations | new.metadata.annotations
    metadata = replace(old.metadata, labels=labels, annotations=annotations)
    merged = Outline(metadata, old.spec | new.spec, new.status or old.status)
    return replace(written, raw=msgspec.Raw(msgspec.json.encode(merged)), is_stored=True, is_edited=True)

"""The objects that there would be, once each had been applied in turn."""

from collections import Counter
from collections.abc import Iterable

from scheduler.kube.decoding import UNREADABLE
from scheduler.model.errors import BerthError
from scheduler.simulation.applying import applied
from scheduler.simulation.kinds import KINDS, Kind
from scheduler.simulation.manifest import Manifest

_NEW_UID = "simulated-"


class Inventory:
    def __init__(self, manifests: Iterable[Manifest], namespace: str) -> None:
        self.objects: dict[tuple[str, str, str, str], Manifest] = {}
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._namespace = namespace
        self._uids: set[str] = set()
        for manifest in manifests:
            self.add(manifest)

    def add(self, manifest: Manifest) -> None:
        group = manifest.group
        if (kind := KINDS.get((group, manifest.kind))) is None:
            _check_is_unrelated(manifest)
            self.skipped[f"{manifest.kind}.{group}".rstrip(".")] += 1
            return
        if not manifest.name:
            raise BerthError(f"{manifest.where}: this {manifest.kind} has no `metadata.name`")
        if manifest.name.endswith("*"):  # from generateName
            manifest.name = f"{manifest.name[:-1]}new{len(self._uids)}"
        manifest.namespace = (manifest.namespace or self._namespace) if kind.is_namespaced else ""
        key = (group, manifest.kind, manifest.namespace, manifest.name)
        if earlier := self.objects.get(key):
            manifest.uid = earlier.uid
            if earlier.is_stored and not manifest.is_stored:
                manifest = self._apply(earlier, manifest)
        elif not manifest.uid or manifest.uid in self._uids:  # a renamed copy of a dumped object is a new one
            manifest.uid, manifest.is_stored = self.new_uid(), False
        self._uids.add(manifest.uid)
        self.objects[key] = manifest

    def _apply(self, stored: Manifest, written: Manifest) -> Manifest:
        try:
            result = applied(stored, written)
        except UNREADABLE as error:
            raise written.blamed(error) from None
        if result is stored:
            self.notes.append(f"{stored.kind} {stored.namespace}/{stored.name} has a node already, and stays as it is")
        return result

    def new_uid(self) -> str:
        self._uids.add(uid := f"{_NEW_UID}{len(self._uids):09}")
        return uid

    def of_kind(self, *kinds: str) -> list[Manifest]:
        return [each for each in self.objects.values() if each.kind in kinds]


def _check_is_unrelated(manifest: Manifest) -> None:
    """Skipping a mistyped Node or Job would give a wrong answer."""
    kind, group = manifest.kind, manifest.group
    if not (kind.isascii() and kind.isalnum()):
        raise BerthError(f"{manifest.where}: {kind[:60]!r} cannot be a `kind`")
    for (known_group, known), terms in (*KINDS.items(), (("", "List"), Kind(False))):
        if known.lower() == kind.lower() and (group == known_group or "." not in group):  # a CRD's group has a dot
            api_version = f"{known_group}/{terms.versions[0]}".lstrip("/")
            raise BerthError(f"{manifest.where}: did you mean `apiVersion: {api_version}` and `kind: {known}`?")


def is_new(uid: str) -> bool:
    return uid.startswith(_NEW_UID)

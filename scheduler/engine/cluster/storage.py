"""Claims and volumes, the choices made for them that the API does not show yet, and what each node has attached."""

from collections import Counter
from typing import Any

from scheduler.engine.counting import count, count_under
from scheduler.model.storage import (
    AttachedVolume,
    Attachment,
    Capacity,
    Choice,
    Claim,
    ClaimKey,
    Driver,
    NodeDrivers,
    StorageClass,
    StorageObject,
    Volume,
)

Use = ClaimKey | Attachment | str  # a claim, an inline disk, or a volume by name


class Storage:
    def __init__(self) -> None:
        self.claims: dict[ClaimKey, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.drivers: dict[str, Driver] = {}
        self.node_drivers: dict[str, NodeDrivers] = {}
        self.capacities: dict[str, Capacity] = {}
        self.attached_volumes: dict[str, AttachedVolume] = {}
        self.tables: dict[type, dict[Any, Any]] = {
            Claim: self.claims,
            Volume: self.volumes,
            StorageClass: self.classes,
            Driver: self.drivers,
            NodeDrivers: self.node_drivers,
            Capacity: self.capacities,
            AttachedVolume: self.attached_volumes,
        }
        # Volumes' names, by the claim that they are reserved for or, if by none, by their class.
        self.offered: dict[ClaimKey | str, Counter[str]] = {}
        self.choices: dict[ClaimKey, Counter[Choice]] = {}  # counted by the pods that rely on them
        self.chosen_volumes: Counter[str] = Counter()
        self.turned_down: dict[ClaimKey, Counter[str]] = {}  # nodes that a provisioner has failed for
        self.revisions: Counter[str] = Counter()  # by class, of its unclaimed volumes and its capacity

        self._uses: dict[str, Counter[Use]] = {}  # by node
        self._users: dict[Use, Counter[str]] = {}
        self._attachments: dict[str, dict[Attachment, bool]] = {}  # by node, with whether a pod there uses it
        self._mounted_on: dict[Attachment, Counter[str]] = {}
        self._attached_by: dict[str, Counter[str]] = {}  # by driver, then node
        self._stale_nodes: set[str] = set()

    def put(self, new: StorageObject) -> None:
        table = self.tables[type(new)]
        if old := table.get(new.key):
            self._index(old, -1)
        table[new.key] = new
        self._index(new, 1)

    def remove(self, old: StorageObject) -> None:
        del self.tables[type(old)][old.key]
        if isinstance(old, Claim):
            self.turned_down.pop(old.key, None)
        self._index(old, -1)

    def choice_for(self, claim: Claim) -> Choice | None:
        """What was decided for the claim, unless the API has since shown otherwise."""
        for choice in self.choices.get(claim.key, ()):
            if choice.volume:
                if (volume := self.volumes.get(choice.volume)) and volume.claim in (None, claim.key):
                    return choice
            elif claim.selected_node in ("", choice.node):
                return choice
        return None

    def provisions(self) -> list[Choice]:
        """Volumes that are to be made, and are not yet."""
        unbound = (claim for key in self.choices if (claim := self.claims.get(key)) and not claim.volume)
        return [choice for claim in unbound if (choice := self.choice_for(claim)) and not choice.volume]

    def reserved_for(self, claim: Claim) -> list[Volume]:
        """Volumes that an administrator has pointed at the claim, and that can serve it."""
        return [
            volume
            for volume in map(self.volumes.__getitem__, self.offered.get(claim.key, ()))
            if volume.claim_uid in ("", claim.uid)
            and volume.size >= claim.size
            and (volume.traits, volume.storage_class) == (claim.traits, claim.storage_class)
        ]

    def turn_down(self, choice: Choice) -> None:
        count_under(self.turned_down, choice.claim, choice.node, 1)

    def choose(self, choice: Choice, times: int) -> None:
        count_under(self.choices, choice.claim, choice, times)
        if choice.volume:
            count(self.chosen_volumes, choice.volume, times)

    def use(self, use: Use, node: str, times: int) -> None:
        count_under(self._uses, node, use, times)
        count_under(self._users, use, node, times)
        self._stale_nodes.add(node)
        if node not in self._uses:
            self._refresh_node(node)

    def nodes_using(self, use: Use) -> Counter[str]:
        return self._users.get(use, Counter())

    def attachment_of(self, use: Use) -> Attachment | None:
        if isinstance(use, Attachment):
            return use
        if isinstance(use, str):
            return self.volumes[use].attachment if use in self.volumes else None
        if (claim := self.claims.get(use)) is None:
            return None
        if claim.volume in self.volumes:
            return self.volumes[claim.volume].attachment
        storage_class = self.classes.get(claim.storage_class)  # its volume is yet to be made
        return Attachment(storage_class.provisioner, f"claim {use.namespace}/{use.name}") if storage_class else None

    def attached_by(self, driver: str) -> Counter[str]:
        """How many of the driver's volumes each node has."""
        self._refresh()
        return self._attached_by.get(driver, Counter())

    def mounted_on(self, attachment: Attachment) -> Counter[str]:
        """Where a pod uses it. To kube-scheduler, one that only lingers on a node takes a second place there."""
        self._refresh()
        return self._mounted_on.get(attachment, Counter())

    def _index(self, changed: StorageObject, times: int) -> None:
        match changed:
            case Claim():
                self._stale_nodes.update(self.nodes_using(changed.key))
            case Volume():
                self._stale_nodes.update(self.nodes_using(changed.key), self.nodes_using(changed.claim or ""))
                if not changed.is_deleting and (changed.claim or changed.is_available):
                    count_under(self.offered, changed.claim or changed.storage_class, changed.key, times)
                self.revisions[changed.storage_class] += changed.claim is None
            case Capacity():
                self.revisions[changed.storage_class] += 1
            case StorageClass():
                self._stale_nodes.update(self._uses)
            case AttachedVolume():
                self.use(changed.volume, changed.node, times)

    def _refresh(self) -> None:
        for node in list(self._stale_nodes):
            self._refresh_node(node)

    def _refresh_node(self, node: str) -> None:
        self._stale_nodes.discard(node)
        now: dict[Attachment, bool] = {}
        for use in self._uses.get(node, ()):
            if attachment := self.attachment_of(use):
                now[attachment] = now.get(attachment) or not isinstance(use, str)
        for attachment, is_mounted in self._attachments.get(node, {}).items() ^ now.items():
            times = 1 if now.get(attachment) == is_mounted else -1
            count_under(self._attached_by, attachment.driver, node, times)
            if is_mounted:
                count_under(self._mounted_on, attachment, node, times)
        self._attachments.pop(node, None)
        if now:
            self._attachments[node] = now

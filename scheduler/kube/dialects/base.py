"""What a dialect provides."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from scheduler.kube.dialects.fields import invalid
from scheduler.kube.objects import Json, PodObject
from scheduler.model.groups import Group
from scheduler.model.waits import Wait


class Says(NamedTuple):
    """What a pod declares in one dialect."""

    gang: str = ""
    role: str = ""
    queue: str = ""
    refers_to: str = ""  # the API group of its PodGroup
    inline: Group | None = None
    fault: Wait | None = None


class Counts(NamedTuple):
    """A gang's members. Running ones are bound, whether or not their containers have started."""

    pending: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0

    def has_started(self, minimum: int) -> bool:
        return self.running + self.succeeded >= minimum


class Dialect(ABC):
    keys: tuple[str, ...] = ()  # a pod with none of these labels or annotations is not read

    @abstractmethod
    def read_pod(self, pod: PodObject) -> Says: ...


class ObjectDialect(Dialect):
    """One whose groups are PodGroup objects."""

    api: str
    versions: tuple[str, ...]  # the best first
    status_path = "/status"  # below the object's own path

    def decode(self, body: Json) -> Group:
        """A group that cannot be read still exists, so that its pods can be told why they wait."""
        subject = f"The PodGroup {body['metadata']['name']}"
        try:
            return self._decode(body.get("spec") or {}, subject)
        except ValueError as error:
            return Group(fault=invalid(subject, error))

    def status_patch(self, body: Json, counts: Counts, minimum: int, now: str) -> Json | None:
        """A merge patch, if one is due. It conflicts unless the group is still as it was seen."""
        status = self._next_status(body, counts, minimum, now)
        return status and {"metadata": {"resourceVersion": body["metadata"]["resourceVersion"]}, "status": status}

    @abstractmethod
    def _decode(self, spec: Json, subject: str) -> Group: ...

    @abstractmethod
    def _next_status(self, body: Json, counts: Counts, minimum: int, now: str) -> Json | None: ...

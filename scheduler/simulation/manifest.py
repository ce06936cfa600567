"""One object of the input. It stays JSON until it is needed, so that only what Berth reads is ever built."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from scheduler.kube.decoding import prune, repair
from scheduler.kube.objects import Identity, Metadata, Part
from scheduler.model.errors import BerthError
from scheduler.model.resources import parse_thousandths
from scheduler.simulation.spelling import QUANTITY_MAPS, tidy_json

T = TypeVar("T")
Body = dict[str, Any]
CLUSTER = "the cluster"


class Naming(Identity, frozen=True):
    generate_name: str = ""
    creation_timestamp: str | None = None


class Head(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    metadata: Naming = Naming()
    items: list[msgspec.Raw] | Body | str | None = None  # an unrelated kind may mean anything by it


class Outline(Part, frozen=True):
    metadata: Metadata
    spec: Body = {}
    status: Body = {}


class Manifest(msgspec.Struct, gc=False):
    where: str
    api_version: str
    kind: str
    name: str
    namespace: str
    uid: str
    is_stored: bool  # it has been through an API server, which has filled in its defaults
    raw: msgspec.Raw
    is_edited: bool = False  # a written manifest has been applied to it

    @classmethod
    def of(cls, where: str, api_version: str, kind: str, naming: Naming, raw: msgspec.Raw) -> "Manifest":
        is_stored = bool(naming.uid and naming.resource_version and naming.creation_timestamp)
        return cls(where, api_version, kind, naming.name, naming.namespace, naming.uid, is_stored, raw)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_as_stored(self) -> bool:
        """If so, a fault in it is not the user's to correct, and must not stop the simulation."""
        return self.is_stored and not self.is_edited

    def body(self) -> Body:
        body: Body = tidy_json(repair(self.raw) if self.is_stored else prune(self.raw))
        body.setdefault("metadata", {}).update(name=self.name, namespace=self.namespace, uid=self.uid)
        return body

    def blamed(self, error: Exception) -> BerthError:
        problem = describe(error)
        if "is not a quantity" in problem and (path := next(_bad_quantities(self.body(), "$"), None)):
            problem += f" - at `{path}`"
        return BerthError(f"{self.where}: {self.kind} {self.name[:253]}: {problem}")


def read(raw: msgspec.Raw, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=schema)
    except (msgspec.ValidationError, RecursionError):
        return msgspec.json.decode(msgspec.json.encode(tidy_json(prune(raw))), type=schema)


def describe(error: Exception) -> str:
    return str(error)[:500]


def _bad_quantities(value: object, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _bad_quantities(each, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, each in value.items():
            if path.rpartition(".")[2] not in QUANTITY_MAPS:
                yield from _bad_quantities(each, f"{path}.{key}")
                continue
            try:
                parse_thousandths(str(each))
            except ValueError:
                yield f"{path}.{key}"

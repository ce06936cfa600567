"""The releases of Berth in this cluster, and what each one's leader says that it serves.

They are found by the chart's ClusterRoleBindings, which no tenant can write. No other namespace's Lease is read.
"""

import math
import time
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from scheduler.kube.api import Api, path_of, read_if_exists
from scheduler.kube.decoding import UNREADABLE, decoder
from scheduler.kube.lease import Renewals, lease_path
from scheduler.kube.objects import Object, Part
from scheduler.model.config import Config
from scheduler.model.names import SERVES

GROUP, PLURAL = "rbac.authorization.k8s.io", "clusterrolebindings"
_OF_THE_CHART = {"labelSelector": "app.kubernetes.io/name=berth"}
_INSTANCE = "app.kubernetes.io/instance"


class Scope(Part, frozen=True):
    """What one replica serves."""

    holder: str  # a version that knows no scopes leaves the last holder's on the Lease
    profiles: dict[str, dict[str, str]]  # each schedulerName's nodeSelector
    queue_selector: dict[str, str] = {}


class Release(NamedTuple):
    namespace: str
    scope: Scope
    is_older: bool
    is_live: bool


class _Reference(Part, frozen=True):
    kind: str
    name: str
    namespace: str = ""


class _Binding(Object, frozen=True, kw_only=True):
    role_ref: _Reference
    subjects: tuple[_Reference, ...] = ()


_read_binding = decoder(_Binding)


def encode_scope(config: Config, holder: str) -> str:
    profiles = {each.scheduler_name: each.node_selector for each in config.profiles}
    return msgspec.json.encode(Scope(holder, profiles, config.queue_selector)).decode()


class Releases:
    def __init__(self, api: Api) -> None:
        self._api, self._namespace = api, api.credentials.namespace
        self._renewals: dict[str, Renewals] = {}  # of the Leases that have been seen held, by namespace
        self.others: list[Release] = []  # those in other namespaces that have published a scope, oldest first
        self.housemate: Scope | None = None  # the holder's of this namespace's Lease, if releases share that

    async def read(self) -> None:
        ages, names_here = await self._find_installed()
        # A Berth that the chart did not install cannot be found by the others, so it comes after all of them.
        own_age = ages.pop(self._namespace, math.inf), self._namespace
        by_age = sorted((age, namespace) for namespace, age in ages.items())
        others = [await self._read_release(each, is_older=(age, each) < own_age) for age, each in by_age]
        shared = await read_if_exists(self._api, lease_path(self._namespace)) if len(names_here) > 1 else None
        self.others = [each for each in others if each]
        self.housemate = _scope_on(shared) if shared and shared["spec"].get("holderIdentity") else None
        self._renewals = {namespace: each for namespace, each in self._renewals.items() if namespace in ages}

    async def _find_installed(self) -> tuple[dict[str, float], set[str]]:
        """When a release was first installed in each namespace, and the names of those in this one."""
        ages: dict[str, float] = {}
        names_here: set[str] = set()
        async for page in self._api.pages(path_of(PLURAL, api=f"{GROUP}/v1"), _OF_THE_CHART):
            for binding in map(_read_binding, page.items or ()):
                created = binding.metadata.creation_timestamp
                for subject in binding.subjects:
                    # A binding of the chart's view role may well have the chart's labels, and a tenant as its subject.
                    if created and (subject.kind, subject.name) == ("ServiceAccount", binding.role_ref.name):
                        ages[subject.namespace] = min(created.timestamp(), ages.get(subject.namespace, math.inf))
                        if subject.namespace == self._namespace:
                            names_here.add(binding.metadata.labels.get(_INSTANCE, ""))
        return ages, names_here

    async def _read_release(self, namespace: str, *, is_older: bool) -> Release | None:
        asked_at = time.monotonic()
        lease = await read_if_exists(self._api, lease_path(namespace))
        if not lease or not (scope := _scope_on(lease)):
            return None
        if lease["spec"].get("holderIdentity"):
            renewals = self._renewals.setdefault(namespace, Renewals())
        elif is_older and namespace in self._renewals:  # it keeps its place while the Lease passes between its replicas
            renewals = self._renewals[namespace]
        else:
            return Release(namespace, scope, is_older, is_live=False)
        return Release(namespace, scope, is_older, is_live=not renewals.have_ceased(lease["spec"], asked_at))


def _scope_on(lease: dict[str, Any]) -> Scope | None:
    with suppress(KeyError, *UNREADABLE):
        scope = msgspec.json.decode(lease["metadata"]["annotations"][SERVES], type=Scope)
        if lease["spec"].get("holderIdentity") in (None, "", scope.holder):
            return scope
    return None

"""Lists a collection that the API server may be unable to read in one namespace.

A CRD that keeps unknown fields lets it store an object too deep for its own parser. From then on it fails every list
that would hold that object, and its watches of the collection fall silent.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from scheduler.kube.api import Api, ApiError, path_of

# Its cache of the collection answers 429 or 504 once it cannot be filled.
BROKEN = (429, 500, 504)


@dataclass
class Listing:
    items: list[msgspec.Raw] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by namespace: the server's words


async def list_all(api: Api, path: str) -> list[msgspec.Raw]:
    return [item async for page in api.pages(path, {}) for item in page.items or ()]


async def list_by_namespace(api: Api, plural: str, api_version: str, namespaces: Iterable[str]) -> Listing:
    listing = Listing()
    for namespace in namespaces:
        try:
            listing.items += await list_all(api, path_of(plural, namespace=namespace, api=api_version))
        except ApiError as error:
            if error.status != 500:
                raise
            listing.failures[namespace] = str(error)[:200]
    return listing


async def list_readable(api: Api, plural: str, api_version: str, namespace: str, needed: Iterable[str]) -> Listing:
    """List a namespace, or all of them if it is empty. Should that fail, list the `needed` ones one by one."""
    try:
        return Listing(await list_all(api, path_of(plural, namespace=namespace, api=api_version)))
    except ApiError as error:
        if error.status != 500:
            raise
    return await list_by_namespace(api, plural, api_version, needed)

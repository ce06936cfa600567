"""Which version of a collection the cluster serves, where it may serve none."""

from collections.abc import Iterable

from scheduler.kube.api import Api, ApiError, path_of, read_if_exists


async def find_served(api: Api, plural: str, group: str, versions: Iterable[str], namespace: str = "") -> str | None:
    """The apiVersion of the first of these that is served. Raises the 403 if the caller may not list it."""
    for version in versions:
        api_version = f"{group}/{version}"
        try:
            await api.get(path_of(plural, namespace=namespace, api=api_version), {"limit": "1"})
        except ApiError as error:
            if error.status == 500 and await _is_installed(api, plural, api_version):
                return api_version  # the server cannot read the first object: see `listing.py`
            # A list of what is not installed is forbidden before it is not found.
            if error.status != 404 and (error.status != 403 or await _is_installed(api, plural, api_version)):
                raise
        else:
            return api_version
    return None


async def _is_installed(api: Api, plural: str, api_version: str) -> bool:
    listing = await read_if_exists(api, f"/apis/{api_version}") or {}
    return any(each["name"] == plural for each in listing.get("resources") or ())

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from scheduler.model.errors import BerthError

if TYPE_CHECKING:
    from scheduler.kube.api import Api

T = TypeVar("T")
_PATIENCE = 20  # seconds of silence from the server


def with_api(kubeconfig: Path | None, context: str | None, read: Callable[["Api"], Awaitable[T]]) -> T:
    from scheduler.kube.api import Api
    from scheduler.kube.credentials import load_credentials

    async def connected() -> T:
        async with Api(load_credentials(kubeconfig, context), patience=_PATIENCE) as api:
            return await read(api)

    try:
        return asyncio.run(connected())
    except msgspec.DecodeError as error:
        raise BerthError(f"the server's answer is not that of a Kubernetes API: {error}") from None

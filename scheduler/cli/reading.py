import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from scheduler.kube.api import Api

T = TypeVar("T")


def with_api(kubeconfig: Path | None, context: str | None, read: Callable[["Api"], Awaitable[T]]) -> T:
    from scheduler.kube.api import Api
    from scheduler.kube.credentials import load_credentials

    async def connected() -> T:
        async with Api(load_credentials(kubeconfig, context)) as api:
            return await read(api)

    return asyncio.run(connected())

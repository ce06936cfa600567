import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.options import Context, Kubeconfig
from scheduler.cli.reading import with_api
from scheduler.model.errors import BerthError

if TYPE_CHECKING:
    from scheduler.kube.api import Api


def untaint(
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Where the release ran.")] = "berth-system",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Remove the taints that a stopped Berth has left on nodes."""
    with_api(kubeconfig, context, lambda api: _untaint(api, namespace))


async def _untaint(api: "Api", owner: str) -> None:
    from scheduler.kube.node_taints import CONCURRENCY, set_taint, tainted_nodes

    slots = asyncio.Semaphore(CONCURRENCY)

    async def remove(name: str) -> None:
        async with slots:
            await set_taint(api, name, owner, is_wanted=False)
        print(f"node/{name} untainted")

    names = await tainted_nodes(api, owner)
    results = await asyncio.gather(*map(remove, names), return_exceptions=True)
    if errors := [each for each in results if each]:
        raise BerthError(f"{len(errors)} of {len(names)} nodes are still tainted: {errors[0]}")
    if not names:
        print(f"No node has a taint of the release in {owner}.")

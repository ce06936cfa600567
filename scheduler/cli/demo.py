from typing import Annotated

import typer

from scheduler.cli.options import sandbox_extra


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave it up for kubectl until Ctrl-C.")] = False,
) -> None:
    """Watch two teams' Jobs share a small GPU cluster, on a real control plane with simulated nodes."""
    with sandbox_extra():
        from scheduler.sandbox.demo import run_demo

    run_demo(keep=keep)

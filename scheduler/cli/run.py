from pathlib import Path
from typing import Annotated, Literal

import typer

from scheduler.cli.options import Context, Kubeconfig


def run(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Profiles and timeouts, in YAML.")] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz.")
    ] = "127.0.0.1:8080",
    leader_elect: Annotated[bool, typer.Option(help="Schedule only while holding the Lease.")] = True,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(help="debug adds a line for each bound pod."),
    ] = "info",
) -> None:
    """Run the scheduler."""
    import uvloop

    from scheduler.kube.credentials import load_credentials
    from scheduler.operator.config_file import load_config
    from scheduler.operator.main import run_operator
    from scheduler.telemetry.logs import set_up_logging

    set_up_logging(log_level)
    uvloop.run(
        run_operator(load_config(config), load_credentials(kubeconfig, context), listen, leader_elect=leader_elect)
    )

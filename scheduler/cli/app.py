import io
import os
import sys

import typer

from scheduler.cli import bench, demo, explain, gangs, queues, run, simulate, untaint
from scheduler.cli.text import plain
from scheduler.model.errors import BerthError

app = typer.Typer(
    help="A gang and queue scheduler for Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    run.run,
    explain.explain,
    queues.queues,
    gangs.gangs,
    simulate.simulate,
    untaint.untaint,
    demo.demo,
    bench.bench,
):
    app.command()(command)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy starts a spinning thread for each core of the node
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except BerthError as error:
        sys.exit(f"berth: {plain(str(error))}")

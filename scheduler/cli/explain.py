import shutil
import sys
import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.options import Context, Kubeconfig, Namespace, Output
from scheduler.cli.reading import with_api
from scheduler.cli.text import age, plain, to_json
from scheduler.model.waits import listing

if TYPE_CHECKING:
    from scheduler.views.explanation import Explanation
    from scheduler.views.pods import WaitView

Field = tuple[str, str]
_LABEL_WIDTH = 12


def explain(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="POD_OR_GANG", help="NAME, alone or after pod/, gang/, job/, deployment/ or statefulset/."
        ),
    ],
    namespace: Namespace = None,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a pod or gang waits, and what would unblock it."""
    from scheduler.views.explanation import read_explanation

    found = with_api(
        kubeconfig, context, lambda api: read_explanation(api, namespace or api.credentials.namespace, subject)
    )
    if output == "json":
        print(to_json(found))
        return
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for label, text in _fields(found):
        lines = textwrap.wrap(plain(text), max(20, width - _LABEL_WIDTH), break_on_hyphens=False)
        heading = typer.style(f"{label}:".ljust(_LABEL_WIDTH), bold=True) if label else " " * _LABEL_WIDTH
        typer.echo(heading + f"\n{' ' * _LABEL_WIDTH}".join(lines) if lines else "")


def _fields(found: "Explanation") -> Iterator[Field]:
    pod, gang = found.pod, found.gang
    if pod:
        where = f" (node {pod.node})" if pod.node else ""
        yield "Pod", f"{pod.namespace}/{pod.name}, {pod.state}{where}, {age(pod.created)} old"
    if gang:
        yield "Gang", f"{gang.namespace}/{gang.name}, {gang.state}, {age(gang.created)} old"
        if gang.run:
            yield "Run", gang.run
        counts = f"{gang.running} running, {gang.succeeded} succeeded, {gang.waiting} waiting"
        yield "Members", f"{counts}; minimum {gang.minimum or 'unknown'}"
    if queue := (pod and pod.queue) or (gang and gang.queue):
        yield "Queue", queue
    for wait in [pod.wait] if pod and pod.wait else gang.waits if gang else []:
        yield "", ""
        yield from _wait_fields(wait, name_pods=not (pod and pod.wait))
    if gang and gang.state == "Short" and not gang.waiting:
        yield "", ""
        yield "To unblock", "replace the members that were lost; they will go ahead of new work"


def _wait_fields(wait: "WaitView", *, name_pods: bool) -> Iterator[Field]:
    if name_pods:
        yield "Pods", listing(wait.pods, most=3)
    if wait.reason:
        yield "Reason", wait.reason
    yield "Cause", wait.cause
    if wait.detail:
        label = f"{age(datetime.fromisoformat(wait.as_of))} ago" if wait.as_of else "Detail"
        for sentence in wait.detail.split(". "):
            yield label, sentence
            label = ""
    yield "To unblock", wait.remedy

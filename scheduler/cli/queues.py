import asyncio
import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.options import Context, Kubeconfig, Output
from scheduler.cli.reading import with_api
from scheduler.cli.text import plain, table, to_json
from scheduler.model.errors import BerthError
from scheduler.model.names import DEFAULT_QUEUE
from scheduler.model.resources import PODS, parse_totals, to_readable

if TYPE_CHECKING:
    from scheduler.kube.api import Api
    from scheduler.views.queues import QueueView

BAR_WIDTH = 20
_USED, _BORROWED, _UNUSED, _HEADROOM = "█", "▓", "░", "·"
_LEGEND = f"{_USED} within guarantee  {_BORROWED} beyond it  {_UNUSED} guarantee unused  {_HEADROOM} room to the limit"
_COLOURS = {ord(_USED): typer.style(_USED, fg="green"), ord(_BORROWED): typer.style(_BORROWED, fg="yellow")}
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def queues(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep showing changes until Ctrl-C.")] = False,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the queue tree, with usage against guarantees and limits."""
    from scheduler.views.queues import read_queues

    async def show(api: "Api") -> None:
        render = to_json if output == "json" else _render
        redraws = watch and output == "text" and sys.stdout.isatty()
        text, shown = render(await read_queues(api)), ""
        while True:
            if (screen := _as_screen(text) if redraws else text) != shown:
                typer.echo(screen.translate(_COLOURS) if output == "text" else screen)
                shown = screen
            if not watch:
                return
            await asyncio.sleep(1)
            try:
                text = render(await read_queues(api))
            except BerthError as error:
                print(f"berth: {plain(str(error))}", file=sys.stderr)
                shown = "" if redraws else shown

    with_api(kubeconfig, context, show)


def _as_screen(text: str) -> str:
    width, height = shutil.get_terminal_size()
    lines, room = text.splitlines(), height - 2
    more = [f"... and {len(lines) - room} more lines"] if len(lines) > room else []
    return _CLEAR_SCREEN + "\n".join(
        line if len(line) <= width else f"{line[: width - 1]}>" for line in lines[:room] + more
    )


def _render(found: list["QueueView"]) -> str:
    rows = [["QUEUE", "WEIGHT", "SHARE", "RESOURCE", "USAGE", "USED", "GUARANTEED", "LIMIT", "PENDING"]]
    notes = ["No Berth replica holds the Lease, so these figures may be old."] if found[0].stale else []
    for queue, branch in zip(found, _branches(found), strict=True):
        share = "?" if queue.share is None else f"{queue.share:.1%}"
        head = [branch + queue.name, f"{queue.weight:g}", share]
        for usage in _usage_rows(queue):
            rows.append(head + usage)
            head = [branch.replace("├─", "│ ").replace("└─", "  "), "", ""]
        if queue.message:
            notes.append(f"{queue.name}: {plain(queue.message)}")
        elif queue.share is None:
            more = ", or create a Queue of this name" if queue.name == DEFAULT_QUEUE else ""
            notes.append(f"{queue.name}: no usage has been published. Check that Berth is running{more}.")
    return "\n".join([table(rows), "", _LEGEND, *notes])


def _branches(found: list["QueueView"]) -> list[str]:
    """The tree's lines to the left of each name. Read from the bottom, a later sibling is already known."""
    branches: list[str] = []
    continues: set[int] = set()
    for queue in reversed(found):
        trunk = "".join("│  " if depth in continues else "   " for depth in range(1, queue.depth))
        branches.append(trunk + ("├─ " if queue.depth in continues else "└─ ") if queue.depth else "")
        continues = {depth for depth in continues if depth < queue.depth} | {queue.depth}
    return branches[::-1]


def _usage_rows(queue: "QueueView") -> Iterator[list[str]]:
    """A row for each resource that the queue has terms for, or else for each that it asks for."""
    used, pending = parse_totals(queue.allocated or {}), parse_totals(queue.pending or {})
    guaranteed, limit = parse_totals(queue.guaranteed), parse_totals(queue.limit)
    for resource in sorted((guaranteed | limit) or (used | pending).keys() - {PODS} or [PODS]):
        amounts = [
            None if queue.allocated is None else used.get(resource, 0),
            guaranteed.get(resource),
            limit.get(resource),
            None if queue.pending is None else pending.get(resource, 0),
        ]
        bar = _bar(used.get(resource, 0), guaranteed.get(resource, 0), limit.get(resource))
        yield [plain(resource), bar, *("-" if each is None else to_readable(resource, each) for each in amounts)]


def _bar(used: int, guaranteed: int, limit: int | None) -> str:
    if not guaranteed and limit is None:
        return ""
    whole = max(used, guaranteed, limit or 0, 1)

    def cells(amount: int) -> int:
        return -(-amount * BAR_WIDTH // whole)  # rounded up, so that any use shows

    bar = (_USED * cells(min(used, guaranteed))).ljust(cells(used), _BORROWED).ljust(cells(guaranteed), _UNUSED)
    return bar.ljust(BAR_WIDTH, _HEADROOM)

import gc
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.options import Context, Kubeconfig, Output
from scheduler.cli.reading import with_api
from scheduler.cli.text import plain, to_json
from scheduler.model.errors import BerthError
from scheduler.model.waits import listing

if TYPE_CHECKING:
    from scheduler.kube.api import Api
    from scheduler.simulation.manifest import Manifest
    from scheduler.simulation.report import Report, ReportEntry

_MOST_SHOWN = 30  # entries under one heading


def simulate(
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", metavar="FILE", help="Manifests or dumps: a file, a directory, or -."),
    ] = None,
    more: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="More, read after those.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Put the files on top of the cluster. It only reads.")] = False,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The scheduler's config file.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="For objects that name none. Default: default, or --live's context's."),
    ] = None,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what would start, be evicted or wait, and change nothing."""
    from scheduler.operator.config_file import load_config
    from scheduler.simulation.cluster import read_cluster
    from scheduler.simulation.files import read_files
    from scheduler.simulation.simulate import simulate

    async def look(api: "Api") -> tuple[list["Manifest"], str]:
        return await read_cluster(api), api.credentials.namespace

    paths = [*(files or ()), *(more or ())]
    if not (paths or live):
        raise BerthError("give -f FILE, --live or both")
    if (kubeconfig or context) and not live:
        raise BerthError("--kubeconfig and --context go only with --live")
    gc.set_threshold(200_000, 50)  # nearly all that is built lives to the end
    settings, written = load_config(config), list(read_files(paths))
    if paths and not written:  # as after a pipe from a command that failed
        raise BerthError(f"there are no objects in {listing([str(each) for each in paths])}")
    existing, usual = with_api(kubeconfig, context, look) if live else ([], "default")
    found = simulate([*existing, *written], settings, namespace or usual, time.time())
    print(to_json(found) if output == "json" else "\n".join(_lines(found)))


def _lines(found: "Report") -> Iterator[str]:
    sections = {
        "Would start": found.starts,
        "Would be evicted": found.evictions,
        "Would wait": found.waits,
        "Left out": found.left_out,
    }
    for heading, entries in sections.items():
        if entries:
            yield f"{heading}: {_pods(entries)}"
            for entry in entries[:_MOST_SHOWN]:
                yield from _entry(entry)
            if rest := entries[_MOST_SHOWN:]:
                reasons = Counter(entry.reason for entry in rest for _ in entry.pods if entry.reason)
                why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
                yield f"  ... and {_pods(rest)} more{f' ({why})' if why else ''}; -o json lists all"
            yield ""
    for note in found.notes[:_MOST_SHOWN]:
        yield f"Note: {plain(note)}."
    if unshown := found.notes[_MOST_SHOWN:]:
        yield f"... and {_counted(len(unshown), 'note')} more; -o json lists all"
    if found.skipped_kinds:
        kinds = [f"{count} {kind}" for kind, count in found.skipped_kinds.items()]
        yield f"Note: Skipped, as kinds that are not simulated: {plain(listing(kinds, most=20))}."
    totals = f"{_pods(found.starts)} would start, {_pods(found.evictions)} be evicted and {_pods(found.waits)} wait"
    yield f"On {_counted(found.nodes, 'node')}, {totals}. Nothing was changed."


def _entry(entry: "ReportEntry") -> Iterator[str]:
    queue = f" in queue {entry.queue}" if entry.queue else ""
    yield "  " + plain(f"{entry.namespace} {entry.owner or 'lone pods'}: {_pods([entry])}{queue}{' (new)' * entry.new}")
    yield "    " + plain(listing([f"{each.name} on {each.node}" if each.node else each.name for each in entry.pods], 4))
    if entry.message:
        yield "    " + plain(f"{entry.reason}: {entry.message}" if entry.reason else entry.message)


def _pods(entries: list["ReportEntry"]) -> str:
    return _counted(sum(len(entry.pods) for entry in entries), "pod")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from scheduler.model.errors import BerthError


def _path_unless_empty(text: str) -> Path | None:
    return Path(text) if text else None


Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", parser=_path_unless_empty, help="Default: KUBECONFIG, then ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context to use.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Default: the context's namespace.")]
Output = Annotated[Literal["text", "json"], typer.Option("--output", "-o")]


@contextmanager
def sandbox_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise BerthError(f"{error.name} is missing; install Berth with its extra: pip install '.[sandbox]'") from None

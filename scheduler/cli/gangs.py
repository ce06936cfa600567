import sys
from collections import Counter
from typing import Annotated

import typer

from scheduler.cli.options import Context, Kubeconfig, Namespace, Output
from scheduler.cli.reading import with_api
from scheduler.cli.text import age, plain, table, to_json


def gangs(
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A")] = False,
    output: Output = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List gangs with their state and age."""
    from scheduler.views.gangs import read_gangs

    found = with_api(
        kubeconfig,
        context,
        lambda api: read_gangs(api, "" if all_namespaces else namespace or api.credentials.namespace),
    )
    if output == "json":
        print(to_json(found))
    elif not found:
        print("No gangs found." if all_namespaces else "No gangs in this namespace; -A looks in all.", file=sys.stderr)
    else:
        rows = [["NAMESPACE", "NAME", "STATE", "MINIMUM", "RUNNING", "WAITING", "AGE", "REASON"]]
        namesakes = Counter((gang.namespace, gang.name) for gang in found)
        for gang in found:
            counts = map(str, (gang.minimum or "?", gang.running, gang.waiting))
            reason = plain(gang.waits[0].reason) if gang.waits else ""
            name = f"{gang.name} ({gang.run})" if gang.run and namesakes[gang.namespace, gang.name] > 1 else gang.name
            rows.append([gang.namespace, plain(name), gang.state, *counts, age(gang.created), reason])
        print(table(rows if all_namespaces else [row[1:] for row in rows]))

"""Why no domain takes a gang."""

import numpy as np

from scheduler.engine.cluster.nodes import Column, Counts
from scheduler.engine.placing.eligibility import matching_nodes
from scheduler.engine.placing.shortfall import cause_for
from scheduler.engine.placing.topology import is_one_to_a_node, main_shape, places
from scheduler.engine.plugins import resources
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Application
from scheduler.engine.work.shapes import Shape
from scheduler.model.waits import Reason, Wait


def no_domain(run: Run, application: Application, key: str) -> Wait | None:
    """None where a member would fit on no node at all, which has a better explanation."""
    nodes, groups = run.state.nodes, application.groups
    column = nodes.label(key)
    empty = {shape: _places_when_empty(run, shape) for shape in groups}
    if not all(each.any() for each in empty.values()):
        return None
    if not all((each * column.present).any() for each in empty.values()):
        cause = cause_for(application, f"no matching node has the label {key}")
        return Wait(Reason.UNSCHEDULABLE, cause, "label the nodes, or require another key", is_lasting=True)
    for shape in sorted(groups, key=lambda shape: -len(groups[shape])):
        name, most = _largest(column, empty[shape])
        if most < len(groups[shape]):
            cause = cause_for(application, f"it is too big for any one {key}, even when empty")
            detail = f"The largest, {name}, could hold {most} of {len(groups[shape])} such members"
            return Wait(Reason.UNSCHEDULABLE, cause, "ask for less, or require a wider domain", detail, is_lasting=True)
    main = main_shape(run, groups)
    name, most = _largest(column, places(run, main, groups))
    detail = f"The roomiest, {name}, has room for {most} of its {len(groups[main])} main members"
    cause = cause_for(application, f"no one {key} can take all of it")
    return Wait(Reason.UNSCHEDULABLE, cause, f"wait for running pods to end, or add nodes to one {key}", detail)


def _places_when_empty(run: Run, shape: Shape) -> Counts:
    slots = resources.slots_when_empty(run.state.nodes, shape.requests) * matching_nodes(run, shape)
    return np.minimum(slots, 1) if is_one_to_a_node(run, shape) else slots


def _largest(column: Column[str | None], slots: Counts) -> tuple[str, int]:
    totals = column.totals(slots)
    return max(
        ((value, int(totals[code])) for value, code in column.code_of.items() if value is not None),
        key=lambda each: each[::-1],
    )

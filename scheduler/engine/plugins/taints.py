"""Taints, cordons among them, against tolerations."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from scheduler.engine.cluster.nodes import Column, Mask, NodeTable, Scores
from scheduler.engine.plugins.base import Rule, Score, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.nodes import CORDON, Taint


class Taints(Rule):
    name = "taints"
    words = Words(
        "",  # counted taint by taint
        "every matching node is cordoned or has an untolerated taint",
        "add a toleration, uncordon a node, or add a node",
    )

    def allowed(self, state: State, shape: Shape) -> Mask:
        return _column(state.nodes).where(lambda taints: not _untolerated(taints, shape, soft=False))

    def count_refused(self, state: State, shape: Shape, refused: Mask) -> Mapping[str, int]:
        column = _column(state.nodes)
        counts = np.bincount(column.codes[refused], minlength=len(column.values)).tolist()
        found: Counter[str] = Counter()
        for taints, count in zip(column.values, counts, strict=True):
            for taint in _untolerated(taints, shape, soft=False)[:1] if count else ():
                found["cordoned" if taint == CORDON else f"with the untolerated taint {taint.key}"] += count
        return found


class PreferNoSchedule(Score):
    name = "prefer_no_schedule"
    weight = 3

    def applies(self, state: State, shape: Shape) -> bool:
        nodes = state.nodes
        return nodes.derived(
            "has soft taints", lambda: any(_is_soft(t) for each in _column(nodes).values for t in each)
        )

    def scores(self, state: State, shape: Shape) -> Scores:
        column = _column(state.nodes)
        counts = [len(_untolerated(taints, shape, soft=True)) for taints in column.values]
        return -np.array(counts, np.float64)[column.codes]


def _column(nodes: NodeTable) -> Column[tuple[Taint, ...]]:
    return nodes.column("taints", lambda node: node.taints)


def _is_soft(taint: Taint) -> bool:
    return taint.effect == "PreferNoSchedule"


def _untolerated(taints: tuple[Taint, ...], shape: Shape, *, soft: bool) -> list[Taint]:
    tolerations = shape.node_rules.tolerations
    return [
        taint for taint in taints if _is_soft(taint) == soft and not any(each.tolerates(taint) for each in tolerations)
    ]

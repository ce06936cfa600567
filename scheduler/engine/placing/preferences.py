"""Which feasible nodes are best: stated preferences first, and the profile's placement among equals."""

from typing import NamedTuple

import numpy as np

from scheduler.engine.cluster.nodes import Mask, Rows, Scores
from scheduler.engine.plugins import packing
from scheduler.engine.plugins.gang_domain import NearGang
from scheduler.engine.plugins.node_affinity import PreferredNodeAffinity
from scheduler.engine.plugins.pod_affinity import PreferredPodAffinity
from scheduler.engine.plugins.taints import PreferNoSchedule
from scheduler.engine.plugins.topology_spread import ScheduleAnyway
from scheduler.engine.plugins.unbound_claims import Provisioning
from scheduler.engine.run import Run
from scheduler.engine.work.shapes import Shape

SCORES = (
    Provisioning(),
    NearGang(),
    PreferNoSchedule(),
    PreferredNodeAffinity(),
    PreferredPodAffinity(),
    ScheduleAnyway(),
)


class Ranking(NamedTuple):
    """Nodes, best first. Lower is better in both of the figures."""

    rows: Rows
    dislike: Scores
    cost: Scores


class Preferences:
    """Those of one shape, until anything is placed."""

    def __init__(self, run: Run, shape: Shape) -> None:
        self._run, self._shape = run, shape
        self._scores: list[tuple[int, Scores]] | None = None

    def rank(self, rows: Rows, most: int) -> Ranking:
        dislike = None
        for weight, everywhere in self._stated():
            scores = everywhere[rows]
            if span := scores.max() - scores.min():  # each is scaled to its weight, as kube-scheduler does
                part = weight * (scores.max() - scores) / span
                dislike = part if dislike is None else dislike + part
        cost = self._run.plugin(packing.NAME, packing.costs, self._run, self._shape, rows)
        if most == 1:  # a full sort costs ten times as much
            best = np.array([(cost if dislike is None else np.where(dislike == dislike.min(), cost, np.inf)).argmin()])
        else:
            best = _lowest(cost, most) if dislike is None else np.lexsort((cost, dislike))[:most]
        return Ranking(rows[best], np.zeros(len(best)) if dislike is None else dislike[best], cost[best])

    def faultless(self, rows: Rows, eligible: Mask) -> Rows:
        """Those of these rows that no eligible node beats on any score. They come first however scores are scaled."""
        for _, scores in self._stated() if len(rows) else ():
            top = scores[rows].max(initial=-np.inf)
            rows = rows[:0] if ((scores > top) & eligible).any() else rows[scores[rows] == top]
        return rows

    def _stated(self) -> list[tuple[int, Scores]]:
        if self._scores is None:
            run, shape = self._run, self._shape
            self._scores = [
                (score.weight, run.plugin(score.name, score.scores, run.state, shape))
                for score in SCORES
                if score.applies(run.state, shape)
            ]
        return self._scores


def _lowest(cost: Scores, most: int) -> Rows:
    """The first so many of a stable sort, without sorting the rest."""
    last = min(most, len(cost)) - 1
    (near,) = (cost <= np.partition(cost, last)[last]).nonzero()
    best: Rows = near[cost[near].argsort(kind="stable")[:most]]
    return best

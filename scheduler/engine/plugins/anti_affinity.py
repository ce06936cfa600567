"""Bound pods' required anti-affinity, which binds newcomers whatever their own spec says."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from scheduler.engine.nodes import Mask, NodeTable
from scheduler.model.pods import AntiAffinity, Pod

NAME = "anti_affinity"
Label = tuple[str, str]


class AntiAffinities:
    """The terms in force, indexed by a label that each requires, so that unrelated terms cost a pod nothing."""

    def __init__(self) -> None:
        self.holders: dict[AntiAffinity, Counter[str]] = {}  # pods per node
        self._by_label: dict[Label | None, set[AntiAffinity]] = {}

    def count(self, term: AntiAffinity, node: str, times: int) -> None:
        holders = self.holders.setdefault(term, Counter())
        holders[node] += times
        if not holders[node]:
            del holders[node]
        for label in _index_labels(term):
            terms = self._by_label.setdefault(label, set())
            if holders:
                terms.add(term)
            else:
                terms.discard(term)
            if not terms:
                del self._by_label[label]
        if not holders:
            del self.holders[term]

    def against(self, pod: Pod) -> frozenset[AntiAffinity]:
        labels = (None, *(pod.labels or {}).items()) if self.holders else ()
        return frozenset([term for label in labels for term in self._by_label.get(label, ()) if term.repels(pod)])

    def allowed(self, nodes: NodeTable, terms: Iterable[AntiAffinity]) -> Mask:
        mask = np.ones(len(nodes), np.bool_)
        for term in terms:
            holders = filter(None, map(nodes.get, self.holders.get(term, ())))
            domains = {node.labels.get(term.topology_key) for node in holders} - {None}
            mask &= ~nodes.label(term.topology_key).among(domains)
        return mask


def _index_labels(term: AntiAffinity) -> list[Label | None]:
    for requirement in term.selector:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in requirement.values]
    return [None]

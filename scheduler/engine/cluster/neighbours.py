"""What is on each node besides amounts: pods that rules select, and the ports and terms that pods hold."""

from collections import Counter
from collections.abc import Iterable

from scheduler.engine.cluster.label_index import PodIndex, QueryIndex
from scheduler.engine.cluster.tally import Tally
from scheduler.engine.counting import count_under
from scheduler.model.pods import Phase, Pod
from scheduler.model.rules import Exclusive, PodMatch, PodQuery, Term
from scheduler.model.selectors import matches

_NO_QUERIES: frozenset[PodQuery] = frozenset()


class Neighbours:
    def __init__(self) -> None:
        self.namespaces: dict[str, dict[str, str]] = {}
        self.bound = PodIndex()
        self.waiting = PodIndex()
        self.expected = PodIndex()  # pods that a node is held for; they repel others, but attract none
        self.queries = QueryIndex()
        self.new_queries: set[PodQuery] = set()  # which waiting pods have yet to be matched against
        self.holders: dict[Term | Exclusive, Tally] = {}
        self.held_terms: dict[PodQuery, Counter[Term]] = {}
        self._tallies: dict[PodQuery, Tally] = {}

    def use(self, queries: Iterable[PodQuery], times: int) -> None:
        for query in queries:
            if query not in self.queries.users:
                self.new_queries.add(query)
            self.queries.count(query, times)
            if query not in self.queries.users:
                self.new_queries.discard(query)
                self._tallies.pop(query, None)

    def matched_by(self, pod: Pod) -> frozenset[PodQuery]:
        if not self.queries.users:
            return _NO_QUERIES
        return frozenset([query for query in self.queries.candidates(pod) if self.selects(query, pod)])

    def selects(self, query: PodQuery, pod: Pod) -> bool:
        if pod.phase is Phase.TERMINATING and not query.counts_terminating:
            return False
        return all(self._in_scope(each, pod.namespace) and matches(each.selector, pod.labels) for each in query.all_of)

    def tally(self, query: PodQuery) -> Tally:
        """Count the matching pods by node. The count is kept only while the query is in use, and so is kept up."""
        if (tally := self._tallies.get(query)) is None:
            tally = Tally(pod.node for pod in self.bound.candidates(query) if self.selects(query, pod))
            if query in self.queries.users:
                self._tallies[query] = tally
        return tally

    def tally_expected(self, query: PodQuery) -> Tally:
        return Tally(pod.node for pod in self.expected.candidates(query) if self.selects(query, pod))

    def count_matches(self, queries: Iterable[PodQuery], node: str, times: int) -> None:
        for query in queries:
            if query in self._tallies:
                self._tallies[query].add(node, times)

    def hold(self, holding: Term | Exclusive, node: str, times: int) -> None:
        is_new = holding not in self.holders
        if is_new:
            self.holders[holding] = Tally()
        self.holders[holding].add(node, times)
        if not self.holders[holding]:
            del self.holders[holding]
        if isinstance(holding, Term) and (is_new or holding not in self.holders):
            self.use([holding.query], 1 if is_new else -1)
            count_under(self.held_terms, holding.query, holding, 1 if is_new else -1)

    def terms_towards(self, matched_by: Iterable[PodQuery]) -> list[Term]:
        """Bound pods' terms that apply to a newcomer."""
        return [term for query in matched_by for term in self.held_terms.get(query, ())]

    def relabel_namespace(self, name: str, labels: dict[str, str] | None) -> list[PodQuery]:
        """Returns the queries that now take in, or leave out, the namespace."""
        selective = [(query, each) for query in self.queries.users for each in query.all_of if each.namespace_selector]
        before = [self._in_scope(each, name) for _, each in selective]
        if labels is None:
            self.namespaces.pop(name, None)
        else:
            self.namespaces[name] = labels
        changed = [
            query for (query, each), was in zip(selective, before, strict=True) if self._in_scope(each, name) != was
        ]
        for query in changed:
            self._tallies.pop(query, None)
        return changed

    def _in_scope(self, match: PodMatch, namespace: str) -> bool:
        if namespace in match.namespaces:
            return True
        selector = match.namespace_selector
        return selector is not None and matches(selector, self.namespaces.get(namespace, {}))

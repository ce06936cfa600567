"""Finding the pods that a query matches, and the queries that a pod matches, without looking at the rest."""

from collections import Counter
from collections.abc import Collection, Iterator

from scheduler.model.pods import Pod
from scheduler.model.rules import PodQuery

Label = tuple[str, str]
_NAMESPACE = " namespace"  # indexed like a label; no real key has a space
_MOST_KEYS = 64


def _value(pod: Pod, key: str) -> str | None:
    return pod.namespace if key == _NAMESPACE else pod.labels.get(key)


def _necessities(query: PodQuery) -> Iterator[tuple[str, Collection[str]]]:
    """Keys, each with the values of which a matching pod must have one."""
    for match in query.all_of:
        yield from ((each.key, set(each.values)) for each in match.selector if each.operator == "In")
        if match.namespace_selector is None:
            yield _NAMESPACE, match.namespaces


class PodIndex:
    """Indexes a key only once a query has used it, so that a cluster without such rules pays nothing."""

    def __init__(self) -> None:
        self._pods: dict[str, Pod] = {}
        self._by_key: dict[str, dict[str, set[str]]] = {}

    def add(self, pod: Pod) -> None:
        self._pods[pod.uid] = pod
        for key, by_value in self._by_key.items():
            if (value := _value(pod, key)) is not None:
                by_value.setdefault(value, set()).add(pod.uid)

    def remove(self, uid: str) -> None:
        pod = self._pods.pop(uid)
        for key, by_value in self._by_key.items():
            if (value := _value(pod, key)) is not None:
                by_value[value].remove(uid)
                if not by_value[value]:
                    del by_value[value]

    def in_namespace(self, namespace: str) -> Collection[str]:
        return self._index(_NAMESPACE).get(namespace, ())

    def candidates(self, query: PodQuery) -> list[Pod]:
        if not self._pods:
            return []
        options = [[self._index(key).get(value, set()) for value in values] for key, values in _necessities(query)]
        if not options:
            return list(self._pods.values())
        return [self._pods[uid] for uids in min(options, key=lambda sets: sum(map(len, sets))) for uid in uids]

    def _index(self, key: str) -> dict[str, set[str]]:
        by_value = self._by_key.pop(key, None)  # put back last, so that the least recently used comes first
        if by_value is None:
            by_value = {}
            for uid, pod in self._pods.items():
                if (value := _value(pod, key)) is not None:
                    by_value.setdefault(value, set()).add(uid)
            if len(self._by_key) == _MOST_KEYS:
                del self._by_key[next(iter(self._by_key))]
        self._by_key[key] = by_value
        return by_value


class QueryIndex:
    """The queries that any pod's rules use. Each is filed under its least crowded necessity."""

    def __init__(self) -> None:
        self.users: Counter[PodQuery] = Counter()
        self._filed_under: dict[PodQuery, list[Label | None]] = {}
        self._by_label: dict[Label | None, set[PodQuery]] = {}

    def count(self, query: PodQuery, times: int) -> None:
        if query not in self.users:
            options: list[list[Label | None]] = [
                [(key, value) for value in values] for key, values in _necessities(query)
            ]
            options = options or [[None]]
            self._filed_under[query] = labels = min(options, key=self._crowding)
            for label in labels:
                self._by_label.setdefault(label, set()).add(query)
        self.users[query] += times
        if not self.users[query]:
            del self.users[query]
            for label in self._filed_under.pop(query):
                self._by_label[label].remove(query)
                if not self._by_label[label]:
                    del self._by_label[label]

    def candidates(self, pod: Pod) -> list[PodQuery]:
        labels = (None, (_NAMESPACE, pod.namespace), *pod.labels.items())
        return [query for label in labels for query in self._by_label.get(label, ())]

    def _crowding(self, labels: list[Label | None]) -> int:
        return sum(len(self._by_label.get(label, ())) for label in labels)

"""Disruption budgets, counted for a whole set of pods. The Eviction API counts them one pod at a time."""

from collections import Counter
from collections.abc import Iterable

from scheduler.model.budgets import Budget
from scheduler.model.pods import Pod
from scheduler.model.selectors import Selector, matches


class Budgets:
    def __init__(self) -> None:
        self.allowed: dict[str, int] = {}  # by key
        self.coverage = object()  # replaced whenever a pod could fall under other budgets
        self._selectors: dict[str, dict[str, Selector]] = {}  # by namespace and key

    def put(self, budget: Budget) -> None:
        self.allowed[budget.key] = budget.allowed
        selectors = self._selectors.setdefault(budget.namespace, {})
        if selectors.get(budget.key) != budget.selector:
            selectors[budget.key], self.coverage = budget.selector, object()

    def remove(self, budget: Budget) -> None:
        del self.allowed[budget.key], self._selectors[budget.namespace][budget.key]
        if not self._selectors[budget.namespace]:
            del self._selectors[budget.namespace]
        self.coverage = object()

    def covering(self, pod: Pod) -> tuple[str, ...]:
        selectors = self._selectors.get(pod.namespace)
        return tuple([key for key, each in selectors.items() if matches(each, pod.labels)]) if selectors else ()

    def price(self, pods: Iterable[Pod]) -> Counter[str]:
        """What evicting these takes from each budget. The API evicts no pod that is under two."""
        price: Counter[str] = Counter()
        for keys in map(self.covering, pods if self.allowed else ()):
            for key in keys:
                price[key] += 1 if len(keys) == 1 else self.allowed[key] + 1
        return price

    def against(self, price: Counter[str], spent: Counter[str]) -> str | None:
        """A budget that does not stretch that far."""
        return next((key for key, count in price.items() if spent[key] + count > self.allowed[key]), None)

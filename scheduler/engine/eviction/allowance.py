"""How far one preemption may go: as far as disruption budgets and the victims' guarantees allow.

A queue must still be above its guarantee if any one victim came back, so no victim returns with a right to reclaim.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scheduler.engine.cluster.budgets import Budgets
from scheduler.engine.cluster.queues import Queue, account_of_bound
from scheduler.engine.cluster.quota import within_guarantee
from scheduler.engine.eviction.candidates import Allowance, Picks
from scheduler.model.gangs import GangKey
from scheduler.model.resources import Amounts, Totals, add, is_device


class _Return(NamedTuple):
    """What a victim would ask for when its controller creates it again."""

    asked: Amounts
    short: frozenset[str]
    elastic_in: GangKey | None


@dataclass(frozen=True)
class VictimAllowance(Allowance):
    budgets: Budgets | None
    spent: Counter[str]
    claimed: Totals  # the preemptor's guarantee
    guards: dict[str, list[Queue]]  # by account: the guarantees that protect it from this preemptor
    left: dict[str, Totals]  # these two by guard
    returns: dict[str, frozenset[_Return]]
    broken: frozenset[GangKey] = frozenset()

    def after(self, choice: Picks) -> Self | None:
        price = self.budgets.price(pod for unit in choice for pod in unit.pods) if self.budgets else Counter()
        if self.budgets and self.budgets.against(price, self.spent):
            return None
        touched: dict[str, Queue] = {}
        left: dict[str, Totals] = {}
        returns: dict[str, frozenset[_Return]] = {}
        for unit, short in choice.items() if self.left else ():
            coming_back = _Return(tuple(unit.total.items()), short, unit.gang if unit.is_elastic else None)
            for pod in unit.pods:
                for guard in self.guards.get(account_of_bound(pod), ()):
                    if (name := guard.name) not in touched:
                        touched[name], left[name], returns[name] = guard, dict(self.left[name]), self.returns[name]
                    add(left[name], pod.requests, -1)
                    returns[name] |= {coming_back}
        if not touched and not price:
            return self
        broken = self.broken | {unit.gang for unit in choice if unit.gang and unit.needs}
        for name, guard in touched.items():
            if any(each.elastic_in not in broken and self._is_owed(guard, left[name], each) for each in returns[name]):
                return None
        left, returns = self.left | left, self.returns | returns
        return replace(self, spent=self.spent + price, left=left, returns=returns, broken=broken)

    def overriding(self, guard: Queue) -> list[str]:
        """The devices that the preemptor may take whatever the guard says."""
        return _outranked_in(guard.guaranteed, self.claimed)

    def _is_owed(self, guard: Queue, left: Totals, victim: _Return) -> bool:
        if not victim.short.isdisjoint(self.overriding(guard)):
            return False
        if not victim.short.isdisjoint(_outranked_in(self.claimed, guard.guaranteed)):  # it would take them back
            return True
        asked = dict(victim.asked)
        is_above = (left.get(name, 0) + asked.get(name, 0) > guard.guaranteed.get(name, 0) for name in victim.short)
        return within_guarantee(guard, left, victim.asked) or (bool(victim.short) and not any(is_above))


def _outranked_in(guaranteed: Totals, rival: Totals) -> list[str]:
    """A guarantee that names no device gives way, for each device, to one that names it."""
    return [] if any(map(is_device, guaranteed)) else [name for name in rival if is_device(name)]

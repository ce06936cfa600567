"""The cheapest candidates to take so that one more pod fits on one node, or so that a limit is met."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import partial

from scheduler.engine.eviction.candidates import Allowance, Candidates, Picks, Unit
from scheduler.engine.placing.eligibility import feasible_nodes, pod_rules_of
from scheduler.engine.plugins.base import EVERYWHERE, OWN_NODE, Obstacle
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.shapes import Shape
from scheduler.model.nodes import Node
from scheduler.model.pods import Pod
from scheduler.model.resources import Totals, add, shortfall

Gain = Callable[[Unit], Totals]


def dearest_first(units: Iterable[Unit]) -> list[Unit]:
    return sorted(units, key=lambda unit: (-unit.cost, unit.created, unit.pods[0].name))


def spareable(unit: Unit, taken: Collection[Unit], cores: Iterable[Unit]) -> bool:
    """An elastic member cannot stay if its gang goes."""
    return not (unit.is_elastic and any(core.gang == unit.gang and core in taken for core in cores))


def evict(transaction: Transaction, units: Iterable[Unit], times: int = 1) -> None:
    for unit in units:
        for pod in unit.pods:
            transaction.evict(pod, times)


class Offers:
    """It knows what has been taken so far, and offers only what may be taken besides."""

    def __init__(self, run: Run, candidates: Candidates, *, largest_first: bool = False) -> None:
        self._run, self._candidates, self._largest_first = run, candidates, largest_first
        self.was_refused = False  # by the allowance
        self.taken: Picks = {}
        self.allowance: Allowance = candidates.allowance

    def take(self, transaction: Transaction, choice: Picks) -> bool:
        if allowance := self.allowance.after(choice):
            self.allowance = allowance
            self.taken |= choice
            evict(transaction, choice)
        return allowance is not None

    def units(self, pods: Iterable[Pod]) -> list[Unit]:
        return [each for each in dict.fromkeys(map(self._candidates.unit_of, pods)) if each and each not in self.taken]

    def unwanted(self, pods: list[Pod], shapes: Iterable[Shape]) -> list[Pod]:
        """Without those that the shapes have an affinity for."""
        queries = [shape.pod_rules.affinity.query for shape in shapes if shape.pod_rules.affinity]
        return [pod for pod in pods if not any(self._run.state.neighbours.selects(each, pod) for each in queries)]

    def bundle(self, unit: Unit, short: Collection[str], chosen: Collection[Unit] = ()) -> Picks:
        """The unit, and what must go with it."""
        units = [each for each in (unit, *unit.needs) if each not in self.taken and each not in chosen]
        return dict.fromkeys(units, frozenset(name for name in short if name in unit.total))

    def for_node(self, shape: Shape, row: int) -> Picks | None:
        state, node = self._run.state, self._run.state.nodes.rows[row]
        self._run.steps += 1
        short = shortfall(state.nodes.spare(node.name), shape.requests)
        pods = self._candidates.on_row(row)
        cover = partial(self.cover, short=short, gain=lambda unit: unit.by_node.get(node.name, {}))
        if not pod_rules_of(shape):
            return cover(self.units(pods))
        # It may not evict its way to being the first of its group: the victims would come back, and be the first.
        affinity, unwanted = shape.pod_rules.affinity, self.unwanted(pods, [shape])
        may_take_wanted = unwanted != pods and affinity is not None and affinity.query not in shape.matched_by
        for options in [unwanted, pods][: 1 + may_take_wanted]:
            if (chosen := cover(self.units(options))) is not None and (found := self._past_rules(shape, row, chosen)):
                return found
        return None

    def cover(self, units: list[Unit], short: Totals, gain: Gain) -> Picks | None:
        def worth(unit: Unit, most: float) -> float:
            return sum([min(gain(unit).get(name, 0) / lack, most) for name, lack in short.items()])

        def price(unit: Unit) -> float:
            cost = unit.cost + sum([each.cost for each in unit.needs])
            return -worth(unit, math.inf) if self._largest_first else cost / worth(unit, 1)

        useful = [unit for unit in reversed(dearest_first(units)) if not short.keys().isdisjoint(gain(unit))]
        return self._cover_in_order(sorted(useful, key=price), short, gain)

    def _cover_in_order(self, units: list[Unit], short: Totals, gain: Gain) -> Picks | None:
        chosen: Picks = {}
        allowance, freed, left = self.allowance, Totals(), short
        for unit in units:
            if not left:
                break
            if unit in chosen or left.keys().isdisjoint(gain(unit)):
                continue
            if after := allowance.after(bundle := self.bundle(unit, short, chosen)):
                allowance = after
                chosen |= bundle
                for each in bundle:
                    add(freed, gain(each).items())
                left = shortfall(freed, short.items())
            else:
                self.was_refused = True
        if left:
            return None
        cores = [unit for unit in chosen if unit.needs]
        for unit in dearest_first(chosen):
            is_surplus = all(freed[name] - gain(unit).get(name, 0) >= lack for name, lack in short.items())
            if is_surplus and spareable(unit, chosen, cores):
                add(freed, gain(unit).items(), -1)
                del chosen[unit]
        return chosen

    def _past_rules(self, shape: Shape, row: int, chosen: Picks) -> Picks | None:
        """Add the pods that the rules object to, cheapest first, and then put back all that can stay."""
        run, node = self._run, self._run.state.nodes.rows[row]
        obstacles = [each for rule in pod_rules_of(shape) for each in rule.obstacles(run.state, shape)]
        with Transaction(run.state) as trial:
            evict(trial, chosen)
            if feasible_nodes(run, shape)[row]:
                return chosen
            allowance = self.allowance.after(chosen)
            blockers = self.units(pod for each in obstacles for pod in self._pods_of(each, node))
            for unit in reversed(dearest_first(set(blockers) - chosen.keys())):
                if allowance and (after := allowance.after(bundle := self.bundle(unit, (), chosen))):
                    allowance, chosen = after, chosen | bundle
                    evict(trial, bundle)
                    if feasible_nodes(run, shape)[row]:
                        return self._put_back(trial, shape, row, chosen)
        return None

    def _put_back(self, trial: Transaction, shape: Shape, row: int, chosen: Picks) -> Picks:
        cores = [unit for unit in chosen if unit.needs]
        for unit in dearest_first(chosen):
            if spareable(unit, chosen, cores):
                checkpoint = trial.checkpoint()
                evict(trial, [unit], -1)
                if feasible_nodes(self._run, shape)[row]:
                    del chosen[unit]
                else:
                    trial.rollback(checkpoint)
        return chosen

    def _pods_of(self, obstacle: Obstacle, node: Node) -> list[Pod]:
        nodes, key = self._run.state.nodes, obstacle.topology_key
        rows = nodes.rows_of([node.name] if key == OWN_NODE else obstacle.nodes)
        if key not in (OWN_NODE, EVERYWHERE):
            rows = rows[nodes.sharing_domain(key, [node.name])[rows]]
        self._run.steps += len(rows)
        return [pod for row in rows.tolist() for pod in self._candidates.on_row(row) if obstacle.includes(pod)]

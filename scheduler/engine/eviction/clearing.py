"""Which candidates must go for a whole application to fit, and where its members then sit.

Members are seated one at a time, each on the node where that costs least per member gained. Nodes are priced exactly in
the order of their estimates, and only until a good one is found. Then every candidate that is not needed is put back.
"""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.engine.cluster.queues import Path, account_of_bound
from scheduler.engine.cluster.quota import Excess, find_excesses
from scheduler.engine.eviction.candidates import Candidates, Picks, Unit
from scheduler.engine.eviction.offers import Offers, dearest_first, evict, spareable
from scheduler.engine.placing.eligibility import feasible_nodes, matching_nodes, pod_rules_of
from scheduler.engine.placing.fill import fill, freedom
from scheduler.engine.placing.placement import arrange, is_uniform, take_seats
from scheduler.engine.placing.search import BOUND
from scheduler.engine.plugins import resources
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Groups, Seats, Waiter, total_of
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Pod
from scheduler.model.resources import Totals, add, add_under, shortfall

_OFFERS_COMPARED = 12
_STEPS_PER_MEMBER = 40
# Up to this many candidates, a gang that cannot be seated one by one is also tried with all of them gone.
_MOST_TO_EMPTY = 512


class Cleared(NamedTuple):
    seats: Seats
    units: list[Unit]

    @property
    def pods(self) -> list[Pod]:
        return [pod for unit in self.units for pod in unit.pods]


class _Offer(NamedTuple):
    price: float
    age: float
    row: int
    choice: Picks
    taken: int  # how many units had been taken when it was made


class Clearing:
    def __init__(self, run: Run, groups: Groups, candidates: Candidates, limits: Path = ()) -> None:
        self._run, self._nodes, self._groups = run, run.state.nodes, groups
        self._candidates, self._limits = candidates, limits
        self._asked = total_of(groups)
        self._offers = Offers(run, candidates)
        self._evictions = Transaction(run.state)
        self._members_gained: dict[tuple[Shape, frozenset[Unit]], int] = {}
        self._bound = BOUND + _STEPS_PER_MEMBER * sum(map(len, groups.values()))

    def find(self) -> Cleared | None:
        """The state is left as it was."""
        if not self._candidates.could_serve(self._groups, self._excesses()):
            return None
        with self._evictions:
            seats = self._complete(self._seat_one_by_one())
            if not seats and self._offers.was_refused:  # small victims can use up an allowance that a large one fits
                self._start_again(largest_first=True)
                seats = self._complete(self._seat_one_by_one())
            seats = seats or self._complete(self._seat_with_all_gone())
            return Cleared(self._put_back(seats), list(self._offers.taken)) if seats else None

    def _start_again(self, *, largest_first: bool = False) -> Offers:
        self._evictions.rollback()
        self._offers = Offers(self._run, self._candidates, largest_first=largest_first)
        return self._offers

    def _seat_one_by_one(self) -> Seats | None:
        run, left = self._run, dict(self._groups)
        last_step = run.steps + self._bound + len(self._nodes)
        with Transaction(run.state) as seating:
            while left:  # a member that needs a neighbour may be helped by a later one
                before = seating.checkpoint()
                for shape in sorted(left, key=lambda shape: freedom(run, shape, int(matching_nodes(run, shape).sum()))):
                    if members := self._seat_like(seating, shape, left.pop(shape), last_step):
                        left[shape] = members
                if left and (seating.checkpoint() == before or all(shape.is_independent for shape in left)):
                    return None
            return seating.seats

    def _seat_like(self, seating: Transaction, shape: Shape, members: list[Waiter], last_step: int) -> list[Waiter]:
        run, offers = self._run, self._offers
        members = fill(run, seating, {shape: members}).get(shape, [])
        if not members:
            return members
        ranking = self._candidates.rank_nodes(shape, len(members))
        unpriced = next(ranking, None)
        heap: list[_Offer] = []
        comparisons = _OFFERS_COMPARED

        def price(row: int) -> bool:
            if choice := offers.for_node(shape, row):
                cost = sum([unit.cost for unit in choice]) / self._gained(shape, choice, len(members))
                age = -min([unit.created for unit in choice])
                heapq.heappush(heap, _Offer(cost, age, row, choice, len(offers.taken)))
            return bool(choice)

        while members:
            while unpriced and run.steps < last_step and (not heap or (comparisons and unpriced[0] < heap[0].price)):
                comparisons, unpriced = max(0, comparisons - price(unpriced[1])), next(ranking, None)
            if not heap:
                break
            best = heapq.heappop(heap)
            if best.taken != len(offers.taken):  # if its price stands, it is the best again
                price(best.row)
                continue
            if offers.take(self._evictions, best.choice):
                members = fill(run, seating, {shape: members}).get(shape, [])
                heapq.heappush(heap, best)  # its node may take another, at a price yet to be found
                comparisons += 1
        return members

    def _gained(self, shape: Shape, choice: Picks, wanted: int) -> int:
        """How many members these evictions make room for, on all of their nodes."""
        if wanted == 1 or not shape.is_independent:
            return min(wanted, len({node for unit in choice for node in unit.by_node}))
        if (key := (shape, frozenset(choice))) not in self._members_gained:
            self._members_gained[key] = self._slots_moved(shape, choice, 1)
        return max(1, min(wanted, self._members_gained[key]))

    def _slots_moved(self, shape: Shape, units: Iterable[Unit], sign: int) -> int:
        """The places for such a pod that are won if these go, or with -1 lost if they come back."""
        by_node: dict[str, Totals] = {}
        for unit in units:
            for node, totals in unit.by_node.items():
                add_under(by_node, node, totals.items(), sign)
        matching, moved = matching_nodes(self._run, shape), 0
        for node, change in by_node.items():
            if (row := self._nodes.row_of.get(node)) is not None and matching[row]:
                before = _slots_in(room := self._nodes.spare(node), shape)
                add(room, change.items())
                moved += abs(_slots_in(room, shape) - before)
        return moved

    def _seat_with_all_gone(self) -> Seats | None:
        if is_uniform(self._groups) or len(self._nearby()) > _MOST_TO_EMPTY:
            return None
        offers = self._start_again()
        short = {
            unit: {name for node in unit.by_node for name in shortfall(self._nodes.spare(node), self._asked)}
            for unit in offers.units(offers.unwanted(self._nearby(), self._groups))
        }
        self._run.steps += len(short)
        for unit in reversed(dearest_first(short)):
            offers.take(self._evictions, offers.bundle(unit, short[unit]))
        return self._arrange()

    def _nearby(self) -> list[Pod]:
        return self._candidates.within(self._run.confinement, _MOST_TO_EMPTY + 1)

    def _complete(self, seats: Seats | None) -> Seats | None:
        """Free the quota too. Any eviction may have taken a pod that an earlier member wanted to be near."""
        if not seats:
            return None
        while excesses := self._excesses():
            if not self._free_quota(excesses[0]):
                return None
        if all(shape.is_independent for shape in self._groups):
            return seats
        with Transaction(self._run.state) as trial:
            if take_seats(self._run, trial, self._groups, seats):
                return seats
        return self._arrange()

    def _free_quota(self, excess: Excess) -> bool:
        pods, short = self._candidates.holding_quota(excess), {excess.resource: excess.missing}
        most = 4 * _OFFERS_COMPARED
        while True:
            self._run.steps += min(most, len(pods)) // 4
            units = self._offers.units(pods[:most])
            if choice := self._offers.cover(units, short, lambda unit: self._quota_of(unit, excess.queue.name)):
                return self._offers.take(self._evictions, choice)
            if most >= len(pods):
                return False
            most *= 4

    def _quota_of(self, unit: Unit, name: str) -> Totals:
        totals: Totals = {}
        for pod in unit.pods:
            if any(queue.name == name for queue in self._run.state.queues.path(account_of_bound(pod))):
                add(totals, pod.requests)
        return totals

    def _put_back(self, seats: Seats) -> Seats:
        """Counting places settles it for like pods that no rule sees. Others need a full try."""
        run, taken, groups = self._run, self._offers.taken, self._groups
        slack = {shape: self._count_slots(shape) - len(members) for shape, members in groups.items()}
        is_plain = len(groups) == 1 and not any(map(pod_rules_of, groups))
        cores, last_step, before = [unit for unit in taken if unit.needs], run.steps + self._bound, len(taken)
        for unit in dearest_first(taken):
            lost = {shape: self._slots_moved(shape, [unit], -1) for shape in groups}
            if any(lost[shape] > slack[shape] for shape in groups) or not spareable(unit, taken, cores):
                continue
            checkpoint = self._evictions.checkpoint()
            evict(self._evictions, [unit], -1)
            if not self._excesses() and (found := seats if is_plain else self._arrange(last_step)):
                seats = found
                del taken[unit]
                slack = {shape: slack[shape] - lost[shape] for shape in groups}
            else:
                self._evictions.rollback(checkpoint)
        return (is_plain and len(taken) < before and self._arrange()) or seats

    def _count_slots(self, shape: Shape) -> int:
        (rows,) = feasible_nodes(self._run, shape, ()).nonzero()
        return int(resources.slots(self._nodes, shape.requests, rows).sum())

    def _arrange(self, last_step: float = float("inf")) -> Seats | None:
        with Transaction(self._run.state) as trial:
            if self._run.steps > last_step or not arrange(self._run, trial, self._groups):
                return None
            self._run.steps += trial.checkpoint() // 8
            return trial.seats

    def _excesses(self) -> list[Excess]:
        return find_excesses(self._run.state.queues, self._limits, self._asked)


def _slots_in(room: Totals, shape: Shape) -> int:
    return max(0, min([room.get(resource, 0) // amount for resource, amount in shape.requests]))

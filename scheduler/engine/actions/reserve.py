"""The reserve action: hold nodes, or quota, for the first application in order that has waited `reserveAfter`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from scheduler.engine.eviction.domain_clearing import clear
from scheduler.engine.eviction.leaving import leaving_pods
from scheduler.engine.holding.draining import Stayers, measure_progress, reservation_wait
from scheduler.engine.holding.promises import drop_promise, make_promise, own_holds
from scheduler.engine.run import PAUSE_PER_STEP, Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Line, by_rank
from scheduler.engine.work.fairness import FairOrder
from scheduler.engine.work.reservation import Lapse, Reservation
from scheduler.model.waits import Reason

_STEPS_PER_LOOK = 400
_LINES_PER_STEP = 50
_LEAST_PAUSE = 0.2
_LONGEST_RECHECK = 60.0  # for work that would not fit even if Berth's pods ended
_LONGEST_BACKOFF = 8  # in units of reserveFor. It doubles with each lapse, and is forgotten after as long again


def due_at(state: State, line: Line) -> float:
    """When its head may be reserved for. A short gang has a timeout of its own."""
    head = line.head
    if head.is_owed_room or line.promise or (line.wait and line.wait.is_lasting):
        return math.inf
    lapse = state.reservations.lapses.get(head.identity) if state.reservations.lapses else None
    complete_since = max([member.pod.arrived for member in head.members])
    return max(complete_since + state.config.reserve_after, line.next_reservation, lapse.until if lapse else -math.inf)


def reserve(run: Run) -> None:
    state, reservations = run.state, run.state.reservations
    if reservations.current:
        _review(run, reservations.current)
    if not reservations.current and run.now >= max(reservations.next_due, reservations.next_look):
        reserve_among(run, state.backlog.short_of_room_or_quota())
    if reservation := reservations.current:
        run.wake_at(reservation.progress_at + state.config.reserve_for)
        run.wake_at(reservation.next_review if _needs_review(reservation) else math.inf)
    else:
        run.wake_at(max(reservations.next_due, reservations.next_look))


def reserve_among(run: Run, lines: list[Line]) -> None:
    state, reservations, steps = run.state, run.state.reservations, run.steps
    longest = _LONGEST_BACKOFF * state.config.reserve_for
    reservations.lapses = {key: each for key, each in reservations.lapses.items() if each.until + longest > run.now}
    moments = [due_at(state, line) for line in lines]
    if due := [line for line, moment in zip(lines, moments, strict=True) if moment <= run.now]:
        with run.acting("reserve"):
            _reserve_first(run, _in_order(state, due))
        moments = [due_at(state, line) for line in lines if line.applications]
    reservations.next_due = min(moments, default=math.inf)
    run.steps += len(lines) // _LINES_PER_STEP
    reservations.next_look = run.now + max(_LEAST_PAUSE, (run.steps - steps) * PAUSE_PER_STEP)
    if reservations.current:
        first = reservations.current.promise.members[0]
        _note_turn(state, first.account, lines)
        run.plan.reservations.append((first.pod.profile, "made"))


def _note_turn(state: State, account: str, lines: list[Line]) -> None:
    """An account's second turn begins a new round. Accounts with no pods are forgotten."""
    served, in_use = state.reservations.served, state.queues.allocated.keys() | {line.account for line in lines}
    state.reservations.served = {account} if account in served else {account} | (served & in_use)


def _in_order(state: State, lines: list[Line]) -> Iterator[Application]:
    """The usual order, but queues take turns: one with a low share and a backlog would otherwise keep the hold."""
    tree = state.queues
    tiers: dict[tuple[bool, bool], dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in sorted(lines, key=by_rank, reverse=True):
        is_borrowing = line.guarantor(tree) is None
        tiers[line.account in state.reservations.served, is_borrowing][line.account].append(line)
    for _, tier in sorted(tiers.items()):
        yield from FairOrder(tree, state.nodes, tier).turns(partial(_pop_head, tier))


def _pop_head(lines: dict[str, list[Line]], account: str) -> Application | None:
    return lines[account].pop().head if lines[account] else None


def _reserve_first(run: Run, applications: Iterator[Application]) -> bool:
    """Reserve for the first that would fit if Berth's other pods ended, and does not fit as it is."""
    state, tree = run.state, run.state.queues
    with Transaction(state) as future:
        for pod in (leaving := leaving_pods(run)):
            future.evict(pod)
        stayers = Stayers(run)
        last_step = run.steps + _STEPS_PER_LOOK
        for application in applications:
            line = application.line
            run.plan.applications_tried[application.profile, run.action] += 1
            line.next_reservation = run.now + min(max(state.config.reserve_after, 1), _LONGEST_RECHECK)
            excesses = line.excesses(tree)
            state.nominations.view_as(application.priority)
            cleared = None
            with run.guarding(application.first), state.holds.lifted(own_holds(application)):
                if not any(each.is_hopeless for each in excesses):
                    cleared = clear(run, application.groups, application.topology, stayers)
            if cleared:
                nodes = set(cleared.seats.values())
                awaited = cleared.pods + [pod for pod in leaving if pod.node in nodes]
                if excesses or awaited or application.promise:
                    seats, awaited = ({}, []) if excesses else (cleared.seats, awaited)
                    wait = reservation_wait(application, seats, math.inf)
                    promise = make_promise(run, application, seats, wait, awaited, is_firm=False)
                    state.reservations.current = Reservation(promise, run.now)
                    measure_progress(run, state.reservations.current, application)
                    line.next_reservation = -math.inf  # it was for this application, and not for those behind it
                    return True
            run.steps += 1
            if run.steps > last_step:
                break
    return False


def _needs_review(reservation: Reservation) -> bool:
    return reservation.is_stale or reservation.promise.is_in_doubt


def _review(run: Run, reservation: Reservation) -> None:
    state, promise, steps = run.state, reservation.promise, run.steps
    if (application := promise.application) is None:
        drop_promise(state, promise)
        return
    lapses_at = reservation.progress_at + state.config.reserve_for
    if run.now < lapses_at and not (_needs_review(reservation) and run.now >= reservation.next_review):
        return
    with run.acting("reserve"):
        wait = application.line.wait
        has_its_quota = not promise.holds and wait is not None and wait.reason is Reason.UNSCHEDULABLE
        if promise.is_in_doubt or has_its_quota:
            if not _reserve_first(run, iter([application])):
                drop_promise(state, promise)
                return
            assert state.reservations.current
            earlier, reservation = reservation, state.reservations.current
            if not has_its_quota:
                reservation.progress_at = earlier.progress_at
        measure_progress(run, reservation, application)
    reservation.next_review = run.now + max(_LEAST_PAUSE, (run.steps - steps) * PAUSE_PER_STEP)
    if run.now >= reservation.progress_at + state.config.reserve_for:
        _lapse(run, reservation, application)


def _lapse(run: Run, reservation: Reservation, application: Application) -> None:
    state = run.state
    for key in (*reservation.promise.awaited, application.identity):
        earlier = state.reservations.lapses.pop(key, Lapse(0, 0))
        backoff = min(2 ** min(earlier.times, 16), _LONGEST_BACKOFF) * state.config.reserve_for
        state.reservations.lapses[key] = Lapse(earlier.times + 1, run.now + backoff)
    # Others get the drained room before it can be held again.
    state.reservations.next_look = run.now + min(state.config.reserve_after, _LONGEST_RECHECK)
    run.plan.reservations.append((application.profile, "lapsed"))
    drop_promise(state, reservation.promise)

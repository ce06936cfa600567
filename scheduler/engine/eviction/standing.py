"""What gives an application the right to preempt."""

from typing import NamedTuple

from scheduler.engine.cluster.queues import Path, Queue, account_of_bound
from scheduler.engine.cluster.quota import guarantor, within_all, within_guarantee
from scheduler.engine.state import State
from scheduler.engine.work.applications import Application
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod
from scheduler.model.resources import Amounts, add


class Standing(NamedTuple):
    """All that decides whom an application may preempt."""

    account: str
    priority: int
    guarantor: str  # the queue whose guarantee covers it, if any does
    gang: GangKey | None  # its own, if that is running
    displaces: bool = False  # the guarantee covers it only once it has evicted pods of its own queue


def _standing(state: State, application: Application, queue: Queue | None) -> Standing:
    membership = None if application.gang else application.first.membership
    gang = membership.gang if membership else None
    return Standing(application.account, application.priority, queue.name if queue else "", gang)


def standings_of(state: State, application: Application, asked: Amounts) -> list[tuple[Standing, Path]]:
    """The standings to try in turn, each with the limits to meet.

    Work that would be within a guarantee once it had preempted in its own queue may reclaim too, if it does both.
    """
    tree, path = state.queues, state.queues.path(application.account)
    standings = [(_standing(state, application, queue := guarantor(tree, path, asked)), path)]
    if queue is None and _has_lower_priorities(state, application):
        for each in (each for each in path if each.guaranteed):
            unasked = {name: held for name, held in tree.running(each.name).items() if name not in dict(asked)}
            if within_guarantee(each, unasked, asked):
                displacing = _standing(state, application, each)._replace(displaces=True)
                return [*standings, (displacing, (*path, Queue(each.name, limit=each.guaranteed)))]
    return standings


def guards_against(state: State, standing: Standing, account: str) -> list[Queue] | None:
    """The guarantees that protect an account from a preemptor: from its leaf up to where the two branches part.

    None if the preemptor has no claim on it.
    """
    path, claimant = state.queues.path(account), standing.guarantor
    if not claimant or any(queue.name == claimant for queue in path):
        return None
    shared = {queue.name for queue in state.queues.path(standing.account)}
    return [queue for queue in path if queue.guaranteed and queue.name not in shared]


def may_preempt(state: State, application: Application) -> bool:
    """A check of a few microseconds, which most waiting work fails."""
    tree, priorities, line = state.queues, state.tenants.priorities, application.line
    has_others = len(priorities) > (line.account in priorities)
    if not (_has_lower_priorities(state, application) or (has_others and line.guarantor(tree))):
        return False
    return (
        not (line.wait and line.wait.is_lasting)
        and application.preempts
        and not state.reservations.bars(tree, application)
    )


def invites_reclaim(state: State, account: str, asked: Amounts, victims: list[Pod]) -> bool:
    """Whether this trades pods that a guarantee protects for ones that another queue's waiting work could take.

    The preemptor would soon be evicted in its turn, and its victims would have lost their work for nothing.
    """
    tree, own = state.queues, [pod for pod in victims if account_of_bound(pod) == account]
    for queue in (each for each in tree.path(account) if each.guaranteed and own):
        held = dict(tree.allocated.get(queue.name, {}))
        was_within = within_all(queue, held)
        add(held, asked)
        for pod in own:
            add(held, pod.requests, -1)
        if was_within and not within_all(queue, held):
            outsiders = (
                line for line in state.backlog.short_of_room_or_quota() if queue not in tree.path(line.account)
            )
            if any(line.head.preempts and line.guarantor(tree) for line in outsiders):
                return True
    return False


def _has_lower_priorities(state: State, application: Application) -> bool:
    return (
        min(state.tenants.priorities.get(application.account, ()), default=application.priority) < application.priority
    )

"""A lost member's room and quota, kept for a while for its replacement."""

from collections.abc import Iterator
from contextlib import contextmanager

from scheduler.engine.backlog import Application
from scheduler.engine.queues import account_of
from scheduler.engine.run import Run
from scheduler.engine.state import Hold, State
from scheduler.model.gangs import GangKey

HOLD_SECONDS = 30


def keep_holds(run: Run) -> None:
    """Runs before anything is placed, so that nothing else sees the room as free."""
    state = run.state
    for pod in state.changes.lost_members:
        if pod.membership and pod.membership.gang in state.gangs:
            hold = Hold(pod.node, pod.requests, account_of(pod.queue, pod.namespace), run.now + HOLD_SECONDS)
            _charge(state, hold, 1)
            state.holds.setdefault(pod.membership.gang, []).append(hold)
    state.changes.lost_members.clear()
    for key, holds in list(state.holds.items()):
        gang = state.gangs.get(key)
        wanted = gang.lacking().members if gang and gang.is_running and key not in state.released else 0
        kept = [hold for hold in holds if hold.until > run.now][-wanted:] if wanted else []
        for hold in set(holds).difference(kept):
            _drop(state, key, hold)
        if kept:
            run.wake_at(kept[0].until)


@contextmanager
def holds_lifted(state: State, application: Application) -> Iterator[None]:
    """Open its gang's holds to a replacement. If that is placed, it has used one of them up."""
    key, pod = application.mends, application.members[0].pod
    holds = state.holds.get(key, []) if key else []
    # Another size is for another member, unless there is nothing else.
    lifted = [hold for hold in holds if hold.requests == pod.requests] or list(holds)
    for hold in lifted:
        _charge(state, hold, -1)
    yield
    for hold in lifted:
        _charge(state, hold, 1)
    if key and lifted and (placed := state.bound.get(pod.uid)):
        _drop(state, key, next((hold for hold in lifted if hold.node == placed.node), lifted[0]))


def _drop(state: State, key: GangKey, hold: Hold) -> None:
    state.holds[key].remove(hold)
    if not state.holds[key]:
        del state.holds[key]
    _charge(state, hold, -1)
    state.changes.roomier_nodes.add(hold.node)
    state.changes.freed_quota = True


def _charge(state: State, hold: Hold, times: int) -> None:
    state.nodes.charge(hold.node, hold.requests, times)
    state.queues.charge(hold.account, hold.requests, times)

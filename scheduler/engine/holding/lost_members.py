"""A lost member's room and quota, kept for a while for its replacement."""

from msgspec.structs import replace

from scheduler.engine.cluster.holds import Hold
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Application
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Phase, Pod

HOLD_SECONDS = 30


def keep_room_of_lost_members(run: Run) -> None:
    """Runs before anything is placed, so that nothing else sees the room as free."""
    state = run.state
    for pod in state.changes.lost_members:
        if pod.membership and pod.membership.gang in state.gangs:
            # Holds are indexed by UID, and a member whose bind was refused lives on, and may get others.
            vacancy = replace(pod, uid=f"{pod.uid}@{pod.node}")
            keep_room(state, pod.membership.gang, vacancy, run.now + HOLD_SECONDS)
    state.changes.lost_members.clear()
    for key, holds in list(state.vacancies.items()):
        gang = state.gangs.get(key)
        wanted = gang.essential(Phase.RUNNING).members if gang and gang.is_running and key not in state.released else 0
        kept = [hold for hold, until in holds.items() if until > run.now][-wanted:] if wanted else []
        for hold in set(holds).difference(kept):
            _drop(state, key, hold)
        if kept:
            run.wake_at(min(holds.values()))


def keep_room(state: State, key: GangKey, pod: Pod, until: float) -> None:
    if all(hold.pod.uid != pod.uid for hold in state.holds.on([pod.node])):
        state.vacancies.setdefault(key, {})[state.occupancy.hold(pod)] = until


def vacancies_for(state: State, application: Application) -> list[Hold]:
    """The holds that are open to a replacement. Another size is for another member, unless there is nothing else."""
    holds = state.vacancies.get(application.mends, {}) if application.mends else {}
    return [hold for hold in holds if hold.pod.requests == application.first.requests] or list(holds)


def fill_vacancy(state: State, application: Application, node: str) -> None:
    if application.mends and (holds := vacancies_for(state, application)):
        _drop(state, application.mends, next((hold for hold in holds if hold.pod.node == node), holds[0]))


def _drop(state: State, key: GangKey, hold: Hold) -> None:
    del state.vacancies[key][hold]
    if not state.vacancies[key]:
        del state.vacancies[key]
    state.occupancy.end_hold(hold)

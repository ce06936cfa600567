"""The memo that a leader keeps for the next one, which `actions/resume.py` reads."""

from itertools import islice

from scheduler.engine.state import Released, State
from scheduler.engine.work.gangs import Gang
from scheduler.model.gangs import GangKey
from scheduler.model.memo import GangNote, Memo, Vacancy
from scheduler.model.pods import Pod

# Of each kind, so that the memo stays far below the size of an annotation. The timers of the rest begin again.
_MOST_NOTED = 100


def write_memo(state: State, now: float) -> Memo:
    keys = dict.fromkeys([*state.vacancies, *state.released, *state.short_gangs, *reversed(state.releases)])
    notes, room = [], _MOST_NOTED
    for key in islice(keys, _MOST_NOTED):
        notes.append(_note(state, key, now, room))
        room -= len(notes[-1].vacancies)
    reservations, reserved = state.reservations, state.reservations.application
    lapses = islice(reversed(reservations.lapses.items()), _MOST_NOTED)
    return Memo(
        tuple(notes),
        reserved.identity if reserved else "",
        round(now - reservations.current.progress_at, 1) if reservations.current else 0,
        {key: (each.times, round(each.until - now, 1)) for key, each in lapses},
    )


def _note(state: State, key: GangKey, now: float, most_vacancies: int) -> GangNote:
    gang, release = state.gangs.get(key) or Gang(key), state.releases.get(key, Released(0, now))
    vacancies = islice(state.vacancies.get(key, {}).items(), most_vacancies)
    return GangNote(
        key,
        None if gang.short_since is None else round(now - gang.short_since, 1),
        gang.is_wounded,
        gang.unconfirmed_run,
        tuple(_vacancy(hold.pod, until - now) for hold, until in vacancies),
        release.times,
        round(now - release.at, 1),
        round(max(0, state.released.get(key, now) - now), 1),
    )


def _vacancy(pod: Pod, ends_in: float) -> Vacancy:
    return Vacancy(pod.uid, pod.node, pod.queue, pod.requests, round(ends_in, 1))

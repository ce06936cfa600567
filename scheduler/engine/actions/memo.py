"""Handing timers over from one leader to the next, and taking up the preemptors' room again."""

from itertools import islice

from scheduler.engine.actions.reserve import choose
from scheduler.engine.eviction.preemption_words import preempting
from scheduler.engine.holding.lost_members import keep_room
from scheduler.engine.holding.promises import drop_promise, make_promise
from scheduler.engine.holding.remainders import restore_remainders
from scheduler.engine.run import Run
from scheduler.engine.state import Released, State
from scheduler.engine.work.gangs import Gang
from scheduler.engine.work.reservation import Lapse
from scheduler.model.gangs import GangKey
from scheduler.model.memo import GangNote, Memo, Vacancy
from scheduler.model.pods import Pod

# Of each kind, so that the memo stays far below the size of an annotation. The timers of the rest begin again.
MOST_NOTED = 100


def write_memo(state: State, now: float) -> Memo:
    keys = dict.fromkeys([*state.vacancies, *state.released, *state.short_gangs, *reversed(state.releases)])
    notes, room = [], MOST_NOTED
    for key in islice(keys, MOST_NOTED):
        notes.append(_note(state, key, now, room))
        room -= len(notes[-1].vacancies)
    reservations, reserved = state.reservations, state.reservations.application
    lapses = islice(reversed(reservations.lapses.items()), MOST_NOTED)
    return Memo(
        tuple(notes),
        reserved.identity if reserved else "",
        round(now - reservations.current.progress_at, 1) if reservations.current else 0,
        {key: (each.times, round(each.until - now, 1)) for key, each in lapses},
    )


def resume(run: Run) -> bool:
    """At the start of a term. Returns whether that has left changes to take in."""
    state, memo = run.state, run.state.inherited
    if memo is None:
        return False
    state.inherited = None
    for promise in list(state.promises):
        drop_promise(state, promise)
    for note in memo.gangs:
        _recall(state, note, run.now)
    restore_remainders(run)
    state.reservations.lapses |= {key: Lapse(times, run.now + left) for key, (times, left) in memo.lapses.items()}
    for application in dict.fromkeys(each.application for each in state.waiting.values() if each.pod.nominated):
        seats = {member: member.pod.nominated for member in application.members} if application else {}
        if application and all(seats.values()):
            make_promise(run, application, seats, preempting(application, seats), (), is_firm=True).is_in_doubt = True
    # Before anything is placed, or the room that has been drained so far would be given away.
    lines = list(state.backlog.lines.values())
    choose(run, (earlier := [line for line in lines if line.head.identity == memo.reserved]) or lines)
    if earlier and state.reservations.current:
        state.reservations.current.progress_at -= memo.reserved_idle_for
    state.reservations.next_look = run.now
    return bool(state.changes.gangs)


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


def _recall(state: State, note: GangNote, now: float) -> None:
    key = note.gang
    if note.releases:
        state.releases[key] = Released(note.releases, now - note.released_ago)
    gang = state.gangs.get(key)
    # If its evictions were cut short, it is a short gang still, and is released again in good time.
    if note.backs_off_for and not (gang and gang.is_running):
        state.released[key] = now + note.backs_off_for
    if gang:
        state.changes.gangs[key] = None
        gang.has_lost_member |= note.has_lost_member
        gang.unconfirmed_run = note.unconfirmed_run
        if note.short_for is not None:
            gang.short_since = now - note.short_for
        for each in note.vacancies:
            pod = Pod(each.uid, key.namespace, "", each.requests, node=each.node, queue=each.queue)
            keep_room(state, key, pod, now + each.ends_in)

"""The first step of a term: take up the last leader's timers, promises and holds."""

from scheduler.engine.actions.reserve import reserve_among
from scheduler.engine.eviction.preemption_words import preempting
from scheduler.engine.holding.lost_members import keep_room
from scheduler.engine.holding.promises import drop_promise, make_promise
from scheduler.engine.holding.remainders import restore_remainders
from scheduler.engine.run import Run
from scheduler.engine.state import Released, State
from scheduler.engine.work.reservation import Lapse
from scheduler.model.memo import GangNote, Memo
from scheduler.model.pods import Pod


def resume(run: Run) -> bool:
    """Returns whether that has left changes to take in."""
    state, memo = run.state, run.state.inherited
    if memo is None:
        return False
    state.inherited = None
    for promise in list(state.promises):
        drop_promise(state, promise)
    for note in memo.gangs:
        _restore_gang(state, note, run.now)
    restore_remainders(run)
    _restore_preemptors(run)
    _restore_reservation(run, memo)
    return bool(state.changes.gangs)


def _restore_gang(state: State, note: GangNote, now: float) -> None:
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


def _restore_preemptors(run: Run) -> None:
    """Their pods' nominated nodes say what was promised."""
    for application in dict.fromkeys(each.application for each in run.state.waiting.values() if each.pod.nominated):
        seats = {member: member.pod.nominated for member in application.members} if application else {}
        if application and all(seats.values()):
            make_promise(run, application, seats, preempting(application, seats), (), is_firm=True).is_in_doubt = True


def _restore_reservation(run: Run, memo: Memo) -> None:
    """Before anything is placed, or the room that has been drained so far would be given away."""
    reservations, lines = run.state.reservations, list(run.state.backlog.lines.values())
    reservations.lapses |= {key: Lapse(times, run.now + left) for key, (times, left) in memo.lapses.items()}
    earlier = [line for line in lines if line.head.identity == memo.reserved]
    reserve_among(run, earlier or lines)
    if earlier and reservations.current:
        reservations.current.progress_at -= memo.reserved_idle_for
    reservations.next_look = run.now

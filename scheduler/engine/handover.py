"""Writes the memo that a leader keeps for the next one, and checks it before `actions/resume.py` takes it up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.engine.holding.lost_members import HOLD_SECONDS
from scheduler.engine.state import Released, State
from scheduler.engine.work.gangs import Gang
from scheduler.model.config import Config
from scheduler.model.gangs import GangKey
from scheduler.model.memo import GangNote, Memo, Vacancy
from scheduler.model.rationing import take_fairly

# A quarter of what an object's annotations may take. The timers that do not fit begin again.
MOST_BYTES = 64 * 1024
_FRAME_BYTES = 128  # of the memo with no entries
_LONGEST_BACKOFF = 16  # in units of gangTimeout or reserveFor; longer than any that Berth sets


class _Reserved(NamedTuple):
    identity: str
    idle_for: float


class _Lapse(NamedTuple):
    key: str
    times: int
    backs_off_for: float


class _Hold(NamedTuple):
    gang: GangKey
    vacancy: Vacancy


_Entry = _Reserved | GangNote | _Lapse | _Hold


def write_memo(state: State, now: float) -> Memo:
    """Note as many timers as fit in MOST_BYTES of JSON. Each namespace is sure of an equal share of those."""
    reserved, notes, lapses = _Reserved("", 0), {}, {}
    vacancies = defaultdict(list)
    room = MOST_BYTES - _FRAME_BYTES
    for entry in take_fairly(_by_namespace(state, now), room, lambda each: len(msgspec.json.encode(each)) + 1):
        match entry:
            case _Reserved():
                reserved = entry
            case GangNote():
                notes[entry.gang] = entry
            case _Lapse():
                lapses[entry.key] = entry.times, entry.backs_off_for
            case _Hold():
                vacancies[entry.gang].append(entry.vacancy)
    gangs = tuple(replace(note, vacancies=tuple(vacancies[key])) for key, note in notes.items())
    return Memo(gangs, *reserved, lapses)


def _by_namespace(state: State, now: float) -> list[Iterator[_Entry]]:
    """Each namespace's entries, the most important first. They are built only as they are taken."""
    gangs, lapses = defaultdict(list), defaultdict(list)
    for key in dict.fromkeys([*state.vacancies, *state.released, *state.short_gangs, *reversed(state.releases)]):
        gangs[key.namespace].append(key)
    reservations, reserved = state.reservations, state.reservations.application
    for name in reversed(reservations.lapses):
        lapses[_namespace_of(state, name)].append(name)

    def entries(namespace: str) -> Iterator[_Entry]:
        if reserved and reservations.current and reserved.first.namespace == namespace:
            yield _Reserved(reserved.identity, round(now - reservations.current.progress_at, 1))
        yield from (_note(state, key, now) for key in gangs[namespace])
        for name in lapses[namespace]:
            lapse = reservations.lapses[name]
            yield _Lapse(name, lapse.times, round(lapse.until - now, 1))
        for key in gangs[namespace]:
            for hold, until in state.vacancies.get(key, {}).items():
                pod = hold.pod
                yield _Hold(key, Vacancy(pod.uid, pod.node, pod.queue, pod.requests, round(until - now, 1)))

    return [entries(each) for each in sorted({*gangs, *lapses, reserved.first.namespace if reserved else ""})]


def _namespace_of(state: State, lapse: str) -> str:
    """A lapse is kept under an application's identity or a pod's UID. Empty if that pod has gone."""
    namespace, is_gang, _ = lapse.partition("/")
    uid = lapse.removeprefix("pod ")
    pod = waiter.pod if (waiter := state.waiting.get(uid)) else state.bound.get(uid)
    return namespace if is_gang else pod.namespace if pod else ""


def _note(state: State, key: GangKey, now: float) -> GangNote:
    gang, release = state.gangs.get(key) or Gang(key), state.releases.get(key, Released(0, now))
    return GangNote(
        key,
        None if gang.short_since is None else round(now - gang.short_since, 1),
        gang.is_wounded,
        gang.unconfirmed_run,
        (),
        release.times,
        round(now - release.at, 1),
        round(max(0, state.released.get(key, now) - now), 1),
    )


def read_memo(text: str, config: Config) -> Memo:
    """Decode a memo, and cut each timer to what Berth could have set. Raises if it is no memo at all."""
    memo = msgspec.json.decode(text, type=Memo)
    longest = _LONGEST_BACKOFF * config.reserve_for
    return replace(
        memo,
        gangs=tuple(_within_bounds(note, config) for note in memo.gangs),
        reserved_idle_for=max(0, memo.reserved_idle_for),
        lapses={key: (times, min(left, longest)) for key, (times, left) in memo.lapses.items()},
    )


def _within_bounds(note: GangNote, config: Config) -> GangNote:
    return replace(
        note,
        short_for=note.short_for and max(0, note.short_for),
        released_ago=max(0, note.released_ago),
        backs_off_for=min(max(0, note.backs_off_for), _LONGEST_BACKOFF * config.gang_timeout),
        vacancies=tuple(
            replace(each, ends_in=min(each.ends_in, HOLD_SECONDS))
            for each in note.vacancies
            if all(0 < amount < 2**63 for _, amount in each.requests)  # a negative hold would make room out of nothing
        ),
    )

"""The memo on the Lease: its size, whose timers it keeps, and what is believed of one that is read back."""

import json

import msgspec
import pytest

from scheduler.engine.handover import MOST_BYTES, read_memo, write_memo
from scheduler.engine.holding.lost_members import HOLD_SECONDS, keep_room
from scheduler.engine.state import Released, State
from scheduler.engine.work.reservation import Lapse
from scheduler.model.config import Config
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod
from tests.support.odd_json import made_up_resources

# As 0.1.0 writes it, with every field.
RELEASED = {
    "gangs": [
        {
            "gang": {"namespace": "a", "name": "g", "controller": "uid"},
            "shortFor": 12.5,
            "hasLostMember": True,
            "unconfirmedRun": "abc",
            "vacancies": [{"uid": "u@n1", "node": "n1", "queue": "q", "requests": [["cpu", 1000]], "endsIn": 30.0}],
            "releases": 7,
            "releasedAgo": 0.5,
            "backsOffFor": 3600.0,
        }
    ],
    "reserved": "a/h/",
    "reservedIdleFor": 4.0,
    "lapses": {"pod u": [5, 14400.0], "a/h/": [1, -20.0]},
}


def many_gangs(state):
    state.released |= {GangKey("noisy", f"g{n}"): 60 for n in range(5000)}


def long_names(state):
    state.released |= {GangKey("noisy", "n" * 30_000, str(n)): 60 for n in range(20)}  # an owner's name has no limit


def large_vacancies(state):
    for n in range(100):
        lost = Pod(f"u{n}", "noisy", "p", tuple(made_up_resources(n).items()), node="n1")
        keep_room(state, GangKey("noisy", "g"), lost, 30)


def many_lapses(state):
    state.reservations.lapses |= {f"noisy/g{n}/": Lapse(1, 60) for n in range(5000)}


@pytest.mark.parametrize("flood", [many_gangs, long_names, large_vacancies, many_lapses])
def test_one_namespace_cannot_swell_the_memo_or_push_another_out_of_it(flood):
    state, keys = State(Config()), [GangKey("quiet", f"g{n}") for n in range(20)]
    state.reservations.lapses["quiet/old/"] = Lapse(2, 60)
    flood(state)
    state.releases |= dict.fromkeys(keys, Released(3, -5))
    keep_room(state, keys[0], Pod("lost", "quiet", "p", (("cpu", 1),), node="n1"), 30)
    memo = write_memo(state, 0)
    assert MOST_BYTES / 2 < len(msgspec.json.encode(memo)) <= MOST_BYTES
    notes = {each.gang: each for each in memo.gangs}
    assert [notes[key].releases for key in keys] == [3] * 20
    assert ([each.uid for each in notes[keys[0]].vacancies], memo.lapses["quiet/old/"]) == (["lost"], (2, 60))


def test_a_memo_of_the_last_release_opens_whole():
    assert json.loads(msgspec.json.encode(read_memo(json.dumps(RELEASED), Config()))) == RELEASED


def test_timers_that_berth_could_not_have_set_are_cut_down():
    vacancy = RELEASED["gangs"][0]["vacancies"][0]
    vacancies = [vacancy | {"endsIn": 1e300}, *(vacancy | {"requests": [["cpu", each]]} for each in (-1, 10**400))]
    odd = {"shortFor": -1e300, "releasedAgo": -1e300, "backsOffFor": 1e300, "vacancies": vacancies}
    text = json.dumps({"gangs": [RELEASED["gangs"][0] | odd], "reservedIdleFor": -1e300, "lapses": {"k": [1, 1e300]}})
    memo = read_memo(text, Config())
    (note,) = memo.gangs
    assert (note.short_for, note.released_ago, memo.reserved_idle_for) == (0, 0, 0)
    assert max(note.backs_off_for, memo.lapses["k"][1]) < 86400
    assert [each.ends_in for each in note.vacancies] == [HOLD_SECONDS]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"reservedIdleFor":NaN}', '{"reservedIdleFor":1e999}', '{"lapses":{"k":[-1,0]}}', '{"gangs":1}']
)
def test_what_is_no_memo_is_refused(text):
    with pytest.raises(msgspec.DecodeError):
        read_memo(text, Config())

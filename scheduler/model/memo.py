"""What a leader knows and no pod shows. Times are seconds from the moment of writing, so no two clocks need agree."""

from typing import Annotated

from msgspec import Meta, Struct

from scheduler.model.gangs import GangKey
from scheduler.model.resources import Amounts

Count = Annotated[int, Meta(ge=0, le=2**31)]


class Note(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Vacancy(Note, frozen=True):
    uid: str
    node: str
    queue: str
    requests: Amounts
    ends_in: float


class GangNote(Note, frozen=True):
    gang: GangKey
    short_for: float | None = None
    has_lost_member: bool = False
    unconfirmed_run: str = ""
    vacancies: tuple[Vacancy, ...] = ()
    releases: Count = 0
    released_ago: float = 0
    backs_off_for: float = 0


class Memo(Note, frozen=True):
    gangs: tuple[GangNote, ...] = ()
    reserved: str = ""  # the application's identity
    reserved_idle_for: float = 0
    lapses: dict[str, tuple[Count, float]] = {}  # by identity: how many, and how much of the back-off is left

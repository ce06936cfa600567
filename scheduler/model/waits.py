"""Why a pod waits, in the words that its user reads."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

REMEDY_MARK = " To unblock: "


class Reason(StrEnum):
    UNSCHEDULABLE = "Unschedulable"
    WAITING_FOR_GANG = "WaitingForGang"
    QUEUE_LIMIT = "QueueLimit"
    WAITING_FOR_TURN = "WaitingForTurn"
    INVALID_SPEC = "InvalidSpec"
    UNSUPPORTED = "Unsupported"
    SCHEDULER_ERROR = "SchedulerError"


class Wait(Struct, frozen=True):
    reason: Reason
    # Holds no count that moves: a pod's condition is rewritten only when its reason or cause changes.
    cause: str
    remedy: str
    detail: str = ""
    # What is short, if that is the cause, so that it can be noticed when it no longer is.
    resource: str = ""
    queue: str = ""
    is_lasting: bool = False  # only a change to the nodes themselves could end it
    others: "tuple[Wait, ...]" = ()  # causes that are true as well

    @property
    def message(self) -> str:
        detail = f" {self.detail}." if self.detail else ""
        return f"{self.cause}.{detail}{REMEDY_MARK}{self.remedy}."

    def has_cause_of(self, other: "Wait | None") -> bool:
        return other is not None and self.reason is other.reason and self.cause == other.cause

    def with_others(self, others: "list[Wait]") -> "Wait":
        return replace(self, others=tuple(others)) if others else self

    def keeping_cause_of(self, earlier: "Wait | None") -> "Wait":
        """Of several true causes, stay with the one that was told, or they would take turns as counts move."""
        return next((each for each in self.others if each.has_cause_of(earlier)), self)

    def is_told_by(self, reason: str, message: str) -> bool:
        return reason == self.reason and any(message.startswith(f"{each.cause}. ") for each in (self, *self.others))


FAULT = Wait(Reason.SCHEDULER_ERROR, "Berth failed while placing it", "report the error in Berth's log")


def split_message(message: str) -> tuple[str, str, str]:
    """A published message's cause, detail and remedy. Another scheduler's message has no remedy."""
    facts, _, remedy = message.partition(REMEDY_MARK)
    cause, _, detail = facts.partition(". ")
    return cause.removesuffix("."), detail.removesuffix("."), remedy.removesuffix(".")


def listing(items: list[str], most: int = 5) -> str:
    """Join items for a message of bounded length."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest

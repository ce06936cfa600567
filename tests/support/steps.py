"""The steps of a scenario. A *world* is either the bare engine or Berth on a real control plane."""

from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import NamedTuple

from tests.support.objects import flatten

BOUND, GATED = "bound", "SchedulingGated"
NO_ROOM, INCOMPLETE, AT_LIMIT = "Unschedulable", "WaitingForGang", "QueueLimit"
INVALID, UNSUPPORTED, NOT_ITS_TURN = "InvalidSpec", "Unsupported", "WaitingForTurn"
GONE = "gone"


class Seen(NamedTuple):
    node: str
    reason: str
    message: str


class On(str):
    """Bound to this node."""


@dataclass
class Says:
    reason: str
    words: str


class Create:
    def __init__(self, *objects):
        self.objects = flatten(objects)

    def run(self, world):
        for manifest in self.objects:
            world.create(manifest)


class Restart(Create):
    """Creates its objects while the scheduler is down, so that it finds them all at once."""

    def run(self, world):
        world.stop()
        super().run(world)
        world.start()


@dataclass
class Patch:
    kind: str
    name: str
    patch: dict

    def run(self, world):
        world.patch(self.kind, self.name, self.patch)


@dataclass
class End:
    pattern: str
    phase: str = "Succeeded"

    def run(self, world):
        for name in matching(world, self.pattern):
            world.patch("Pod", name, {"status": {"phase": self.phase}})


@dataclass
class Delete:
    pattern: str
    kind: str = "Pod"
    grace: int = 0

    def run(self, world):
        for name in matching(world, self.pattern) if self.kind == "Pod" else [self.pattern]:
            world.delete(self.kind, name, self.grace)


@dataclass
class Expect:
    """By name pattern: one outcome for all such pods, or how many have each."""

    outcomes: dict

    def run(self, world):
        world.eventually(lambda: self.check(world.pods()))

    def check(self, pods):
        for pattern, expected in self.outcomes.items():
            found = {name: seen for name, seen in pods.items() if fnmatch(name, pattern)}
            assert bool(found) != (expected == GONE), f"{pattern} matches {found}"
            if isinstance(expected, dict):
                by_node = any(isinstance(key, On) for key in expected)
                outcomes = ((seen.node if by_node else BOUND) if seen.node else seen.reason for seen in found.values())
                assert Counter(outcomes) == expected, f"{pattern}: {found}"
            else:
                assert all(has_outcome(seen, expected) for seen in found.values()), f"not {expected}: {found}"


def has_outcome(seen, expected):
    if isinstance(expected, On):
        return seen.node == expected
    if isinstance(expected, Says):
        return not seen.node and seen.reason == expected.reason and expected.words in seen.message
    return (BOUND if seen.node else seen.reason) == expected


def matching(world, pattern):
    names = [name for name in world.pods() if fnmatch(name, pattern)]
    assert names, f"no pod matches {pattern}"
    return names


def play(steps, world):
    for step in steps:
        step.run(world)
    world.check_at_rest()

"""What a plugin is. Subclass one of these in a file of its own, and list it in `engine/placing/eligibility.py` or
`engine/placing/preferences.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from scheduler.engine.changes import Signal
from scheduler.engine.cluster.nodes import Counts, Mask, Scores
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Pod
from scheduler.model.rules import Holding

Remaining = Mapping[Shape, int]  # a gang's members that are still to be placed


class Words(NamedTuple):
    nodes: str  # follows a number of nodes that the rule refuses
    cause: str  # where it leaves no node
    remedy: str


OWN_NODE, EVERYWHERE = " node", " cluster"  # no real key has a space


class Obstacle(NamedTuple):
    """Pods that keep another out of the domains that they are in."""

    topology_key: str  # or one of the two above
    nodes: Iterable[str]
    includes: Callable[[Pod], bool]


def holding(held: Holding) -> Callable[[Pod], bool]:
    return lambda pod: held in pod.holdings


class Rule(ABC):
    """A hard rule."""

    name: str
    words: Words

    def applies(self, shape: Shape) -> bool:
        return True

    @abstractmethod
    def allowed(self, state: State, shape: Shape) -> Mask: ...

    def explain(self, state: State, shape: Shape) -> Words:
        return self.words

    def count_refused(self, state: State, shape: Shape, refused: Mask) -> Mapping[str, int]:
        return {self.explain(state, shape).nodes: int(refused.sum())}

    def helped_by(self, state: State, shape: Shape) -> Iterable[Signal]:
        """What is worth another try, besides a change to a node that has room for the pod."""
        return ()

    def obstacles(self, state: State, shape: Shape) -> Iterable[Obstacle]:
        """The pods whose eviction could change its answer for the better."""
        return ()

    def depends_on_order(self, state: State, shape: Shape) -> bool:
        """Whether the same members on the same nodes can pass it in one order and fail it in another."""
        return False

    def is_final(self, state: State, shape: Shape, remaining: Remaining) -> bool:
        """Whether the nodes that it refuses now stay refused, however the remaining members are placed."""
        return True

    def is_one_to_a_node(self, state: State, shape: Shape) -> bool:
        """Whether it keeps two such pods off one node."""
        return False

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        """An upper bound on how many such pods it lets onto nodes with room for `slots`."""
        return int(slots.sum())


class Score(ABC):
    """A stated preference. Only the order and the proportions of its scores matter; higher is better."""

    name: str
    weight: int

    @abstractmethod
    def applies(self, state: State, shape: Shape) -> bool: ...

    @abstractmethod
    def scores(self, state: State, shape: Shape) -> Scores: ...

"""What the steps of one cycle share: the state, the plan being written, and the stopwatch."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from scheduler.engine.cluster.nodes import Mask
from scheduler.engine.plan import Plan
from scheduler.engine.state import State
from scheduler.engine.work.applications import Line, Waiter
from scheduler.model.pods import Pod
from scheduler.model.waits import Wait

P = ParamSpec("P")
T = TypeVar("T")
Stopwatch = Callable[[], float]
# Work that found nothing is not repeated for this long per step that it took: some thirty times its own length.
PAUSE_PER_STEP = 0.003


class Run:
    def __init__(self, state: State, now: float, stopwatch: Stopwatch, budget: int) -> None:
        self.state = state
        self.now = now
        self.wall = now + state.clock_offset  # the same by the API server's clock
        self.plan = Plan()
        self.failed: dict[Line, None] = {}  # the lines parked in this cycle
        self.budget = budget  # pods left to try in this slice
        self.steps = 0  # evaluations of one shape against all nodes, or work of like cost: 0.1 ms or so
        self.action = ""
        self.confinement: Mask | None = None  # the only nodes that placement may use, for the moment
        self.stopwatch = stopwatch  # only ever reported: no decision depends on it
        self.lap_began = stopwatch()

    def lap(self) -> float:
        """Seconds since the last lap."""
        began, self.lap_began = self.lap_began, self.stopwatch()
        return self.lap_began - began

    def wake_at(self, moment: float) -> None:
        if moment < (math.inf if self.plan.wake_at is None else self.plan.wake_at):
            self.plan.wake_at = max(moment, self.now)

    @contextmanager
    def acting(self, action: str) -> Iterator[None]:
        outer, self.action = self.action, action
        if not outer:
            self.lap()
        began = self.stopwatch()
        try:
            yield
        finally:
            self.action = outer
        if action != outer:
            self.plan.action_seconds[action] = self.plan.action_seconds.get(action, 0) + self.stopwatch() - began

    @contextmanager
    def confined(self, nodes: Mask | None) -> Iterator[None]:
        outer, self.confinement = self.confinement, nodes
        try:
            yield
        finally:
            self.confinement = outer

    @contextmanager
    def guarding(self, pod: Pod) -> Iterator[None]:
        """A fault in the work on one application is recorded, and must not stop the others."""
        try:
            yield
        except Exception as error:
            self.plan.errors.append((pod, error))

    def plugin(self, name: str, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        began = self.stopwatch()
        result = call(*args, **kwargs)
        self.plan.plugin_seconds.append((name, self.stopwatch() - began))
        return result

    def tell(self, waiters: Iterable[Waiter], wait: Wait) -> None:
        for waiter in waiters:
            if not wait.has_cause_of(waiter.wait):
                self.plan.waits[waiter.pod.uid] = wait
            waiter.wait = wait

"""Cycles until nothing more happens, with every write taken to succeed at once."""

import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.engine.cycle import cycle
from scheduler.engine.plan import Start, Victim
from scheduler.engine.state import State
from scheduler.model.errors import BerthError
from scheduler.model.pods import Pod

# The engine pauses between costly searches. This is long enough for those, and shorter than its timeouts.
QUIET_SECONDS = 10
_MOST_IDLE_CYCLES = 100_000


@dataclass
class Effects:
    started: list[Pod] = field(default_factory=list)
    victims: list[Victim] = field(default_factory=list)


def run_to_rest(state: State) -> Effects:
    effects, now, last_news, idle = Effects(), 0.0, 0.0, 0
    while idle < _MOST_IDLE_CYCLES:
        plan = cycle(state, now, time.perf_counter)
        for pod, error in plan.errors:
            raise BerthError(f"the scheduler fails on the pod {pod.namespace}/{pod.name}: {error!r}")
        for start in plan.starts:
            _bind(state, start, now + state.clock_offset)
            effects.started += start.pods
        victims = [victim for each in (*plan.releases, *plan.preemptions) for victim in each.victims]
        effects.victims += victims
        _evict(state, [victim.pod for victim in victims])
        # Pods that were ending before, and whose room a preemptor counts on.
        for uid in [uid for each in state.promises if each.is_firm for uid in sorted(each.awaited & state.terminating)]:
            state.remove_pod(uid)
        last_news, idle = (now, 0) if plan.starts or victims else (last_news, idle + 1)
        due = now if state.changes else plan.wake_at
        if due is None or due > last_news + QUIET_SECONDS:
            return effects
        now = max(now, due)
    raise BerthError("the scheduler does not come to rest on this input")


def _bind(state: State, start: Start, wall: float) -> None:
    for choice in start.choices:
        claim = state.storage.claims[choice.claim]
        if choice.volume:
            state.put_fact(replace(state.storage.volumes[choice.volume], claim=claim.key, claim_uid=claim.uid))
            state.put_fact(replace(claim, volume=choice.volume, is_bound=True))
        else:
            state.put_fact(replace(claim, selected_node=choice.node))
    for pod in start.pods:
        state.put_pod(replace(pod, started=wall, ends_by=wall + pod.deadline))


def _evict(state: State, pods: list[Pod]) -> None:
    """Nothing replaces them, so the budgets that they spend stay spent."""
    for key, spent in state.budgets.price(pods).items():
        state.budgets.allowed[key] = max(0, state.budgets.allowed[key] - spent)
    for pod in pods:
        state.remove_pod(pod.uid)

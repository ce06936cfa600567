"""Which bound pods are on their way out, and which are not."""

from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.gangs import Gang
from scheduler.model.pods import Pod

# How long after its grace period a pod is taken to be stuck.
_MOST_OVERSTAY = 60


def leaving_pods(run: Run) -> list[Pod]:
    """The pods whose room can be counted on."""
    state = run.state
    evicting = [state.bound[uid] for uid in state.evicting - state.terminating]
    on_time = [state.bound[uid] for uid in state.terminating - stuck_pods(run)]
    return on_time + [pod for pod in evicting if pod.takes_room]


def stuck_pods(run: Run) -> set[str]:
    return {uid for uid in run.state.terminating if run.state.bound[uid].ends_by + _MOST_OVERSTAY <= run.wall}


def staying_members(state: State, gang: Gang) -> list[Pod]:
    return [state.bound[uid] for uid in gang.running if uid not in state.evicting]

"""Stop charging a queue for a pod that is past its grace period on a lost node.

Only that node's kubelet, or an administrator, can remove such a pod. Its room stays taken.
"""

import math

from scheduler.engine.run import Run


def write_off_lost_pods(run: Run) -> None:
    state = run.state
    if state.changes.nodes or state.next_write_off <= run.wall:
        state.next_write_off = math.inf
        for pod in [state.bound[uid] for uid in state.terminating]:
            if pod.queue and ((node := state.nodes.get(pod.node)) is None or node.is_lost):
                if pod.ends_by <= run.wall:
                    state.write_off(pod)
                else:
                    state.next_write_off = min(state.next_write_off, pod.ends_by)
    run.wake_at(state.next_write_off - state.clock_offset)

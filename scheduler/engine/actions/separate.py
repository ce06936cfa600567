"""Move waiting pods to the gang of their own run, where runs share a label. Bound pods never move."""

import heapq
from collections import Counter

from scheduler.engine.actions import gang_waits
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Waiter
from scheduler.model.gangs import GangKey
from scheduler.model.runs import Workload, assign_runs, read_workloads

_MANY_GANGS = 100
_PAUSE_PER_GANG = 0.0005  # about ten times what one costs


def separate_runs(run: Run) -> None:
    """All of a label's gangs are read together, so one with very many is not read again for each change."""
    labels = run.state.gang_labels
    for label in list(labels.changed):
        if (until := labels.paused.get(label, run.now)) > run.now:
            run.wake_at(until)
            continue
        _separate(run, label)
        del labels.changed[label]
        labels.paused.pop(label, None)
        if (gangs := len(labels.gangs[label])) > _MANY_GANGS:
            labels.paused[label] = run.now + gangs * _PAUSE_PER_GANG


def _separate(run: Run, label: GangKey) -> None:
    state, labels = run.state, run.state.gang_labels
    gangs = [state.gangs[key] for key in labels.gangs[label]]
    if not any(gang.waiting for gang in gangs):
        return
    workloads = read_workloads(entry for gang in gangs for entry in gang.census.items())
    controllers = {(member.workload, member.controller) for gang in gangs for _, member in gang.census}
    unseen = _read_sizes(state, label.namespace, workloads, controllers)
    if len(workloads) == len(gangs) == 1:  # the usual case, in which a large gang's pods need not be read
        labels.runs[label] = assign_runs(workloads, {})
        if labels.runs[label][workloads[0].name] == gangs[0].key.controller:
            return
    waiters: dict[str, list[Waiter]] = {}
    for gang in gangs:
        for waiter in gang.waiting.values():
            assert waiter.pod.membership
            waiters.setdefault(waiter.pod.membership.workload, []).append(waiter)
    created = {name: min(each.pod.created for each in members) for name, members in waiters.items()}
    runs = labels.runs[label] = assign_runs(workloads, created)
    mates = Counter((runs[each.name], role) for each in workloads for role in each.roles)
    for workload in workloads:
        # Its size would tell a few more members for this gang from the first pods of the next.
        is_in_doubt = workload.name in unseen and any(mates[runs[workload.name], role] > 1 for role in workload.roles)
        for waiter in waiters.get(workload.name, ()):
            if labels.in_its_run(waiter.pod) is not waiter.pod:
                state.put_pod(waiter.pod)
            _await_job(run, waiter, is_in_doubt)


def _read_sizes(state: State, namespace: str, workloads: list[Workload], controllers: set[tuple[str, str]]) -> set[str]:
    """Size each Job by its spec, since its pods come a few at a time. Returns those that may yet prove larger."""
    sizes: Counter[str] = Counter()
    for name, uid in controllers:
        if job := state.jobs.get(uid, namespace):
            sizes[name] = max(sizes[name], job.size)
    jobs = [each for each in workloads if each.is_job]
    for workload in jobs:
        workload.size = max(workload.size, sizes[workload.name])
    return {each.name for each in jobs if each.name not in sizes and each.bound_in is None and each.size < each.minimum}


def _await_job(run: Run, waiter: Waiter, is_in_doubt: bool) -> None:
    state, uid = run.state, waiter.pod.uid
    until = waiter.pod.arrived + state.gang_labels.job_delay
    if is_in_doubt and waiter.refusal is None and until > run.now:
        heapq.heappush(state.backoffs, (until, uid))
        waiter.refusal, state.changes.pods[uid] = gang_waits.JOB_UNSEEN, None
    elif not is_in_doubt and waiter.refusal is gang_waits.JOB_UNSEEN:
        waiter.refusal, state.changes.pods[uid] = None, None

"""Move waiting pods to the gang of their own run, where runs share a label. Bound pods never move."""

import heapq
from collections import Counter

from scheduler.engine.actions import gang_waits
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Waiter
from scheduler.model.gangs import GangKey
from scheduler.model.runs import SURPLUS_FACTOR, Workload, assign_runs, read_workloads

_MANY_GANGS = 100
_MANY_ENTRIES = 1000  # in their censuses: one for each workload and role
_PAUSE_PER_ENTRY = 0.0005  # about ten times what one costs


def separate_runs(run: Run) -> None:
    """All of a label's gangs are read together, so one with very many parts is not read again for each change."""
    labels = run.state.gang_labels
    labels.changed |= {label: None for label, due in labels.due.items() if due <= run.now}
    for label in list(labels.changed):
        labels.due.pop(label, None)
        if (until := labels.paused.get(label, run.now)) > run.now:
            run.wake_at(until)
            continue
        _separate(run, label)
        del labels.changed[label]
        labels.paused.pop(label, None)
        entries = sum(len(run.state.gangs[key].census) for key in labels.gangs[label])
        if len(labels.gangs[label]) > _MANY_GANGS or entries > _MANY_ENTRIES:
            labels.paused[label] = run.now + entries * _PAUSE_PER_ENTRY
    if labels.due:
        run.wake_at(min(labels.due.values()))


def _separate(run: Run, label: GangKey) -> None:
    state, labels = run.state, run.state.gang_labels
    gangs = [state.gangs[key] for key in labels.gangs[label]]
    if not any(gang.waiting for gang in gangs):
        return
    workloads = read_workloads(entry for gang in gangs for entry in gang.census.items())
    controllers = {(member.workload, member.controller) for gang in gangs for _, member in gang.census}
    unseen = _read_sizes(state, label.namespace, workloads, controllers)
    if len(workloads) == len(gangs) == 1:  # the usual case, in which a large gang's pods need not be read
        labels.runs[label] = assign_runs(workloads)
        if labels.runs[label][workloads[0].name] == gangs[0].key.controller:
            return
    waiters: dict[str, list[Waiter]] = {}
    for gang in gangs:
        for waiter in gang.waiting.values():
            assert waiter.pod.membership
            waiters.setdefault(waiter.pod.membership.workload, []).append(waiter)
    for workload in workloads:
        if members := waiters.get(workload.name):
            _read_times(run, label, workload, members)
    runs = labels.runs[label] = assign_runs(workloads, labels.job_delay)
    mates = Counter((runs[each.name], role) for each in workloads for role in each.roles)
    for workload in workloads:
        # Its size would tell a few more members for this gang from the first pods of the next.
        is_in_doubt = workload.name in unseen and any(mates[runs[workload.name], role] > 1 for role in workload.roles)
        for waiter in waiters.get(workload.name, ()):
            if labels.in_its_run(waiter.pod) is not waiter.pod:
                state.put_pod(waiter.pod)
            _await_job(run, waiter, is_in_doubt)


def _read_times(run: Run, label: GangKey, workload: Workload, members: list[Waiter]) -> None:
    labels = run.state.gang_labels
    workload.created = min(each.pod.created for each in members)
    workload.quiet = run.now - max(each.pod.arrived for each in members)
    if workload.series and workload.bound_in is None:
        for delay in (labels.job_delay, labels.job_delay * SURPLUS_FACTOR):
            if workload.quiet < delay:
                due = run.now + delay - workload.quiet + 0.001  # past any rounding
                labels.due[label] = min(due, labels.due.get(label, due))


def _read_sizes(state: State, namespace: str, workloads: list[Workload], controllers: set[tuple[str, str]]) -> set[str]:
    """Size each Job by its spec, since its pods come a few at a time. Returns those that may yet prove larger."""
    sizes: dict[str, list[int]] = {}
    for name, uid in controllers:
        if job := state.jobs.get(uid, namespace):
            sizes.setdefault(name, []).append(job.size)
    for workload in workloads:
        # A JobSet has all its Jobs at once, but Jobs of one name replace each other.
        found = sizes.get(workload.name, [0])
        workload.size = max(workload.size, max(found) if workload.is_job else sum(found))
    jobs = [each for each in workloads if each.is_job]
    return {each.name for each in jobs if each.name not in sizes and each.bound_in is None and each.size < each.minimum}


def _await_job(run: Run, waiter: Waiter, is_in_doubt: bool) -> None:
    state, uid = run.state, waiter.pod.uid
    until = waiter.pod.arrived + state.gang_labels.job_delay
    if is_in_doubt and waiter.refusal is None and until > run.now:
        heapq.heappush(state.backoffs, (until, uid))
        waiter.refusal, state.changes.pods[uid] = gang_waits.JOB_UNSEEN, None
    elif not is_in_doubt and waiter.refusal is gang_waits.JOB_UNSEEN:
        waiter.refusal, state.changes.pods[uid] = None, None

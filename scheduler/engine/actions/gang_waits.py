"""Why a gang cannot be tried yet."""

from collections import Counter
from collections.abc import Iterator

from scheduler.engine.cluster.queues import queue_of
from scheduler.engine.work.applications import Waiter
from scheduler.engine.work.gangs import Gang, Need
from scheduler.model import names
from scheduler.model.pods import Phase
from scheduler.model.waits import Reason, Wait, listing

# What keeps each kind of controller from ever creating the minimum.
_HINTS = {
    "Job": "make sure that the Job's parallelism, and the completions that it has left, reach the minimum",
    "StatefulSet": "make sure that the StatefulSet has enough replicas and podManagementPolicy: Parallel, "
    "since OrderedReady creates one pod at a time",
    "ReplicaSet": "make sure that the Deployment or ReplicaSet has enough replicas",
    "MPIJob": "make sure that the MPIJob's launcher does not wait for its workers (launcherCreationPolicy)",
}
JOB_UNSEEN = Wait(
    Reason.WAITING_FOR_GANG,
    "Several Jobs have this gang label, and Berth has yet to see one, whose size tells whether they are one gang",
    "wait a few seconds",
)


def disagreement(gang: Gang, candidates: list[Waiter]) -> Wait | None:
    name = gang.key.name
    if not gang.minimum().members:
        return Wait(Reason.INVALID_SPEC, f"Gang {name} has no minimum", f"set the annotation {names.MIN_MEMBERS}")
    for subject, values in _declarations(candidates):
        if len(values) > 1:
            cause = f"The members of gang {name} disagree on {subject}: {listing(sorted(values))}"
            return Wait(Reason.INVALID_SPEC, cause, "give them all the same")
    return None


def incomplete(gang: Gang, chosen: list[Waiter], lacking: Need) -> Wait:
    name, minimum = gang.key.name, gang.minimum()
    members = gang.waiting.values()
    if refusal := next((waiter.refusal for waiter in members if waiter.refusal), None):
        return refusal
    detail = f"{minimum.members - lacking.members + len(chosen)} of {minimum.members} members are ready"
    if roles := Counter(lacking.roles) - Counter(each.role for each in chosen):
        detail += "; " + listing([f"role {role} lacks {count}" for role, count in sorted(roles.items())])
    if stuck := min(((each.pod.name, each.obstacle.reason) for each in members if each.obstacle), default=None):
        cause, remedy = f"waits for its member {stuck[0]}, which is {stuck[1]}", f"mend pod {stuck[0]}"
    elif any(waiter.pod.phase is Phase.GATED for waiter in members):
        cause, remedy = "has members with scheduling gates", "remove their gates"
    elif gang.revision:
        cause = f"needs {minimum.members} members of its newest ReplicaSet, and a rolling update waits for pods to run"
        remedy = "delete the older ReplicaSets, or give the Deployment the strategy Recreate"
    else:
        cause = f"needs {minimum.members} members to start, and some do not exist yet"
        setting = "its PodGroup's minimum" if gang.group else names.ROLE_MIN_MEMBERS if roles else names.MIN_MEMBERS
        kinds = {each.pod.membership.controller_name.partition("/")[0] for each in members if each.pod.membership}
        hints = [hint for kind, hint in _HINTS.items() if kind in kinds]
        remedy = f"{'; or '.join(hints) or 'create them'}, or lower {setting}"
        if any(each.named_after for _, each in gang.census):
            remedy += ". If no more come within a minute, these join another gang with their label, if there is one"
    return Wait(Reason.WAITING_FOR_GANG, f"Gang {name} {cause}", remedy, detail)


def preparing(gang: Gang) -> Wait:
    cause = f"The minimum of gang {gang.key.name} goes first, and its volumes are being made ready"
    return Wait(Reason.WAITING_FOR_GANG, cause, "if this lasts, see the claims' Events and their provisioner")


def backing_off(gang: Gang) -> Wait:
    cause = f"Gang {gang.key.name} stayed short of its minimum, so it was released and is backing off"
    return Wait(Reason.WAITING_FOR_GANG, cause, "mend what its GangReleased Event and its members' Events name")


def being_evicted(gang: Gang) -> Wait:
    cause = f"The running members of gang {gang.key.name} are being evicted, and it will start again as a whole"
    return Wait(Reason.WAITING_FOR_GANG, cause, "wait; their Events say why")


def _declarations(candidates: list[Waiter]) -> Iterator[tuple[str, set[str]]]:
    yield "their queue", {queue_of(account) for account in {waiter.account for waiter in candidates}}
    yield "their schedulerName", {waiter.pod.profile for waiter in candidates}
    memberships = {waiter.pod.membership for waiter in candidates if waiter.pod.membership}
    yield names.MIN_MEMBERS, {str(each.minimum) for each in memberships if each.minimum}
    topologies = [each.topology for each in memberships if each.topology]
    yield names.TOPOLOGY_REQUIRED, {each.required for each in topologies if each.required}
    yield names.TOPOLOGY_PREFERRED, {",".join(each.preferred) for each in topologies if each.preferred}
    roles: dict[str, set[str]] = {}
    for each in memberships:
        if each.role_minimum:
            roles.setdefault(each.role, set()).add(str(each.role_minimum))
    for role, minimums in sorted(roles.items()):
        yield f"{names.ROLE_MIN_MEMBERS} for role {role}", minimums

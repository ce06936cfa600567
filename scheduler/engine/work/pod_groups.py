"""PodGroup objects, and what they and their pods' own declarations add up to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.model.gangs import GangKey, Membership
from scheduler.model.groups import Group, PodGroup, PriorityClass, disagreement
from scheduler.model.pods import Pod
from scheduler.model.waits import Reason, Wait


class Terms(NamedTuple):
    """A waiting pod's, with its PodGroup's say."""

    queue: str
    priority: int
    preempts: bool
    fault: Wait | None


class PodGroups:
    def __init__(self) -> None:
        self.by_gang: dict[GangKey, dict[str, Group]] = {}  # and then by API group
        self._classes: dict[str, PriorityClass] = {}
        self._open_values: set[int] = set()  # of the classes that a PodGroup may name. No admission checks that
        self._berths_values: set[int] = set()  # those that only the chart's classes have

    def update(self, fact: PodGroup | PriorityClass, *, exists: bool) -> list[GangKey]:
        """Returns the gangs for which that is news. Most changes to a PodGroup are only to its status."""
        if isinstance(fact, PriorityClass):
            self._classes.pop(fact.key, None)
            self._classes |= {fact.key: fact} if exists else {}
            self._open_values = {each.value for each in self._classes.values() if not _is_reserved(each)}
            self._berths_values = {each.value for each in self._classes.values() if each.is_berths} - self._open_values
            return [
                key
                for key, groups in self.by_gang.items()
                for each in groups.values()
                if each.priority_class == fact.key
            ]
        api, key = fact.key[0], GangKey(*fact.key[1:])
        groups = self.by_gang.pop(key, {})
        before = groups.pop(api, None)
        if groups := groups | ({api: fact.group} if exists else {}):
            self.by_gang[key] = groups
        return [] if before == groups.get(api) else [key]

    def terms_of(self, pod: Pod) -> Terms:
        queue, priority, preempts, fault = pod.queue, pod.priority, pod.preempts, pod.fault
        for api in pod.membership.refers_to if pod.membership else ():
            assert pod.membership
            group = self.by_gang.get(pod.membership.gang, {}).get(api, Group())
            if queue and group.queue and queue != group.queue:
                fault = fault or disagreement("the pod and its PodGroup", "its queue", {queue, group.queue})
            queue = group.queue or queue
            if name := group.priority_class:
                if (found := self._classes.get(name)) and not _is_reserved(found):
                    priority, preempts = found.value, preempts and found.preempts
                else:
                    cause = f"Its PodGroup has the priority class {name}, which does not exist or is the system's"
                    fault = fault or Wait(Reason.INVALID_SPEC, cause, "create it, or name another")
        if pod.priority in self._berths_values:
            cause = "The pod has the priority class of Berth's own pods"
            fault = fault or Wait(Reason.INVALID_SPEC, cause, "name another")
        return Terms(queue, priority, preempts, fault)

    def credible_priority(self, pod: Pod) -> int:
        """The priority that a bound pod claims from its PodGroup, as far as that group could have given it."""
        groups = self.by_gang.get(pod.membership.gang, {}) if pod.membership else {}
        named = [each.priority_class for each in groups.values() if each.priority_class]
        if classes := [found for name in named if (found := self._classes.get(name)) and not _is_reserved(found)]:
            return min(pod.priority, max(each.value for each in classes))
        has_gone = bool(named or not groups)  # its class or its group, so it may have named any
        return pod.priority if has_gone and pod.priority <= max(self._open_values, default=0) else pod.own_priority


def _is_reserved(found: PriorityClass) -> bool:
    """Whether it is kept for the cluster's own pods, or for Berth's."""
    return found.key.startswith("system-") or found.is_berths


def merge_declarations(gang: str, members: Sequence[Membership], objects: Mapping[str, Group]) -> Group:
    """One group from what members declare and from the PodGroups of the gang's name, given by API group.

    The first total wins, since KubeRay gives later pods other task groups as a cluster is scaled.
    """
    apis = sorted({api for each in members for api in each.refers_to})
    groups = [objects[api] for api in apis if api in objects]
    if apis and not groups:
        cause = f"The PodGroup {gang} of {' or '.join(apis)} does not exist"
        return Group(fault=Wait(Reason.WAITING_FOR_GANG, cause, "create it, and its CRD if the cluster has none"))
    groups += [each.inline for each in members if each.inline]
    groups += [_own(each) for each in members if not each.run]  # what a bound pod says can no longer be mended
    roles = sorted({pair for each in groups for pair in each.role_minimums})
    stated = {"its minimum": {str(each.minimum) for each in groups if each.minimum}}
    for role, minimum in roles:
        stated.setdefault(f"the minimum of role {role}", set()).add(str(minimum))
    faults = [each.fault for each in groups if each.fault]
    faults += [disagreement(f"gang {gang}", subject, values) for subject, values in stated.items() if len(values) > 1]
    sized = next((each for each in groups if each.total), Group())
    return Group(
        max(1, sum(dict(roles).values()), *(each.minimum for each in groups)),
        tuple(roles),
        total=sized.total,
        expected=sized.expected,
        timeout=next((each.timeout for each in groups if each.timeout), 0),
        fault=faults[0] if faults else None,
    )


def _own(member: Membership) -> Group:
    return Group(member.minimum, ((member.role, member.role_minimum),) if member.role_minimum else ())

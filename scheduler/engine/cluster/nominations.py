"""Room that other schedulers have promised to their pending pods. It is closed to pods of no higher priority."""

import math
from collections.abc import Callable

from scheduler.model.pods import Pod


class Nominations:
    """The promises at or above one priority are charged to their nodes, and that floor moves only when it must."""

    def __init__(self, occupy: Callable[[Pod, int], None]) -> None:
        self.pods: dict[str, Pod] = {}
        self._by_priority: dict[int, dict[str, Pod]] = {}
        self._occupy = occupy
        self._floor = -math.inf

    def add(self, pod: Pod) -> None:
        self.pods[pod.uid] = self._by_priority.setdefault(pod.priority, {})[pod.uid] = pod
        if pod.priority >= self._floor:
            self._occupy(pod, 1)

    def remove(self, uid: str) -> Pod | None:
        if pod := self.pods.pop(uid, None):
            del self._by_priority[pod.priority][uid]
            if not self._by_priority[pod.priority]:
                del self._by_priority[pod.priority]
            if pod.priority >= self._floor:
                self._occupy(pod, -1)
        return pod

    def view_as(self, priority: float) -> None:
        """Make the nodes look as they do to a pod of this priority."""
        for level, pods in self._by_priority.items():
            if times := (level >= priority) - (level >= self._floor):
                for pod in pods.values():
                    self._occupy(pod, times)
        self._floor = priority

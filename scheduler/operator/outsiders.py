"""Other schedulers' pods that name a PodGroup. The engine knows at most their room."""

from collections import Counter
from collections.abc import Callable

from scheduler.engine.counting import count
from scheduler.kube.dialects.ownership import GroupKey


class Outsiders:
    """Those on one pod stream."""

    def __init__(self, on_group: Callable[[GroupKey], None]) -> None:
        self.pods: dict[str, tuple[GroupKey, ...]] = {}
        self.groups: Counter[GroupKey] = Counter()
        self._on_group = on_group

    def put(self, uid: str, groups: tuple[GroupKey, ...]) -> None:
        self.drop(uid)
        if groups:
            self.pods[uid] = groups
        for key in groups:
            count(self.groups, key, 1)

    def drop(self, uid: str) -> None:
        for key in self.pods.pop(uid, ()):
            count(self.groups, key, -1)
            if key not in self.groups:
                self._on_group(key)

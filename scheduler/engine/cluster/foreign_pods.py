"""Other schedulers' pending pods, counted by shape."""

from collections import Counter

from scheduler.engine.counting import count
from scheduler.model.foreign import UNWEIGHED, ForeignShape

MOST_SHAPES = 500  # weighing this many takes some tens of milliseconds


class ForeignPods:
    def __init__(self) -> None:
        self.pods: dict[str, ForeignShape] = {}  # by UID
        self.shapes: Counter[ForeignShape] = Counter()

    def put(self, uid: str, shape: ForeignShape | None) -> None:
        """None is for a pod that cannot take a node's held room."""
        self.drop(uid)
        if shape:
            self.pods[uid] = shape if shape in self.shapes or len(self.shapes) < MOST_SHAPES else UNWEIGHED
            count(self.shapes, self.pods[uid], 1)

    def drop(self, uid: str) -> None:
        if shape := self.pods.pop(uid, None):
            count(self.shapes, shape, -1)

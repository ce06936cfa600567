"""What the streams show for the Tainter: other schedulers' pending pods, and the nodes with this release's taint."""

import time
from collections.abc import Callable
from dataclasses import replace

from scheduler.engine.cluster.foreign_pods import ForeignPods
from scheduler.kube.foreign_pods import decode_foreign
from scheduler.kube.mirror import Stream
from scheduler.kube.objects import NodeObject, PodObject
from scheduler.model.foreign import UNWEIGHED
from scheduler.model.names import HELD_ROOM
from scheduler.model.nodes import Node


class Contention:
    def __init__(self, owner: str) -> None:
        self.owner = owner  # the release's namespace
        self.pending = ForeignPods()
        self.tainted: dict[str, float] = {}  # by node: since when, by the wall clock
        self.on_news: Callable[[], None] = lambda: None
        self.on_node_gone: Callable[[str], None] = lambda name: None

    def note_pod(self, source: PodObject) -> None:
        try:
            self.pending.put(source.metadata.uid, decode_foreign(source, self.owner))
        except ValueError:
            self.pending.put(source.metadata.uid, UNWEIGHED)
        self.on_news()

    def watching(self, nodes: Stream[Node]) -> Stream[Node]:
        """The same stream, but each node is also looked at here, since the model's nodes leave Berth's taint out."""

        def convert(source: NodeObject) -> Node:
            self._note_node(source)
            return nodes.convert(source)

        return replace(nodes, convert=convert)

    def drop_node(self, name: str) -> None:
        self.tainted.pop(name, None)
        self.on_node_gone(name)

    def _note_node(self, source: NodeObject) -> None:
        self.tainted.pop(source.metadata.name, None)
        for taint in source.spec.taints:
            if (taint.key, taint.value) == (HELD_ROOM, self.owner):
                self.tainted[source.metadata.name] = taint.time_added.timestamp() if taint.time_added else time.time()
                self.on_news()

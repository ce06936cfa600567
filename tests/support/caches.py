"""The operator's cache, fed by hand."""

from datetime import UTC, datetime

import msgspec

from scheduler.engine.state import State
from scheduler.model.config import Config
from scheduler.operator.cache import Cache
from tests.support.objects import node


def stored(manifest, uid, created=None):
    timestamp = (created or datetime.now(UTC)).isoformat()
    return manifest | {"metadata": manifest["metadata"] | {"uid": uid, "creationTimestamp": timestamp}}


def raw(manifest):
    return msgspec.Raw(msgspec.json.encode(manifest))


def new_cache():
    cache = Cache(State(Config()), lambda: None)
    cache.nodes.on_object(raw(stored(node("n1", 1), "node")), False)
    return cache

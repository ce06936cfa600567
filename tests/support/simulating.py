"""`berth simulate` in this process, and its report by pod."""

import json

import msgspec

from scheduler.model.config import Config
from scheduler.simulation.files import parse
from scheduler.simulation.simulate import simulate
from tests.support.objects import flatten

NOW = 1_800_000_000


def simulated(*objects, text=None):
    text = json.dumps(flatten(objects)) if text is None else text
    return msgspec.to_builtins(simulate(parse("input", text.encode()), Config(), "default", NOW))


def by_pod(entries, field="node"):
    return {pod["name"]: (entry | pod).get(field) for entry in entries for pod in entry["pods"]}

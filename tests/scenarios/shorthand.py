"""Shorthand that the scenarios and the engine's tests share."""

from tests.support.objects import HOST, pods
from tests.support.steps import Expect

X = {"app": "x"}
HIGH, MIDDLE = {"priority": 10}, {"priority": 5}


def on(node):
    return {"nodeSelector": {HOST: node}}


def team(name, count, gpus=1, **options):
    return pods(name, count, gpus, namespace=name, **options)


def expect(world, outcomes):
    Expect(outcomes).run(world)

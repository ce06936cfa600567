"""Scenarios as data. Each runs against the bare engine and against a real control plane."""

from tests.scenarios import (
    accounting,
    dialects,
    gangs,
    neighbours,
    packing,
    placement,
    preemption,
    preferences,
    queues,
    topology,
    trust,
)

SCENARIOS = (
    gangs.SCENARIOS
    | dialects.SCENARIOS
    | accounting.SCENARIOS
    | placement.SCENARIOS
    | neighbours.SCENARIOS
    | preferences.SCENARIOS
    | packing.SCENARIOS
    | preemption.SCENARIOS
    | queues.SCENARIOS
    | topology.SCENARIOS
    | trust.SCENARIOS
)

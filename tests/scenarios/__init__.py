"""Scenarios as data. Each runs against the bare engine and against a real control plane."""

from tests.scenarios import accounting, gangs, neighbours, placement, preemption, preferences, queues

SCENARIOS = (
    gangs.SCENARIOS
    | accounting.SCENARIOS
    | placement.SCENARIOS
    | neighbours.SCENARIOS
    | preferences.SCENARIOS
    | preemption.SCENARIOS
    | queues.SCENARIOS
)

"""Scenarios as data. Each runs against the bare engine and against a real control plane."""

from tests.scenarios import accounting, gangs, placement, queues

SCENARIOS = gangs.SCENARIOS | accounting.SCENARIOS | placement.SCENARIOS | queues.SCENARIOS

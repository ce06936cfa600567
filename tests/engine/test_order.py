"""The order that is kept between cycles, while pods end under a backlog."""

import time
from random import Random

import pytest

from scheduler.engine.cycle import cycle
from scheduler.engine.state import State
from scheduler.engine.work import order
from scheduler.model.config import Config
from scheduler.model.nodes import Node
from scheduler.model.pods import Pod
from scheduler.model.queues import QueueSpec


def drain(seed, pods, before_cycle=lambda state: None):
    """The pods in the order that they start. Two end after each cycle of four."""
    draw, state, started, running = Random(seed), State(Config()), [], []
    state.put_node(Node("n", {"cpu": 10**9, "pods": 10**6}, {}))
    for division in range(3):
        state.put_queue(QueueSpec(f"d{division}", guaranteed={"cpu": draw.choice([1000, 30_000])}))
    for team in range(9):
        guaranteed = {"cpu": 6000} if team % 2 else {}
        state.put_queue(QueueSpec(f"t{team}", f"d{team % 3}", draw.choice([1, 4]), guaranteed))
    for serial in range(pods):
        team, requests = f"t{draw.randrange(9)}", (("cpu", 1000 + 7 * serial), ("pods", 1))
        state.put_pod(Pod(f"p{serial}", team, f"p{serial}", requests, profile="berth", queue=team, created=serial))
    while state.waiting:
        before_cycle(state)
        uids = [start.pods[0].uid for start in cycle(state, 0, time.monotonic, budget=4).starts]
        started += uids
        running += uids
        for _ in range(min(2, len(running))):
            state.remove_pod(running.pop(draw.randrange(len(running))))
    return started


@pytest.mark.parametrize("seed", range(8))
def test_it_is_the_order_that_would_be_worked_out_afresh(seed):
    def forget(state):
        state.order.forget()
        for line in state.backlog.lines.values():
            line.outside_at.clear()

    assert drain(seed, 150) == drain(seed, 150, forget)


def test_the_backlog_is_not_judged_again_for_each_pod_that_ends(monkeypatch):
    judged, guarantor = [], order.guarantor
    monkeypatch.setattr(order, "guarantor", lambda *arguments: judged.append(1) or guarantor(*arguments))
    drain(1, 2000)
    assert len(judged) < 10 * 2000  # each of its 500 cycles could judge a thousand

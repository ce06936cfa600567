"""A made-up trace, and any trace on the bare engine.

python -m tests.support.traces DIR                 writes the made-up trace
python -m tests.support.traces DIR LIST SEED...    prints what the engine allocates of a trace
"""

import random
import sys
import time
from pathlib import Path

from scheduler.bench.packing import Ledger
from scheduler.bench.trace import Trace
from scheduler.bench.trace_files import NODE_LIST, POD_LIST
from scheduler.engine.cycle import cycle
from scheduler.engine.state import State
from scheduler.model.config import Config
from scheduler.model.nodes import Node
from scheduler.model.pods import Pod
from scheduler.model.rules import NodeRules
from scheduler.model.selectors import Requirement
from scheduler.sandbox.manifests import PODS_PER_NODE

DEVICE = "example.com/npu"
# Of every 20 nodes: how many, and their CPUs, GiB, devices and model.
NODES = [(6, 192, 1024, 16, "large"), (7, 64, 512, 4, "medium"), (4, 48, 128, 6, "lean"), (3, 96, 384, 0, "")]
SIZES = {0: 22, 1: 40, 2: 16, 3: 6, 4: 9, 6: 3, 8: 3, 16: 1}
MODELS = {"": 75, "medium": 10, "lean": 5, "large": 5, "lean|medium": 5}


def write_trace(directory, twenties=15):
    """Unlike the real one, it has odd sizes, nodes without devices, and memory as the tighter resource."""
    draw = random.Random(0)
    nodes = [each[1:] for each in NODES for _ in range(each[0] * twenties)]
    draw.shuffle(nodes)
    lines = [f"{cpus * 1000},{gib * 1024},{devices},{model}" for cpus, gib, devices, model in nodes]
    (directory / NODE_LIST).write_text("\n".join(["cpu_milli,memory_mib,gpu,model", *lines, ""]))
    lines = []
    for size in draw.choices(list(SIZES), list(SIZES.values()), k=120 * twenties):
        cpu, memory = (int((size or 2) * draw.uniform(*span)) for span in ((2000, 12_000), (8192, 81_920)))
        (models,) = draw.choices(list(MODELS), list(MODELS.values())) if 0 < size <= 4 else [""]
        lines.append(f"{cpu},{memory},{size},{models}")
    (directory / POD_LIST.format("default")).write_text(
        "\n".join(["cpu_milli,memory_mib,num_gpu,gpu_spec", *lines, ""])
    )


def allocate_on_engine(trace, *, one_at_a_time):
    state, ledger = State(Config()), Ledger(trace)

    def amounts(room, pods):
        every = {"cpu": room.cpu_milli, "memory": room.memory_mib << 20, trace.resource: room.gpus, "pods": pods}
        return tuple(sorted(each for each in every.items() if each[1]))

    def settle():
        while (plan := cycle(state, 0, time.perf_counter)).wake_at == 0:
            assert not plan.errors

    for name, node in trace.nodes.items():
        state.put_node(Node(name, dict(amounts(node.room, PODS_PER_NODE)), {"model": node.model}))
    for name, pod in trace.pods.items():
        rules = NodeRules((Requirement("model", "In", pod.models),) if pod.models else ())
        state.put_pod(Pod(name, "default", name, amounts(pod.room, 1), profile="berth", node_rules=rules))
        if one_at_a_time:
            settle()
            if name not in state.bound:
                state.remove_pod(name)
    settle()
    for name, pod in state.bound.items():
        ledger.bind(name, pod.node)
    return ledger.allocation("berth", "")


def main(directory, pod_list=None, *seeds):
    if not pod_list:
        write_trace(Path(directory))
    for seed in seeds:
        trace = Trace.read(Path(directory), pod_list, int(seed), DEVICE)
        backlog, singly = (allocate_on_engine(trace, one_at_a_time=each).gpus / trace.gpus for each in (False, True))
        bound = trace.upper_bound() / trace.gpus
        print(f"seed {seed}: backlog {backlog:.2%}, one at a time {singly:.2%}, upper bound {bound:.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])

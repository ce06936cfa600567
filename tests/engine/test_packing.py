"""Packing's sums follow the pods, and its ties go by name."""

from scheduler.engine.cluster.demand import MOST_WANTS, WAITING, Demand
from scheduler.engine.cycle import cycle
from scheduler.engine.state import State
from scheduler.model.config import Config
from scheduler.model.nodes import Node
from scheduler.model.pods import Pod

NPU = "example.com/npu"


def pod(name, devices, cpu=1000):
    requests = tuple(each for each in (("cpu", cpu), (NPU, devices)) if each[1])
    return Pod(name, "default", name, requests, profile="berth")


def cluster(*pods):
    state = State(Config())
    for index in reversed(range(20)):
        state.put_node(Node(f"n{index:02}", {"cpu": 64_000, NPU: 64}))
    for each in pods:
        state.put_pod(each)
    assert not cycle(state, 0, float).errors
    return state


def test_pods_leave_nothing_behind():
    state = cluster(pod("bound", 1), pod("assumed", 2), pod("refused", 2), pod("waiting", 100))
    state.put_pod(state.bound["bound"])
    state.refuse("refused", None, 0)
    assert (state.demand.wants[NPU, "berth"].total, state.demand.wants[NPU, WAITING].total) == (3, 102)
    for uid in ("bound", "assumed", "refused", "waiting"):
        state.remove_pod(uid)
    assert vars(state.demand) == vars(Demand())


def test_the_wants_that_are_weighed_do_not_depend_on_arrival():
    pods = [pod(f"p{size}-{index}", size) for size in range(1, 41) for index in range(40 // size)]
    forwards, backwards = Demand(), Demand()
    for first, last in zip(pods, reversed(pods), strict=True):
        forwards.count(first, 1)
        backwards.count(last, 1)
    assert forwards.wants[NPU, WAITING].largest() == backwards.wants[NPU, WAITING].largest()
    assert len(forwards.wants[NPU, WAITING].largest()) == MOST_WANTS


def test_ties_go_by_name_however_much_is_stranded():
    assert cluster(pod("a", 0, cpu=63_000), pod("b", 1)).bound["a"].node == "n00"

from tests.support.objects import foreign, gang, node, pod, pods
from tests.support.steps import BOUND, NO_ROOM, Create, Expect, On, Restart

NPU = "example.com/npu"
COMMON = {f"example.com/{index}": 100 for index in range(4)}
RARE = {"model": "rare"}

SCENARIOS = {
    "a pod without devices keeps off their nodes, before any pod has asked for one": [
        Restart(node("a", 8, cpu=16), node("b", cpu=64), pod("plain", cpu=12)),
        Expect({"plain": On("b")}),
    ],
    "of devices that nobody has asked for yet, it keeps off the rarest": [
        Restart(node("a", 8, cpu=16), *(node(name, offers={"example.com/nic": 9}) for name in "bc"), pod("p", cpu=12)),
        Expect({"p": On("b")}),
    ],
    "devices that every node has do not hide the rare one": [
        Restart(node("a", 8, cpu=16, offers=COMMON), node("b", offers=COMMON), pod("p", cpu=12)),
        Expect({"p": On("b")}),
    ],
    "a gang without devices passes over a tighter domain that has some": [
        Create(node("a", 8, cpu=32, labels={"rack": "a"}), node("b", cpu=64, labels={"rack": "b"})),
        Restart(gang("g", 2, cpu=12, required="rack"), gang("h", 2, cpu=12, preferred="rack")),
        Expect({"g-*": On("b"), "h-*": On("b")}),
    ],
    "a CPU-heavy pod goes where it strands no device, whatever the device is called": [
        Restart(
            node("lean", cpu=16, offers={NPU: 4}),
            node("rich", cpu=64, offers={NPU: 4}),
            pod("a-heavy", cpu=14),
            pods("b", 8, cpu=4, asks={NPU: 1}),
        ),
        Expect({"a-heavy": On("rich"), "b-*": BOUND}),
    ],
    "another scheduler's pods show how much CPU a device needs": [
        Create(node("full", 1, cpu=4), node("lean", 4, cpu=16), node("rich", 4), foreign("other", "full", 1, cpu=4)),
        Restart(pod("heavy", cpu=14)),
        Expect({"heavy": On("rich")}),
    ],
    "a gang's members leave a node before they strand its devices": [
        Create(node("full", 1, cpu=4), node("lean", 2, cpu=16), node("rich", 4), foreign("other", "full", 1, cpu=4)),
        Restart(gang("g", 4, cpu=4)),
        Expect({"g-*": {On("lean"): 2, On("rich"): 2}}),
    ],
    "small pods leave a whole node for a big one that has yet to come": [
        Restart(node("big", 8, cpu=32), node("small", 4, cpu=128), pods("p", 4, 1, cpu=4)),
        Expect({"p-*": On("small")}),
        Create(pod("whole", 8, cpu=32)),
        Expect({"whole": On("big")}),
    ],
    "pods that could go anywhere leave scarce nodes to those behind them": [
        Restart(node("common", 8), node("rare", 2, labels=RARE), pods("a", 2, 1), pods("b", 2, 1, nodeSelector=RARE)),
        Expect({"a-*": On("common"), "b-*": On("rare")}),
    ],
    "running pods show which nodes are sought after": [
        Create(node("common", 8), node("rare", 2, labels=RARE), pod("first", 1, nodeSelector=RARE)),
        Expect({"first": On("rare")}),
        Create(pod("any", 1)),
        Expect({"any": On("common")}),
    ],
    "a scarce node is not kept from the pod whose turn it is": [
        Restart(node("rare", 1, labels=RARE), pod("a", 1), pod("b", 1, nodeSelector=RARE)),
        Expect({"a": On("rare"), "b": NO_ROOM}),
    ],
}

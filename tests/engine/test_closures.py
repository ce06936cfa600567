"""Which nodes are closed to other schedulers' pods, and for how long."""

import math

import msgspec
import pytest

from scheduler.engine.cluster.foreign_pods import MOST_SHAPES, ForeignPods
from scheduler.engine.holding.closures import LONGEST_CLOSED, LONGEST_DRAINING, OPEN_PER_CLOSED, Closures
from scheduler.engine.holding.openings import OPEN_EVERY
from scheduler.kube.foreign_pods import decode_foreign
from scheduler.kube.objects import PodObject
from scheduler.model.names import HELD_ROOM
from tests.support.engine_world import EngineWorld, timestamp
from tests.support.helm import NAMESPACE
from tests.support.objects import expression, gang, node, node_affinity, pod, taint
from tests.support.rivals import held_room, rival
from tests.support.volumes import claim, mounting, storage_class

HIGH, DAYS = {"priority": 10}, 200_000
SYSTEM = {"priority": 2_000_000_000, "namespace": "kube-system"}
STEP = int(OPEN_EVERY)
TOLERANT = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}


class World(EngineWorld):
    def __init__(self, *objects):
        self.foreign, self.closures = ForeignPods(), None
        super().__init__(*objects)
        self.closures = Closures(self.state, self.foreign.shapes)

    def cycle(self):
        plan = super().cycle()
        for start in plan.starts:
            if start.choices:
                self.closures.await_volumes(start.pods)
        return plan

    def pend(self, *manifests):
        for each in manifests:
            metadata = each["metadata"] | {"uid": each["metadata"]["name"], "creationTimestamp": timestamp(self.now)}
            source = msgspec.convert(each | {"metadata": metadata}, PodObject)
            self.foreign.put(source.metadata.uid, decode_foreign(source, NAMESPACE))

    def closed(self, after=1):
        """Reviews twice a second for this long."""
        self.closures.review(self.now)
        for _ in range(2 * after):
            self.wait(0.5)
            self.closures.review(self.now)
        return self.closures.closed


def preempting(gpus=8, *, victim=8, stops=DAYS, **spec):
    world = World(node("n1", 8, **spec), pod("victim", victim, cpu=8, stops=stops, **TOLERANT))
    world.create(pod("high", gpus, cpu=8, **HIGH, **TOLERANT))
    assert world.evicted
    return world


def awaiting_volumes():
    world = World(node("n1", 8), node("n2", 8), storage_class("fast"), claim("x", "fast"))
    world.create(pod("with", 8, gang="g", minimum=2, volumes=mounting("x")))
    world.create(pod("without", 8, gang="g", minimum=2))
    assert len(world.state.assumed) == 2
    return world


def holding_cpus(cpu, nodes=4):
    """A gang that waits for a volume holds this many of the 16 CPUs on each node."""
    world = World(*(node(f"n{n}", 8, cpu=16) for n in range(nodes)), storage_class("fast"), claim("x", "fast"))
    for n in range(nodes):
        world.create(pod(f"m{n}", 8, cpu=cpu, gang="g", minimum=nodes, volumes=[] if n else mounting("x")))
    assert len(world.state.assumed) == nodes
    return world


@pytest.mark.parametrize(
    ("pending", "competes"),
    [
        ([], False),
        ([rival("beside", 4)], False),
        ([rival("large", 5)], True),
        ([rival("one", 4), rival("two", 4)], True),
        ([rival("one", 3), rival("unlike", 2)], True),
        ([rival("cpus", cpu=56)], False),
        ([rival("cpus", cpu=57)], True),
        ([rival(f"only-one-fits-{n}", 3, cpu=40) for n in range(9)], False),
        ([rival("too-large", 9)], False),
        ([rival("elsewhere", 8, nodeSelector={"zone": "b"})], False),
        (
            [rival("elsewhere", 8, affinity=node_affinity({"matchFields": [expression("metadata.name", "In", "x")]}))],
            False,
        ),
        ([rival("here", 8, nodeSelector={"zone": "a"})], True),
        ([rival("gated", 8, schedulingGates=[{"name": "wait"}])], False),
        ([rival("unstoppable", 8, tolerations=[{"operator": "Exists"}])], False),
        ([rival("unstoppable", 8, tolerations=[{"key": HELD_ROOM, "operator": "Exists"}])], False),
        ([rival("absurd", asks={"memory": "1e90", "example.com/none": 1})], False),
        ([rival("too-long-to-weigh", nodeSelector={f"key-{n}": "x" for n in range(500)})], True),
    ],
)
def test_a_victims_node_is_closed_only_to_pods_that_would_leave_too_little(pending, competes):
    world = preempting(4, labels={"zone": "a"})
    world.pend(*pending)
    assert world.closed() == ({"n1"} if competes else set())


def test_a_pod_that_the_nodes_own_taint_keeps_off_does_not_compete():
    world = preempting(taints=[taint("gpu")])
    world.pend(rival("intolerant", 8))
    assert not world.closed()
    world.pend(rival("tolerant", 8, **TOLERANT))
    assert world.closed(after=0) == {"n1"}


def test_a_pod_that_its_scheduler_has_nominated_for_the_node_competes():
    world = preempting()
    world.create(nominee := rival("nominee", 8) | {"status": {"nominatedNodeName": "n1"}})
    world.state.nominations.view_as(-math.inf)
    world.pend(nominee)
    assert world.closed(after=0) == {"n1"}


def test_a_node_opens_when_the_rival_goes_and_when_the_preemptor_does():
    world = preempting()
    world.pend(rival("rival", 8))
    assert world.closed() == {"n1"}
    world.foreign.drop("rival")
    assert not world.closed()
    world.pend(rival("rival", 8))
    assert world.closed() == {"n1"}
    world.delete("Pod", "high")
    assert not world.closed() and not world.closures.is_active


def test_a_node_stays_closed_until_the_bind_is_seen():
    world = preempting()
    world.pend(rival("rival", 8))
    assert world.closed() == {"n1"}
    with world.paused():
        world.delete("Pod", "victim")
    ((started,),) = (start.pods for start in world.decide().starts)
    assert world.closed(after=5) == {"n1"}
    world._bind(started)
    assert world.closed(after=0) == {"n1"}
    assert not world.closed()


def test_a_node_whose_victims_have_gone_is_closed_while_the_gang_waits_for_others():
    world = World(node("n1", 8), node("n2", 8), pod("quick", 8, stops=10), pod("slow", 8, stops=20))
    for member in gang("high", 2, 8, **HIGH):
        world.create(member)
    first = world.pods()["quick"].node
    assert not world.closed(after=5)
    assert world.closed(after=10) == {first}
    assert not world.closed(after=10)


def test_a_node_is_closed_if_part_of_what_the_preemptor_lacks_is_free():
    assert preempting(8, victim=4).closed() == {"n1"}


def test_room_that_waits_for_volumes_is_closed_unless_only_harmless_pods_wait():
    world = awaiting_volumes()
    world.pend(rival("too-large", 9))
    assert world.closed() == {"n1", "n2"}
    world.pend(rival("harmless", cpu=1))
    assert world.closed(after=0) == {"n1", "n2"}, "it may only be on its way to another node"
    assert not world.closed()
    world.pend(rival("rival", 1, nodeSelector={"kubernetes.io/hostname": "n2"}))
    assert world.closed() == {"n2"}


def test_a_new_pod_of_system_priority_opens_the_node_but_one_that_is_stuck_does_not_keep_it_open():
    world = preempting()
    world.pend(rival("rival", 8), rival("critical", cpu=1, **SYSTEM))
    assert not world.closed(after=25)
    assert world.closed(after=10) == {"n1"}


@pytest.mark.parametrize("options", [{"cpu": 1, "namespace": "tenant"}, {"cpu": 99999}], ids=["tenant", "too-large"])
def test_system_priority_opens_nothing_outside_kube_system_or_where_the_pod_could_never_fit(options):
    world = preempting()
    world.pend(rival("rival", 8), rival("critical", **SYSTEM | options))
    assert world.closed() == {"n1"}


def test_a_system_pod_opens_a_node_on_which_it_would_have_to_preempt():
    world = World(node("n1", 8, cpu=16), pod("stays", cpu=8, priority=20), pod("victim", 8, stops=DAYS))
    world.create(pod("high", 8, **HIGH))
    world.pend(rival("rival", 8))
    assert world.closed() == {"n1"}
    world.pend(rival("critical", cpu=16, **SYSTEM))
    assert not world.closed()


@pytest.mark.parametrize(("cpus", "closed"), [([1] * 16, 0), ([1] * 48, 0), ([1, 2] * 16, 0), ([1] * 49, 4), ([13], 4)])
def test_small_pods_compete_only_if_they_exceed_the_unheld_room_of_all_their_nodes(cpus, closed):
    world = holding_cpus(4)
    world.pend(*(rival(f"web-{n}", cpu=cpu) for n, cpu in enumerate(cpus)))
    assert len(world.closed()) == closed


def test_small_pods_that_wait_for_victims_could_all_take_the_first_node_that_comes_free():
    world = World(node("n1", 8), node("n2", 8), pod("quick", 8, stops=10), pod("slow", 8, stops=DAYS))
    for member in gang("high", 2, 5, **HIGH):
        world.create(member)
    world.pend(rival("one", 3), rival("two", 3))
    assert world.closed() == {"n1", "n2"}
    assert world.closed(after=20) == {"n1", "n2"} and "quick" not in world.pods()


def test_nodes_open_one_by_one_for_a_harmless_pod_that_has_no_other():
    world = holding_cpus("10m")
    world.pend(rival("decoy", cpu=16))
    assert len(world.closed(after=20)) == 4
    world.pend(rival("web", cpu="100m"))
    assert [len(world.closed(after)) for after in (1, STEP, STEP, STEP, STEP)] == [4, 3, 2, 1, 1]
    world.foreign.drop("web")
    assert len(world.closed(after=0)) == 4
    world.pend(rival("web", cpu="100m"))
    assert len(world.closed()) == 4


@pytest.mark.parametrize(("spec", "closed"), [({}, 4), ({"taints": [taint("other")]}, 1), ({"unschedulable": True}, 1)])
def test_nothing_opens_for_a_pod_that_fits_on_an_open_node(spec, closed):
    world = holding_cpus("10m")
    world.create(node("spare", cpu=1, **spec))
    world.pend(rival("decoy", cpu=16), rival("stuck", cpu="100m"))
    assert len(world.closed(after=20)) == closed


def test_a_single_contested_node_stays_closed_to_a_harmless_pod():
    world = preempting()
    world.pend(rival("rival", 8), rival("harmless", cpu=1))
    assert world.closed(after=60) == {"n1"}


def test_no_node_opens_for_a_pod_that_would_be_harmless_on_one_alone():
    world = holding_cpus(4)
    world.create(node("preempted", 16))
    world.create(pod("victim", 16, stops=DAYS))
    world.create(pod("high", 16, **HIGH))
    world.pend(rival("rival", 16), rival("stuck", cpu=16))
    assert len(world.closed(after=20)) == 5


@pytest.mark.parametrize(("victim", "stays_closed"), [(8, "volumes"), (4, "preempted")])
def test_the_node_to_open_is_one_that_no_rival_fits_yet_or_else_one_that_cost_no_evictions(victim, stays_closed):
    world = World(node("preempted", 8), pod("victim", victim, stops=DAYS), storage_class("fast"), claim("x", "fast"))
    world.create(pod("high", 8, **HIGH))
    world.create(node("volumes", 4))
    world.create(pod("with", 4, volumes=mounting("x")))
    world.pend(rival("rival", 4), rival("harmless", cpu=1))
    assert world.closed() == {"preempted", "volumes"}
    assert world.closed(after=STEP) == {stays_closed}


def test_a_reservation_closes_nothing():
    world = World(node("n1", 8), pod("running", 4), pod("large", 8))
    world.wait(400)
    assert world.state.reservations.current
    world.pend(rival("rival", 4))
    assert not world.closed()


@pytest.mark.parametrize("victim", [8, 4])
def test_a_node_stays_closed_through_a_long_grace_period(victim):
    world = preempting(victim=victim, stops=600)
    world.pend(rival("rival", 8))
    assert all(world.closed() for _ in range(599))


@pytest.mark.parametrize(("beside", "longest"), [([], LONGEST_DRAINING), ([rival("kept-off", cpu=1)], LONGEST_CLOSED)])
def test_a_node_is_closed_for_one_spell_and_then_rests(beside, longest):
    world = preempting()
    world.pend(rival("rival", 8), *beside)
    spell, rest = int(longest), int(LONGEST_CLOSED * OPEN_PER_CLOSED)
    seen = [bool(world.closed()) for _ in range(spell + rest + 10)]
    assert all(seen[: spell - 1]) and not any(seen[spell + 1 : spell + rest - 1]) and seen[-1]


@pytest.mark.parametrize("seconds", [3, 100])
def test_jobs_that_come_again_and_again_leave_the_node_open_most_of_the_time(seconds):
    world = World(node("n1", 8), storage_class("fast"), claim("never", "fast"))
    world.pend(rival("rival", 8))
    seen = []
    while len(seen) < 1500:
        world.create(pod("again", 8, volumes=mounting("never")))
        seen += [bool(world.closed()) for _ in range(seconds)]
        world.delete("Pod", "again")
        seen += [bool(world.closed()) for _ in range(2)]
    assert LONGEST_CLOSED < sum(seen) <= LONGEST_CLOSED + len(seen) / (1 + OPEN_PER_CLOSED)


@pytest.mark.parametrize(("victim", "longest"), [(8, LONGEST_DRAINING), (4, LONGEST_CLOSED)])
def test_a_new_leader_goes_on_with_the_last_ones_spell(victim, longest):
    world = preempting(victim=victim)
    world.pend(rival("rival", 4))
    world.closures.take_over({"n1": longest - 10, "needless": 0}, world.now)
    assert world.closed() == {"n1", "needless"}
    assert world.closed(after=5) == {"n1"}
    assert not world.closed(after=5)


def test_a_new_node_does_not_inherit_its_namesakes_rest():
    world = preempting()
    world.pend(rival("rival", 8))
    assert not world.closed(after=int(LONGEST_DRAINING) + 1)
    world.closures.forget("n1")
    assert world.closed() == {"n1"}


def test_berth_itself_ignores_the_taint():
    world = World(node("n1", 8, taints=[held_room()]), pod("ours", 8))
    assert world.pods()["ours"].node == "n1"


def test_the_shapes_to_weigh_are_bounded_and_all_are_forgotten():
    world = preempting()
    world.pend(*(rival(f"unlike-{n}", 9 + n) for n in range(2 * MOST_SHAPES)))
    assert len(world.foreign.shapes) == MOST_SHAPES + 1
    assert world.closed(after=0) == {"n1"}
    for uid in list(world.foreign.pods):
        world.foreign.drop(uid)
    assert not world.foreign.shapes

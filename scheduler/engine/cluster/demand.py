"""What pods ask of devices, which are the extended resources. Kept up pod by pod, so that packing reads only sums."""

from bisect import bisect_left, insort
from collections import Counter
from functools import lru_cache

from msgspec import Struct

from scheduler.engine.counting import count
from scheduler.model.pods import Phase, Pod
from scheduler.model.resources import Amounts, Totals, add_under, is_device
from scheduler.model.rules import NodeRules

# Only the wants with the most demand are weighed, which bounds the cost of a placement however varied the pods are.
MOST_WANTS = 16
WAITING = ""


class Want(Struct, frozen=True, cache_hash=True):
    """So many of a device on one node, among the nodes that a profile and these rules allow."""

    size: int
    profile: str
    node_rules: NodeRules
    spelling: str  # of the rest


class Wants:
    """The devices asked for under each want."""

    def __init__(self) -> None:
        self.total = 0
        self.amounts: dict[Want, int] = {}
        self._ranked: list[tuple[int, str, Want]] = []  # ties go by spelling, and so not by order of arrival

    def count(self, want: Want, times: int) -> None:
        if amount := self.amounts.pop(want, 0):
            del self._ranked[bisect_left(self._ranked, (-amount, want.spelling))]
        self.total += want.size * times
        if amount := amount + want.size * times:
            self.amounts[want] = amount
            insort(self._ranked, (-amount, want.spelling, want))

    def largest(self) -> list[Want]:
        return [want for _, _, want in self._ranked[:MOST_WANTS]]


class Demand:
    """All by device. Pods of other schedulers show what goes with a device, but have no wants."""

    def __init__(self) -> None:
        self.pods: Counter[str] = Counter()
        self.requests: dict[str, Totals] = {}  # all that those pods ask for
        self.wants: dict[tuple[str, str], Wants] = {}  # and by the profile of running pods, or WAITING

    def count(self, pod: Pod, times: int) -> None:
        devices = devices_in(pod.requests)
        if not devices or not (pod.takes_room or (pod.phase is Phase.PENDING and not pod.fault)):
            return
        for device, size in devices:
            count(self.pods, device, times)
            add_under(self.requests, device, pod.requests, times)
            if pod.profile:
                key = device, pod.profile if pod.takes_room else WAITING
                wants = self.wants.get(key) or self.wants.setdefault(key, Wants())
                wants.count(_want(size, pod.profile, pod.node_rules), times)
                if not wants.amounts:
                    del self.wants[key]


@lru_cache(maxsize=4096)
def devices_in(requests: Amounts) -> Amounts:
    return tuple((resource, amount) for resource, amount in requests if amount and is_device(resource))


@lru_cache(maxsize=4096)
def _want(size: int, profile: str, node_rules: NodeRules) -> Want:
    return Want(size, profile, node_rules, repr((size, profile, node_rules)))

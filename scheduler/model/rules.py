"""What a pod asks of its node and of its neighbours. Equal rules hash alike, so that like pods share them."""

from msgspec import Struct

from scheduler.model.nodes import Taint
from scheduler.model.selectors import NodeTerm, Selector
from scheduler.model.storage import Attachment, ClaimKey


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value))
        )


class NodePreference(Struct, frozen=True):
    weight: int
    preference: NodeTerm


class NodeRules(Struct, frozen=True, cache_hash=True):
    """Rules whose answer depends on the node alone."""

    selector: Selector = ()
    # Any one term must match. None is no required affinity.
    affinity: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    preferred: tuple[NodePreference, ...] = ()


class PodMatch(Struct, frozen=True):
    """Pods with these labels, in a namespace that is listed or that the second selector accepts."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None


class PodQuery(Struct, frozen=True, cache_hash=True):
    all_of: tuple[PodMatch, ...]
    counts_terminating: bool = True


class Affinity(Struct, frozen=True):
    """All of a pod's required affinity terms. Kubernetes counts only pods that match them all."""

    query: PodQuery
    topology_keys: tuple[str, ...]


class Term(Struct, frozen=True, cache_hash=True):
    """A stance towards other pods in the same domain. It works both ways: newcomers heed it too.

    A stance towards all but some pods is two terms: one towards all, and an exception that cancels it for those few.
    """

    query: PodQuery
    topology_key: str
    weight: int = 0  # 0 is required anti-affinity; otherwise a preference, negative for anti-affinity
    sign: int = 1  # -1 for an exception


class Spread(Struct, frozen=True):
    query: PodQuery
    topology_key: str
    max_skew: int
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class Exclusive(Struct, frozen=True):
    """One way of using a host port or a disk, which other ways may clash with."""

    name: str
    way: str


# What a bound pod puts on its node besides its requests.
Holding = Term | Exclusive | ClaimKey | Attachment


class PodRules(Struct, frozen=True, cache_hash=True):
    """Rules whose answer moves as pods come and go."""

    affinity: Affinity | None = None
    anti_affinity: tuple[Term, ...] = ()
    preferred: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    preferred_spread: tuple[Spread, ...] = ()
    clashes: tuple[Exclusive, ...] = ()
    claims: tuple[tuple[ClaimKey, str], ...] = ()  # with the UID that must own it, for an ephemeral volume
    holdings: tuple[Holding, ...] = ()

    @property
    def uses_volumes(self) -> bool:
        return any(isinstance(each, ClaimKey | Attachment) for each in self.holdings)

    @property
    def queries(self) -> list[PodQuery]:
        return [query for query, _ in self.signed_queries]

    @property
    def signed_queries(self) -> list[tuple[PodQuery, int]]:
        """An exception's has the sign -1."""
        terms = [(term.query, term.sign) for term in self.anti_affinity + self.preferred]
        spreads = [(each.query, 1) for each in self.spread + self.preferred_spread]
        return terms + spreads + ([(self.affinity.query, 1)] if self.affinity else [])


NO_POD_RULES = PodRules()

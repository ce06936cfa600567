"""A pod's placement rules, and what it holds on its node."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.kube.disks import disk_attachment, disk_uses
from scheduler.kube.objects import LabelSelector, PodAffinityTerm, PodObject, PodSpec, SpreadConstraint
from scheduler.kube.sharing import shared
from scheduler.model.rules import Affinity, Exclusive, Holding, NodeRules, PodMatch, PodQuery, PodRules, Spread, Term
from scheduler.model.selectors import NOTHING, Selector, selector_of
from scheduler.model.storage import ClaimKey

_ANY_ADDRESS = ("", "0.0.0.0")
# A resource is held either whole or in part. Every holder is also noted as a holder of any kind.
_WHOLE, _ANY = "whole", "any"
_READING = "reading"  # the one part that any number may hold


def decode_node_rules(spec: PodSpec) -> NodeRules:
    affinity = spec.affinity.node_affinity
    required = affinity.required.node_selector_terms if affinity.required else None
    return shared(NodeRules(selector_of(spec.node_selector), required, spec.tolerations, affinity.preferred))


def decode_pod_rules(pod: PodObject) -> PodRules:
    required = pod.spec.affinity.pod_affinity.required
    query = PodQuery(tuple(_match(pod, term) for term in required))
    holdings = decode_holdings(pod)
    terms = [each for each in holdings if isinstance(each, Term)]
    spreads = [
        (each.when_unsatisfiable == "DoNotSchedule", _spread(pod, each))
        for each in pod.spec.topology_spread_constraints
    ]
    rules = PodRules(
        affinity=Affinity(query, tuple(term.topology_key for term in required)) if required else None,
        anti_affinity=tuple(term for term in terms if not term.weight),
        preferred=tuple(term for term in terms if term.weight),
        spread=tuple(spread for is_hard, spread in spreads if is_hard),
        preferred_spread=tuple(spread for is_hard, spread in spreads if not is_hard),
        clashes=tuple(Exclusive(name, way) for name, part in _uses(pod.spec) for way in _clashing_ways(part)),
        claims=tuple(dict(_claims(pod)).items()),
        holdings=holdings,
    )
    return shared(rules)


def decode_holdings(pod: PodObject) -> tuple[Holding, ...]:
    holdings: list[Holding] = [*_terms(pod), *decode_exclusives(pod.spec), *dict(_claims(pod))]
    holdings += filter(None, map(disk_attachment, pod.spec.volumes))
    return shared(tuple(holdings))


def decode_exclusives(spec: PodSpec) -> tuple[Exclusive, ...]:
    return tuple([Exclusive(name, way) for name, part in _uses(spec) for way in (part or _WHOLE, _ANY)])


def decode_selector(selector: LabelSelector | None) -> Selector:
    return NOTHING if selector is None else selector_of(selector.match_labels) + selector.match_expressions


def _terms(pod: PodObject) -> Iterator[Term]:
    affinity = pod.spec.affinity
    for term in affinity.pod_anti_affinity.required:
        yield from _split(_match(pod, term), term.topology_key, 0)
    for sign, side in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for each in side.preferred:
            term = each.pod_affinity_term
            yield from _split(_match(pod, term), term.topology_key, sign * each.weight)


def _split(match: PodMatch, topology_key: str, weight: int) -> list[Term]:
    """Turn "every job but mine" into "every job", which all jobs share, and an exception that matches only one.

    Otherwise each job would bring a query that matches the pods of all the others.
    """
    # Of several, the last: that is where the API server puts mismatchLabelKeys.
    excluded = next((each for each in reversed(match.selector) if each.operator == "NotIn"), None)
    if excluded is None:
        return [Term(PodQuery((match,)), topology_key, weight)]
    rest = tuple(each for each in match.selector if each != excluded)
    return [
        Term(PodQuery((replace(match, selector=selector),)), topology_key, weight, sign)
        for selector, sign in ((rest, 1), ((replace(excluded, operator="In"), *rest), -1))
    ]


def _match(pod: PodObject, term: PodAffinityTerm) -> PodMatch:
    """The API server has merged matchLabelKeys and mismatchLabelKeys into the selector."""
    selector = decode_selector(term.label_selector)
    if term.namespace_selector is None:
        return PodMatch(selector, frozenset(term.namespaces or [pod.metadata.namespace]))
    return PodMatch(selector, frozenset(term.namespaces), decode_selector(term.namespace_selector))


def _spread(pod: PodObject, constraint: SpreadConstraint) -> Spread:
    labels = pod.metadata.labels
    own = selector_of({key: labels[key] for key in constraint.match_label_keys if key in labels})
    selector = decode_selector(constraint.label_selector) + own or NOTHING  # here an empty selector counts no pod
    return Spread(
        PodQuery((PodMatch(selector, frozenset([pod.metadata.namespace])),), counts_terminating=False),
        constraint.topology_key,
        constraint.max_skew,
        constraint.min_domains,
        constraint.node_affinity_policy == "Honor",
        constraint.node_taints_policy == "Honor",
    )


def _claims(pod: PodObject) -> Iterator[tuple[ClaimKey, str]]:
    metadata = pod.metadata
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            yield ClaimKey(metadata.namespace, volume.persistent_volume_claim.claim_name), ""
        elif volume.ephemeral is not None:
            yield ClaimKey(metadata.namespace, f"{metadata.name}-{volume.name}"), metadata.uid


def _uses(spec: PodSpec) -> Iterator[tuple[str, str]]:
    """Host ports and disks, each with the part of it that is used, or nothing for the whole."""
    sidecars = [container for container in spec.init_containers if container.restart_policy == "Always"]
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            if port.host_port:
                yield f"{port.protocol} port {port.host_port}", "" if port.host_ip in _ANY_ADDRESS else port.host_ip
    for volume in spec.volumes:
        yield from ((name, _READING if is_shareable else "") for name, is_shareable in disk_uses(volume))


def _clashing_ways(part: str) -> tuple[str, ...]:
    return (_ANY,) if not part else (_WHOLE,) if part == _READING else (_WHOLE, part)

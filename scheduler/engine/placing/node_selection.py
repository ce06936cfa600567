"""Selectors and terms on nodes' labels, as masks."""

from collections.abc import Iterable

import numpy as np

from scheduler.engine.cluster.nodes import Column, Mask, NodeTable
from scheduler.model.selectors import NodeTerm, Requirement, Selector


def selected(nodes: NodeTable, selector: Selector) -> Mask:
    mask = np.ones(len(nodes), np.bool_)
    for requirement in selector:
        mask &= _accepted(nodes.label(requirement.key), requirement)
    return mask


def matching_any(nodes: NodeTable, terms: Iterable[NodeTerm] | None) -> Mask:
    """None stands for no requirement."""
    mask = np.full(len(nodes), terms is None)
    for term in terms or ():
        mask |= matching(nodes, term)
    return mask


def matching(nodes: NodeTable, term: NodeTerm) -> Mask:
    if not term.labels and not term.fields:  # Kubernetes defines an empty term to match nothing
        return np.zeros(len(nodes), np.bool_)
    mask = selected(nodes, term.labels)
    for requirement in term.fields:  # the API allows only metadata.name
        names: Column[str | None] = nodes.column("name", lambda node: node.name)
        mask &= _accepted(names, requirement)
    return mask


def _accepted(column: Column[str | None], requirement: Requirement) -> Mask:
    """Only the listed values can differ from the rest, which matters for labels that are unique to each node."""
    if requirement.operator in ("In", "NotIn"):
        return column.among(requirement.values) ^ requirement.accepts(None)
    return column.where(requirement.accepts)

"""Node selectors and required node affinity."""

import numpy as np

from scheduler.engine.nodes import Column, Mask, NodeTable
from scheduler.model.pods import NodeRules, NodeTerm
from scheduler.model.selectors import Requirement, Selector

NAME = "node_affinity"


def allowed(nodes: NodeTable, rules: NodeRules) -> Mask:
    mask = selected(nodes, rules.selector)
    if rules.affinity is not None:
        any_term = np.zeros(len(nodes), np.bool_)
        for term in rules.affinity:
            any_term |= _matching(nodes, term)
        mask &= any_term
    return mask


def selected(nodes: NodeTable, selector: Selector) -> Mask:
    mask = np.ones(len(nodes), np.bool_)
    for requirement in selector:
        mask &= _accepted(nodes.label(requirement.key), requirement)
    return mask


def _matching(nodes: NodeTable, term: NodeTerm) -> Mask:
    if not term.labels and not term.fields:  # Kubernetes defines an empty term to match nothing
        return np.zeros(len(nodes), np.bool_)
    mask = selected(nodes, term.labels)
    for requirement in term.fields:  # the API allows only metadata.name
        names: Column[str | None] = nodes.derived("names", lambda: Column(node.name for node in nodes.rows))
        mask &= _accepted(names, requirement)
    return mask


def _accepted(column: Column[str | None], requirement: Requirement) -> Mask:
    """Only the listed values can differ from the rest, which matters for labels that are unique to each node."""
    if requirement.operator in ("In", "NotIn"):
        return column.among(requirement.values) ^ requirement.accepts(None)
    return column.where(requirement.accepts)

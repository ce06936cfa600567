"""Placement rules and scores. Each answers for all nodes at once."""

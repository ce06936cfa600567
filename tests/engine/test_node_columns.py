"""Columns that are kept up through node changes say what fresh ones would."""

from random import Random

import pytest

from scheduler.engine.cluster.nodes import NodeTable
from scheduler.model.nodes import Node


def reading(nodes):
    rack = nodes.label("rack")
    assert sorted(set(rack.codes.tolist())) == [*range(len(rack.values))] == sorted(rack.code_of.values())
    assert [rack.code_of[value] for value in rack.values] == [*range(len(rack.values))]
    columns = (nodes.name_order(), nodes.allocatable("gpu"), nodes.free("gpu"), rack.present, rack.shared_codes < 0)
    return {
        node.name: (rack.values[rack.codes[row]], *(column[row] for column in columns))
        for row, node in enumerate(nodes.rows)
    }


@pytest.mark.parametrize("seed", range(5))
def test_kept_columns_equal_fresh_ones(seed):
    random, kept = Random(seed), NodeTable()
    for _ in range(300):
        name = f"n{random.randrange(4 + 40 * seed)}"
        if random.random() < 0.3:
            kept.remove(name)
        else:
            labels = random.choice([{}, {"rack": name}, {"rack": str(random.randrange(4))}])
            kept.put(Node(name, random.choice([{"cpu": 1}, {"gpu": random.randint(1, 8)}]), labels))
        fresh = NodeTable()
        for node in reversed(kept.rows):
            fresh.put(node)
        assert reading(kept) == reading(fresh)


def test_a_change_reads_only_the_node_that_changed():
    nodes, read = NodeTable(), []
    for name in "abc":
        nodes.put(Node(name, {"cpu": 1}))
    nodes.column("seen", lambda node: read.append(node.name))
    nodes.put(Node("b", {"cpu": 2}))
    nodes.remove("a")
    nodes.column("seen", lambda node: read.append(node.name))
    assert read == ["a", "b", "c", "b"]

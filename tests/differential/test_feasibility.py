from scheduler.engine.placing.eligibility import NODE_RULES, POD_RULES
from tests.differential.compare import compare


def test_berth_and_kube_scheduler_find_the_same_nodes_feasible():
    tally = compare([1, 2])
    assert tally.disagreements == []
    every_rule = {rule.name for rule in (*NODE_RULES, *POD_RULES)} - {"profile", "gang_domain"} | {"resources"}
    assert set(+tally.decided_by) == every_rule

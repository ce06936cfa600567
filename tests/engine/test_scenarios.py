import pytest

from tests.scenarios import SCENARIOS
from tests.support.engine_world import EngineWorld
from tests.support.steps import play


@pytest.mark.parametrize("budget", [1, 128])
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, budget):
    play(SCENARIOS[name], EngineWorld(budget=budget))

import pytest

from tests.scenarios import SCENARIOS
from tests.support.steps import play


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, world):
    play(SCENARIOS[name], world)

from collections.abc import Iterable

from scheduler.model.config import Config
from scheduler.simulation.inventory import Inventory
from scheduler.simulation.loading import load
from scheduler.simulation.manifest import Manifest
from scheduler.simulation.report import Report, report
from scheduler.simulation.running import run_to_rest


def simulate(manifests: Iterable[Manifest], config: Config, namespace: str, wall: float) -> Report:
    """A later manifest replaces an earlier one of its name. `namespace` is for those that name none."""
    inventory = Inventory(manifests, namespace)
    world = load(inventory, config, wall)
    return report(world, run_to_rest(world.state), inventory.skipped)

from tests.live.conftest import proxy, sandbox, shared_world, world

__all__ = ["proxy", "sandbox", "shared_world", "world"]

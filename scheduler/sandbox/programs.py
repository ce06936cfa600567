"""The real programs, fetched once from conda-forge into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
import sys
from pathlib import Path

import rattler

from scheduler.model.errors import BerthError

KUBERNETES = "1.34"


def control_plane() -> Path:
    version = os.environ.get("BERTH_SANDBOX_KUBERNETES", KUBERNETES)
    return fetch(f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd")


def fetch(*packages: str) -> Path:
    """The directory that holds these packages' programs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / hashlib.sha256(repr(packages).encode()).hexdigest()[:12]
    complete = prefix / "complete"
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {', '.join(packages)} into {cache}, once.", file=sys.stderr)
                asyncio.run(_install(packages, prefix, cache))
                complete.touch()
    except Exception as error:  # rattler's errors have no common base
        raise BerthError(f"cannot fetch {', '.join(packages)} from conda-forge into {cache}: {error}") from None
    return prefix / "bin"


async def _install(packages: tuple[str, ...], prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())

"""Child processes and a scratch directory that cannot outlive their owner."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from scheduler.model.errors import BerthError

# The janitor waits for its input to close, which happens however the owner ends, SIGKILL included.
_JANITOR = 'read _; kill -KILL "-$1"; for _ in 1 2 3 4 5; do sleep 0.1; rm -rf "$2" && break; done'


class Process:
    def __init__(self, name: str, command: Sequence[str | Path], directory: Path, group: int) -> None:
        self.name, self.command = name, command
        self.log = directory / f"{name}.log"
        # KUBECONFIG and the like would point a child at the user's own cluster.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("KUBE")}
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                command,
                cwd=directory,
                env=inherited | {"TMPDIR": str(directory)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=group,
            )

    def wait_until(self, is_ready: Callable[[], object], seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while not is_ready():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BerthError(f"{self.name} was not ready in {seconds:.0f} s: {self._last_words()}")
            time.sleep(0.05)

    def check_alive(self) -> None:
        if self.popen.poll() is not None:
            raise BerthError(f"{self.name} exited with status {self.popen.returncode}: {self._last_words()}")

    def stop(self) -> int:
        self.popen.terminate()
        return self.popen.wait()

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def _last_words(self) -> str:
        return " ".join(self.log.read_text(errors="replace").splitlines()[-3:])


class Workspace:
    def __enter__(self) -> Self:
        self.directory = Path(tempfile.mkdtemp(prefix="berth-sandbox-"))
        # Leads the children's process group, so that the group's id stays ours until the janitor kills it.
        self._leader = subprocess.Popen(["sleep", "infinity"], stdin=subprocess.DEVNULL, process_group=0)
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "janitor", str(self._leader.pid), self.directory],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._children = [self._leader]
        return self

    def __exit__(self, *_: object) -> None:
        self._janitor.communicate()
        for child in self._children:
            child.wait()

    def start(self, name: str, command: Sequence[str | Path]) -> Process:
        process = Process(name, command, self.directory, self._leader.pid)
        self._children.append(process.popen)
        return process


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])

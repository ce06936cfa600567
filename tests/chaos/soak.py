"""Two replicas schedule a stream of gangs while things are killed, frozen, restarted and cut.

python -m tests.chaos.soak [--seed N] [--seconds N] [--gangs N] [--faults N]
"""

import argparse
import random
import re
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.schedulers import start_berth
from tests.chaos.workload import Workload
from tests.support.helm import CHART, NAMESPACE, helm
from tests.support.proxy import Proxy

# Longer than gangTimeout, a failover and the Job controller's back-off together.
PATIENCE = 120
MOST_GROWTH = 1.15


class Soak:
    def __init__(self, sandbox, seed):
        self.sandbox, self.draw = sandbox, random.Random(seed)
        helm(
            "install",
            "berth",
            CHART,
            "-n",
            NAMESPACE,
            "--create-namespace",
            "--set=replicas=0",
            kubeconfig=sandbox.kubeconfig,
        )
        self.workload = Workload(sandbox.client, random.Random(seed), nodes=16, patience=PATIENCE)
        self.proxy = Proxy(sandbox)
        token = sandbox.kubectl("create", "token", "berth", "-n", NAMESPACE, "--duration=24h").strip()
        self._kubeconfig = sandbox.write_kubeconfig("berth", token, server=self.proxy.url, namespace=NAMESPACE)
        (sandbox.directory / "config.yaml").write_text("{gangTimeout: 10s, reserveAfter: 10s, reserveFor: 30s}")
        # The second is never killed, so that its memory has a history.
        self.mortal, self.survivor = self._start(), self._start()
        self.survivor.wait_ready()
        self._thaw_at = {}
        self.faults = Counter()
        self.memory = []

    def run(self, seconds, gangs, faults):
        weights = {self.cut_watches: 22, self.expire_watches: 14, self.lose_replies: 14, self.lose_node: 20}
        weights |= {self.terminate: 8, self.kill: 9, self.freeze: 12, self.restart_api_server: 6}
        # Each kind once, and the rest at random.
        planned = [*weights, *self.draw.choices(list(weights), list(weights.values()), k=max(0, faults - len(weights)))]
        self.draw.shuffle(planned)
        workload, began = self.workload, time.monotonic()
        while (
            (part := (time.monotonic() - began) / seconds) < 1
            or workload.submitted < gangs
            or self.faults.total() < faults
        ):
            while workload.submitted < min(part, 1) * gangs:
                workload.submit()
            if self.faults.total() < min(part, 1) * faults:
                fault = planned[self.faults.total()]
                self.faults[fault.__name__] += 1
                fault()
            self._tend()
        deadline = time.monotonic() + PATIENCE + seconds / 2
        while workload.checker.sizes and time.monotonic() < deadline:
            self._tend()
        workload.checker.check_finished()
        return workload.checker.violations

    def cut_watches(self):
        self.proxy.cut_watches()

    def expire_watches(self):
        self.proxy.expire_watches()

    def lose_replies(self):
        left = iter(range(5))
        self.proxy.lose_reply = lambda request: request.path.endswith("/binding") and next(left, None) is not None

    def lose_node(self):
        self.workload.lose_node()

    def terminate(self):
        self._replace_mortal(signal.SIGTERM)

    def kill(self):
        self._replace_mortal(signal.SIGKILL)

    def freeze(self):
        """Mostly the survivor, and long enough to lose the Lease, so that the one that gets killed often leads."""
        process = self.draw.choice([self.mortal, *[self.survivor] * 4]).process.popen
        process.send_signal(signal.SIGSTOP)
        self._thaw_at[process] = time.monotonic() + self.draw.choice([3, 18, 18, 18])

    def restart_api_server(self):
        self.sandbox.restart_api_server()

    def _start(self):
        return start_berth(
            self.sandbox, "--config", self.sandbox.directory / "config.yaml", kubeconfig=self._kubeconfig
        )

    def _replace_mortal(self, number):
        self.mortal.process.popen.send_signal(number)
        self.mortal.process.popen.send_signal(signal.SIGCONT)
        self.mortal = self._start()

    def _tend(self):
        self.workload.finish_whole_jobs()
        for process in [process for process, due in self._thaw_at.items() if due < time.monotonic()]:
            process.send_signal(signal.SIGCONT)
            del self._thaw_at[process]
        self.survivor.process.check_alive()
        if self.mortal.process.popen.poll() is not None:  # only starting up during an outage may end it
            assert '"watching"' not in self.mortal.process.log.read_text(), self.mortal.process.log.read_text()[-3000:]
            self.mortal = self._start()
        status = Path(f"/proc/{self.survivor.process.popen.pid}/status").read_text()
        self.memory.append(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024)
        time.sleep(0.1)


def soak(seed, seconds, gangs, faults):
    """Returns what went wrong, by kind."""
    with Sandbox(crd=False) as sandbox:
        run, began = Soak(sandbox, seed), time.monotonic()
        violations = run.run(seconds, gangs, faults)
        warm, last = run.memory[len(run.memory) // 3], run.memory[-1]
        if last > warm * MOST_GROWTH:
            violations["memory"] = f"grew from {warm:.0f} to {last:.0f} MiB"
        logs = "".join(path.read_text() for path in sandbox.directory.glob("berth-*.log"))
        if "Traceback" in logs:
            violations["traceback"] = logs[logs.index("Traceback") :][:3000]
        print(f"{time.monotonic() - began:.0f} s, {run.workload.submitted} gangs, {run.workload.checker.binds} binds")
        print(f"faults: {dict(run.faults)}")
        print("terms of leadership:", logs.count('"leading"'), "releases:", logs.count("gang released"))
        print("preemptions:", logs.count('"preempting"'))
        print(f"memory: {warm:.0f} MiB a third of the way in, {last:.0f} MiB at the end")
        return violations


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name, default in {"seed": 1, "seconds": 600, "gangs": 2000, "faults": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    found = soak(**vars(parser.parse_args()))
    print(found or "no violations")
    sys.exit(bool(found))

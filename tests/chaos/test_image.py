"""The image, built with buildah and run as the chart's pod would be. It needs BERTH_BASE_IMAGE."""

import os
import shutil
import subprocess

import pytest

from scheduler.sandbox.processes import free_port
from scheduler.sandbox.schedulers import Scheduler
from tests.support.helm import NAMESPACE, ROOT, deployed_arguments
from tests.support.objects import gang, node
from tests.support.steps import BOUND

BASE_IMAGE = os.environ.get("BERTH_BASE_IMAGE")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not BASE_IMAGE, reason="BERTH_BASE_IMAGE names no base image"),
]


def buildah(*arguments):
    return subprocess.run(["buildah", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@pytest.fixture
def container(tmp_path):
    buildah("build", f"--build-arg=BASE_IMAGE={BASE_IMAGE}", f"--iidfile={tmp_path / 'id'}", ROOT)
    image = (tmp_path / "id").read_text().removeprefix("sha256:")
    container = buildah("from", image)
    yield container
    buildah("rm", container)
    buildah("rmi", image)


def test_the_image_schedules_as_a_pod(world, container, tmp_path):
    sandbox, account, config, port = world.sandbox, tmp_path / "account", tmp_path / "config", free_port()
    world.stop()
    account.mkdir()
    (account / "token").write_text(world.token)
    (account / "namespace").write_text(NAMESPACE)
    shutil.copy(sandbox.certificate, account / "ca.crt")
    arguments = deployed_arguments(config, f"--set=metrics.port={port}")
    buildah("copy", "--chmod=755", container, account, "/run/secrets/kubernetes.io/serviceaccount")
    buildah("copy", "--chmod=755", container, config, "/etc/berth")
    assert buildah("run", container, "--", "id", "-u") == "65532"

    options = [
        "--network=host",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={sandbox.server.rpartition(':')[2]}",
    ]
    command = ["berth", "run", *(each.replace(str(config), "/etc/berth") for each in arguments)]
    process = sandbox.workspace.start("image", ["buildah", "run", *options, container, "--", *command])
    try:
        Scheduler(process, f"http://127.0.0.1:{port}").wait_ready()
        world.create(node("n1", 8), gang("g", 2, 4))
        world.expect({"g-*": BOUND})
    finally:
        process.stop()

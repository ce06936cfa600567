"""The real Helm. Run as a module, it prints manifests/install.yaml."""

import os
import subprocess
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

from scheduler.sandbox.programs import fetch

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "berth"
NAMESPACE = "berth-system"


def helm(*arguments, kubeconfig=os.devnull, hooks=False):
    """No container runs in a sandbox, so only a test that plays the hook's part should uninstall with `hooks`."""
    arguments += ("--no-hooks",) * (arguments[0] == "uninstall" and not hooks)
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "KUBECONFIG": str(kubeconfig)}
        command = [fetch("kubernetes-helm") / "helm", *arguments]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def render(*arguments):
    return helm("template", "berth", CHART, "--namespace", NAMESPACE, "--include-crds", *arguments)


def deployed_arguments(directory, *values):
    """What follows `berth run` in the Deployment, with its ConfigMap mounted at `directory`."""
    objects = {each["kind"]: each for each in YAML(typ="safe").load_all(render(*values))}
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    (mount,) = container["volumeMounts"]
    directory.mkdir(exist_ok=True)
    for name, content in objects["ConfigMap"]["data"].items():
        (directory / name).write_text(content)
    command, *arguments = container["args"]
    assert command == "run"
    return [each.replace(mount["mountPath"], str(directory)).replace("$(POD_IP)", "127.0.0.1") for each in arguments]


def install_manifest():
    header = "# Rendered from charts/berth by `make generated`.\n"
    return f"{header}apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {NAMESPACE}\n{render('--no-hooks')}"


if __name__ == "__main__":
    print(install_manifest(), end="")

"""Who Berth is to the API server. As a program it takes kubectl's flags, for tests that need a process of its own."""

import json
import sys
from pathlib import Path

import uvloop

from scheduler.kube.api import Api, path_of
from scheduler.kube.credentials import load_credentials

REVIEWS = path_of("selfsubjectreviews", api="authentication.k8s.io/v1")


async def user_of(credentials):
    async with Api(credentials) as api:
        return json.loads(await api.send("POST", REVIEWS, {}))["status"]["userInfo"]


def whoami(flags):
    options = dict(flag.removeprefix("--").split("=") for flag in flags)
    credentials = load_credentials("kubeconfig" in options and Path(options["kubeconfig"]), options.get("context"))
    return [uvloop.run(user_of(credentials)), credentials.namespace]


if __name__ == "__main__":
    print(json.dumps(whoami(sys.argv[1:])))

"""Given the same files and environment, Berth and the real kubectl are one user in one place, or both fail."""

import json
import os
import shutil
import socket
import subprocess
import sys
import traceback
from base64 import b64encode, encodebytes
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir
from pathlib import Path
from socketserver import BaseRequestHandler
from string import Template
from unittest import mock

import pytest
import uvloop

from scheduler.kube.api import Api, path_of
from scheduler.kube.credentials import load_credentials, proof
from scheduler.model.errors import BerthError
from scheduler.sandbox.schedulers import start_berth
from tests.support import identity
from tests.support.identity import LOGIN, PASSWORD, SECRET, Server, basic, new_certificate
from tests.support.kubeconfigs import CASES, CERTIFICATE, DEV, MAIN, Fails, case, config, oidc, plugin
from tests.support.live_world import eventually
from tests.support.objects import node, pod
from tests.support.whoami import user_of, whoami

ROOT = Path(__file__).parents[2]
# Both clients look for a pod's account at one fixed path, so it is mounted there, for that process alone.
MOUNTS = """mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
cp -r "$0/serviceaccount" /var/run/secrets/kubernetes.io && mount --bind "$0/hosts" /etc/hosts && exec "$@" """


class Lab:
    """An API server that takes tokens, certificates and OIDC, and the ways to it."""

    def __init__(self, stack, directory):
        self.directory = directory
        other, carol = new_certificate("other"), new_certificate("carol")
        pem = self.write("other.pem", "".join(other.values()))
        self.issuer = issuer = stack.enter_context(identity.Issuer(pem))
        flags = {"oidc-issuer-url": issuer.url, "oidc-client-id": "cluster", "oidc-username-prefix": "-"}
        flags |= {"oidc-ca-file": pem, "client-ca-file": self.write("carol.crt", carol["clientCertificateData"])}
        self.sandbox = sandbox = stack.enter_context(identity.FlaggedSandbox(flags))
        self.hops = {
            "http": Server(identity.HttpProxy),
            "https": Server(identity.HttpProxy, pem),
            "socks": Server(identity.SocksProxy),
            "gateway": Server(identity.Gateway, pem),
            "silent": Server(BaseRequestHandler),
            "plain": Server(identity.Gateway),
        }
        for hop in self.hops.values():
            stack.enter_context(hop).sandbox = sandbox
        dead = stack.enter_context(socket.socket())
        dead.bind(("127.0.0.1", 0))

        authority = sandbox.certificate.read_text()
        pems = {"ca": authority, "other_ca": other["clientCertificateData"]}
        pems |= {"certificate": carol["clientCertificateData"], "key": carol["clientKeyData"]}
        self.values = pems | {name: hop.address for name, hop in self.hops.items()}
        for name, text in pems.items():
            self.values |= {f"{name}_base64": b64encode(text.encode()).decode(), f"{name}_json": json.dumps(text)[1:-1]}
        for name in ("dev", "prod"):
            sandbox.kubectl("create", "serviceaccount", name)
            self.values[name] = sandbox.kubectl("create", "token", name).strip()
        self.values |= {
            "admin": sandbox.token,
            "address": sandbox.server.removeprefix("https://"),
            "port": sandbox.server.rpartition(":")[2],
            "dead": f"127.0.0.1:{dead.getsockname()[1]}",
            "ca_file": sandbox.certificate,
            "ca_base64_wrapped": encodebytes(authority.encode()).decode().replace("\n", "\\n"),
            "leaf": "".join(authority.partition("-----END CERTIFICATE-----")[:2]),
            "other_ca_file": pem,
            "issuer": issuer.url,
            "valid": issuer.id_token("olga"),
            "expired": issuer.id_token("olga", -60),
        }
        sandbox.kubectl("create", "clusterrole", "probe", "--verb=create", "--resource=configmaps")
        sandbox.kubectl("create", "clusterrolebinding", "probe", "--clusterrole=probe", "--group=system:authenticated")
        for name, text in {"token": self.values["prod"], "ca.crt": authority, "namespace": "kube-system"}.items():
            self.write(f"serviceaccount/{name}", text)
        self.write("hosts", "127.0.0.1 localhost api.berth.test\n")

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(0o700)
        return path

    def set_up(self, given):
        """Writes the case's files afresh, and returns the path of ~/.kube/config."""
        root, values = self.directory / "case", self.values | {"refresh": self.issuer.refresh_token()}
        shutil.rmtree(root, ignore_errors=True)
        (root / "work").mkdir(parents=True)
        for name, content in given.files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            self.write(f"case/{name}", Template(text).safe_substitute(values))
        self.given, self.cwd = given, root / "work"
        self.env = {"HOME": str(root / "home"), "PATH": f"{root}/bin:/usr/bin:/bin", "PYTHONPATH": str(ROOT)}
        self.env["KUBERNETES_MASTER"] = f"http://{values['dead']}"  # or kubectl, with no server, tries localhost:8080
        self.env |= {name: Template(value).substitute(values) for name, value in given.env.items()}
        for hop in self.hops.values():
            hop.seen.clear()
        return root / MAIN

    def run(self, *command, stdin=subprocess.DEVNULL):
        isolation = ["unshare", "-rm", "sh", "-c", MOUNTS, self.directory] if self.given.is_isolated else []
        command = [*isolation, *command, *self.given.flags]
        return subprocess.run(command, env=self.env, cwd=self.cwd, stdin=stdin, capture_output=True, text=True)

    def kubectl(self):
        """Its user and namespace, or its error."""
        kubectl = self.sandbox.bin / "kubectl"
        review = self.run(kubectl, "auth", "whoami", "-o=json")
        if review.returncode:
            return review.stderr
        probe = self.run(kubectl, "create", "configmap", "probe", "--dry-run=server", "-o=json")
        return [json.loads(review.stdout)["status"]["userInfo"], json.loads(probe.stdout)["metadata"]["namespace"]]

    def berth(self):
        """Its user and namespace, or all that its error could put in a log."""
        if self.given.is_isolated:
            result = self.run(sys.executable, "-m", "tests.support.whoami")
            return result.stderr if result.returncode else json.loads(result.stdout)
        with mock.patch.dict(os.environ, self.env, clear=True), chdir(self.cwd):
            try:
                return whoami(self.given.flags)
            except BerthError as error:
                return f"{error!r} {error.__cause__!r}\n{''.join(traceback.format_exception(error))}"

    def traces(self):
        """What the proxies and gateways saw, and what a plugin was asked."""
        asked = self.directory / "case/home/asked"
        seen = {name: set(hop.seen) for name, hop in self.hops.items() if hop.seen}
        return seen, asked.exists() and json.loads(asked.read_text())

    def assert_no_secret_in(self, text):
        secrets = [SECRET, basic("ada", PASSWORD)[6:], basic("ada", SECRET)[6:], self.values["key"].splitlines()[2]]
        secrets += [self.values[name][-60:-20] for name in ("dev", "prod", "admin", "valid", "expired", "key_base64")]
        assert not [secret for secret in secrets if secret in text], text


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with ExitStack() as stack:
        yield Lab(stack, tmp_path_factory.mktemp("lab"))


@pytest.fixture(scope="module")
def can_mount():
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/var/run"]
    return shutil.which("unshare") and subprocess.run(command).returncode == 0


@pytest.mark.filterwarnings("error::ruamel.yaml.error.YAMLWarning")  # they quote the file
@pytest.mark.parametrize("name", CASES)
def test_as_kubectl(lab, can_mount, name, capfd):
    given = CASES[name]
    if given.is_isolated and not can_mount:
        pytest.skip("this needs a mount namespace")
    lab.set_up(given)
    kubectl, kubectl_traces = lab.kubectl(), lab.traces()
    lab.set_up(given)
    berth, berth_traces = lab.berth(), lab.traces()

    if isinstance(given.outcome, Fails):
        assert isinstance(kubectl, str)
        assert given.outcome.words in berth
        lab.assert_no_secret_in(berth + "".join(capfd.readouterr()))
    else:
        assert (berth, berth_traces) == (kubectl, kubectl_traces)
        assert (berth[0]["username"], berth[1], "".join(berth_traces[0])) == (given.outcome, given.namespace, given.via)


def test_a_plugin_gets_the_terminal(lab):
    given = plugin(DEV, before="test -t 0 || exit 1; echo Log in >&2", interactiveMode="Always")
    master, terminal = os.openpty()
    with open(master), open(terminal):  # noqa: PTH123
        for command in ([lab.sandbox.bin / "kubectl", "auth", "whoami"], [sys.executable, "-m", "scheduler", "gangs"]):
            lab.set_up(given)
            assert lab.run(*command, stdin=terminal).stderr.startswith("Log in")
            assert lab.traces()[1][0]["spec"] == {"interactive": True}


def test_an_empty_flag_is_no_flag(lab):
    lab.set_up(case(DEV, user={"token": "$admin"}, flags=["--kubeconfig=", "--context="]))
    assert lab.kubectl()[0]["username"] == "admin"
    assert lab.run(sys.executable, "-m", "scheduler", "queues").returncode == 0


def expire(lab, path):
    lab.sandbox.kubectl("config", "--kubeconfig", path, "set-credentials", "main", "--auth-provider-arg=id-token-")


def test_kubectl_and_berth_take_turns_with_a_rotating_refresh_token(lab):
    others = {"users": [{"name": "no", "user": {"token": "0123", "as": "yes"}}, {"name": "main", "user": oidc()}]}
    files = {"work/first": config(top={"users": []}), "work/target": others}
    lab.set_up(case("renewed", files=files, env={"KUBECONFIG": "first:link"}))
    first, target = lab.cwd / "first", lab.cwd / "target"
    (lab.cwd / "link").symlink_to(target)
    untouched, renewals = first.read_bytes(), lab.issuer.renewals
    for client in (lab.berth, lab.kubectl, lab.berth, lab.kubectl):
        assert client()[0]["username"] == "renewed"
        expire(lab, target)
    assert lab.issuer.renewals == renewals + 4
    assert first.read_bytes() == untouched and target.stat().st_mode & 0o777 == 0o700
    assert 'token: "0123"' in target.read_text() and 'as: "yes"' in target.read_text()
    assert sorted(path.name for path in lab.cwd.iterdir()) == ["first", "link", "target"]


def test_a_running_berth_renews_with_the_token_that_kubectl_left(lab, monkeypatch):
    path = lab.set_up(case("olga", user=oidc(id_token=lab.issuer.id_token("olga", 100))))
    credentials = load_credentials(path)
    expire(lab, path)
    assert lab.kubectl()[0]["username"] == "renewed"
    expire(lab, path)
    monkeypatch.setattr(proof, "_RENEWAL_SECONDS", 200)
    monkeypatch.setattr(proof, "_REFRESH_SECONDS", 0)

    def check():
        assert uvloop.run(user_of(credentials))["username"] == "renewed"

    eventually(check)


def test_commands_that_start_together_renew_once(lab, monkeypatch):
    path, renewals = lab.set_up(case("renewed", user=oidc())), lab.issuer.renewals
    monkeypatch.setattr(lab.issuer, "delay", 0.3)
    with ThreadPoolExecutor() as pool:
        assert len({each.proof.authorization() for each in pool.map(load_credentials, [path] * 4)}) == 1
    assert lab.issuer.renewals == renewals + 1


def test_no_refresh_token_is_spent_while_the_file_is_locked(lab):
    path, renewals = lab.set_up(case("renewed", user=oidc())), lab.issuer.renewals
    path.with_name("config.lock").touch()
    assert "config.lock: File exists" in lab.berth()
    assert lab.issuer.renewals == renewals and path.with_name("config.lock").exists()


def test_a_refresh_token_is_saved_although_no_id_token_came(lab):
    path = lab.set_up(case("", user=oidc(client_id="terse")))
    assert "no id_token" in lab.berth()
    assert any(token in path.read_text() for token in lab.issuer.unspent)


def test_a_failed_renewal_is_logged_and_the_old_token_serves(lab, monkeypatch, caplog):
    path = lab.set_up(case(DEV, user={"tokenFile": "token"}, files={"home/.kube/token": "$dev"}))
    credentials = load_credentials(path)
    path.with_name("token").unlink()
    monkeypatch.setattr(proof, "_REFRESH_SECONDS", 0)

    def check():
        assert uvloop.run(user_of(credentials))["username"] == DEV
        assert caplog.text.count("cannot renew the credentials: cannot read the file that tokenFile names") == 1

    eventually(check)


@pytest.mark.parametrize("proxy", ["http", "socks"])
def test_the_scheduler_outlasts_a_proxy_that_refuses_it_and_logs_no_secret(lab, proxy, monkeypatch):
    """kopf logs the repr of each error."""
    url = f"{proxy.replace('socks', 'socks5')}://{LOGIN}@${proxy}"
    user = {"token": "$admin", "as": "zoe", "as-groups": ["system:masters"]}
    path = lab.set_up(case("zoe", user=user, cluster={"proxy-url": url}))
    berth, client = (
        start_berth(lab.sandbox, "--log-level=debug", "--no-leader-elect", kubeconfig=path),
        lab.sandbox.client,
    )
    berth.wait_ready()
    with monkeypatch.context() as patch:
        patch.setattr(identity, "PASSWORD", "changed")
        lab.hops[proxy].hang_up()
        berth.process.wait_until(lambda: "will retry" in berth.process.log.read_text())
    client.create_all([node(proxy), pod(proxy)])
    berth.process.wait_until(lambda: client.get(path_of("pods", proxy, namespace="default"))["spec"].get("nodeName"))
    assert berth.process.stop() == 0
    lab.assert_no_secret_in(berth.process.log.read_text())


def test_no_repr_holds_a_secret(lab):
    cluster = {"server": f"https://{LOGIN}@$address", "proxy-url": f"http://{LOGIN}@$http"}
    credentials = load_credentials(lab.set_up(case(DEV, cluster=cluster, user=CERTIFICATE | {"token": "$dev"})))

    async def request():
        async with Api(credentials) as api, api.new_session() as session:
            return (await session.get(credentials.server)).request_info  # which aiohttp's errors hold

    lab.assert_no_secret_in(f"{uvloop.run(request())!r} {vars(credentials)} {vars(credentials.proof)}")

"""Files, flags and environments to give to both kubectl and Berth. `$name` stands for a value of the test's cluster."""

import json
from typing import NamedTuple

from tests.support.identity import LOGIN, PASSWORD, SECRET

ADMIN, DEV, PROD = "admin", "system:serviceaccount:default:dev", "system:serviceaccount:default:prod"
V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
MAIN = "home/.kube/config"
IN_POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "$port"}


class Fails(NamedTuple):
    words: str  # of Berth's error


class Case(NamedTuple):
    outcome: str | Fails  # the user's name
    files: dict
    env: dict
    flags: tuple
    namespace: str
    via: str  # the proxy or gateway that is used
    is_isolated: bool  # with a pod's service account mounted, and api.berth.test as a name of loopback


def case(outcome, *, files=None, env=None, flags=(), namespace="default", via="", isolated=False, **sections):
    """`user`, `cluster` and `context` go into ~/.kube/config."""
    files = ({MAIN: config(**sections)} if sections or files is None else {}) | (files or {})
    return Case(outcome, files, env or {}, tuple(flags), namespace, via, isolated)


def config(name="main", *, user=None, cluster=None, context=None, top=None):
    cluster = {"server": "https://$address", "certificate-authority": "$ca_file"} | (cluster or {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": "$dev"} if user is None else user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name} | (context or {})}],
    } | (top or {})


def answer(status=None, version=V1, **top):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status or {"token": "$dev"}} | top)


def script(output=None, before=""):
    return f"#!/bin/sh\n{before}\ncat <<'END'\n{answer() if output is None else output}\nEND\n"


def plugin(outcome, output=None, *, before="", beside=None, cluster=None, **fields):
    """What it is asked, and where, is kept in a file, which must be the same for both."""
    spec = {"apiVersion": V1, "command": "./plugin", "args": [SECRET], "interactiveMode": "Never"} | fields
    record = 'echo "[$KUBERNETES_EXEC_INFO, \\"$* $EXTRA ${PWD##*/}\\"]" > "$HOME/asked"'
    files = {"home/.kube/plugin": script(output, f"{record}\n{before}")}
    return case(outcome, user={"exec": spec} | (beside or {}), cluster=cluster, files=files)


def oidc(**changes):
    settings = {"idp-issuer-url": "$issuer", "idp-certificate-authority": "$other_ca_file", "client-id": "public"}
    settings |= {"id-token": "$expired", "refresh-token": "$refresh"}
    settings |= {key.replace("_", "-"): value for key, value in changes.items()}
    return {"auth-provider": {"name": "oidc", "config": {key: value for key, value in settings.items() if value}}}


def yaml(cluster="", user="token: $dev", name="main", tail=""):
    return (
        f"current-context: {name}\ncontexts:\n- name: {name}\n  context: {{cluster: c, user: u}}\n"
        f"clusters:\n- name: c\n  cluster:\n    server: https://$address\n"
        f"    {cluster or 'certificate-authority: $ca_file'}\nusers:\n- name: u\n  user:\n    {user}\n{tail}"
    )


GATEWAY = {"server": "https://$gateway/prefix", "certificate-authority": "$other_ca_file"}
NO_CA = {"certificate-authority": None}
CERTIFICATE = {"client-certificate-data": "$certificate_base64", "client-key-data": "$key_base64"}
PAIR = {"clientCertificateData": "$certificate_json", "clientKeyData": "$key_json"}
BY_NAME = {"server": "https://api.berth.test:$port", "tls-server-name": "kubernetes"}
# This machine, but not loopback to Go.
BY_ADDRESS = {"server": "https://0.0.0.0:$port", "tls-server-name": "kubernetes"}


def two(outcome, listed, dev=None, prod=None, *, names=("dev", "prod"), more=None, **options):
    files = {
        "work/dev": config(names[0], context={"namespace": "kube-public"}, top=dev),
        "work/prod": config(names[1], user={"token": "$prod"}, cluster=GATEWAY, top=prod),
    }
    where = {DEV: {"namespace": "kube-public"}, PROD: {"via": "gateway"}}.get(outcome, {})
    return case(outcome, files=files | (more or {}), env={"KUBECONFIG": listed}, **where | options)


def proxied(outcome, via, cluster=BY_ADDRESS, **env):
    return case(outcome, cluster=cluster, env=env, via=via, isolated=cluster is BY_NAME)


def exempt(via, entries, cluster=BY_ADDRESS):
    return proxied(DEV, via, cluster, HTTPS_PROXY="http://$http", NO_PROXY=entries)


def in_pod(outcome, env=None, **options):
    return case(outcome, env=IN_POD | (env or {}), isolated=True, **options)


LOADING = {
    "the default file": case(DEV),
    "an empty KUBECONFIG": case(DEV, env={"KUBECONFIG": ""}),
    "dev:prod": two(DEV, "dev:prod"),
    "prod:dev": two(PROD, "prod:dev"),
    "the same names in two files": two(DEV, "dev:prod", names=("same", "same")),
    "a later empty current-context": two(DEV, "dev:prod", prod={"current-context": ""}),
    "an earlier empty current-context": two(PROD, "dev:prod", dev={"current-context": ""}),
    "a current-context from another file": two(PROD, "dev:prod", dev={"current-context": "prod"}),
    "empty, missing and repeated files": two(
        DEV, ":a:b:missing::dev:dev:prod:", more={"work/a": "", "work/b": "# nothing\n"}
    ),
    "null lists": two(DEV, "a:dev", more={"work/a": {"clusters": None, "users": None, "preferences": {}}}),
    "entries are not merged field by field": two(
        Fails("no credentials"), "dev:prod", dev={"users": [{"name": "same", "user": {}}]}, names=("same", "same")
    ),
    "a later broken file": two(Fails("at line 2"), "dev:a", more={"work/a": f"a: b\ntoken: {SECRET}: x"}),
    "a directory in the list": two(Fails("Is a directory"), "dev:."),
    "--context": two(PROD, "dev:prod", flags=["--context=prod"]),
    "--context that is missing": two(Fails("no context 'test'"), "dev:prod", flags=["--context=test"]),
    "--kubeconfig beats KUBECONFIG": two(PROD, "dev", flags=["--kubeconfig=prod"]),
    "--kubeconfig is not a list": two(Fails("no kubeconfig at"), "dev", flags=["--kubeconfig=dev:prod"]),
    "a missing KUBECONFIG hides the default": case(Fails("no kubeconfig at"), env={"KUBECONFIG": "missing"}),
    "YAML in KUBECONFIG": case(Fails("a file's content"), env={"KUBECONFIG": yaml(user="token: $admin")}),
    "JSON in KUBECONFIG": case(Fails("a file's content"), env={"KUBECONFIG": json.dumps(config())}),
    "no current-context": case(Fails("no current-context"), top={"current-context": None}),
    "a missing current-context": case(Fails("no context 'gone'"), top={"current-context": "gone"}),
    "a missing cluster": case(Fails("no cluster 'gone'"), context={"cluster": "gone"}),
    "a missing user": case(Fails("the user 'gone'"), context={"user": "gone"}, cluster=GATEWAY),
    "a name twice in a file": case(Fails("twice"), top={"users": config()["users"] * 2}),
    "no kind or apiVersion": case(DEV, top={"kind": None, "apiVersion": None}),
    "another kind": case(Fails("kind Config"), top={"kind": "Pod"}),
    "unknown fields": case(DEV, user={"token": "$dev", "Token": 1, "colour": "red"}),
    "an invalid user that is not chosen": two(DEV, "dev:prod", prod={"users": [{"name": "x", "user": {"exec": {}}}]}),
    "a number for text": case(Fails("contexts[0].context.namespace"), context={"namespace": 7}),
    "a token for a user": case(Fails("users[0].user"), user=SECRET),
    "a file that is only a token": case(Fails("Expected `object`"), files={MAIN: SECRET}),
    "YAML's yes": case(DEV, files={MAIN: yaml("insecure-skip-tls-verify: yes")}),
    "a date for a name": case(DEV, files={MAIN: yaml(name="2026-01-02")}),
    "a key twice": case(PROD, files={MAIN: yaml(user="token: $dev\n    token: $prod")}),
    "a merge key": case(DEV, files={MAIN: "x: &x {token: $dev}\n" + yaml(user="<<: *x")}),
    "an anchor twice": case(DEV, files={MAIN: f"x: &x {SECRET}\n" + yaml(user="token: &x $dev")}),
    "a second document": case(DEV, files={MAIN: yaml(tail="---\ncurrent-context: other\n")}),
    "a tag that does not fit": case(Fails("not valid YAML"), files={MAIN: yaml(user=f"token: !!int {SECRET}")}),
    "a BOM and CRLF": case(DEV, files={MAIN: "\ufeff" + yaml().replace("\n", "\r\n")}),
    "JSON with tabs": case(DEV, files={MAIN: json.dumps(config(), indent="\t")}),
}
SERVERS = {
    "a relative authority": case(DEV, cluster={"certificate-authority": "../ca"}, files={"home/ca": "$ca"}),
    "paths are relative to their own file": case(
        PROD,
        env={"KUBECONFIG": "a/config:b/config"},
        files={
            "work/a/config": config(cluster={"certificate-authority": "file"}, top={"users": []}),
            "work/b/config": config(user={"tokenFile": "file"}),
            "work/a/file": "$ca",
            "work/b/file": "$prod",
        },
    ),
    "authority data": case(DEV, cluster=NO_CA | {"certificate-authority-data": "$ca_base64_wrapped"}),
    "authority data that is not base64": case(
        Fails("certificate-authority-data"), cluster=NO_CA | {"certificate-authority-data": "$ca_json"}
    ),
    "both an authority and its data": case(Fails("both"), cluster={"certificate-authority-data": "$ca_base64"}),
    "a missing authority": case(Fails("certificate-authority names"), cluster={"certificate-authority": "gone"}),
    "an authority that is not PEM": case(Fails("not a PEM"), cluster={"certificate-authority": "config"}),
    "another authority": case(Fails("verify failed"), cluster={"certificate-authority": "$other_ca_file"}),
    "the server's own certificate as authority": case(
        DEV, cluster={"certificate-authority": "leaf"}, files={"home/.kube/leaf": "$leaf"}
    ),
    "no authority": case(Fails("verify failed"), cluster=NO_CA),
    "the system's authorities": case(DEV, cluster=NO_CA, env={"SSL_CERT_FILE": "$ca_file"}),
    "no verification": case(DEV, cluster=NO_CA | {"insecure-skip-tls-verify": True}),
    "no verification and an authority": case(Fails("both"), cluster={"insecure-skip-tls-verify": True}),
    "tls-server-name": case(DEV, cluster=BY_ADDRESS),
    "a wrong tls-server-name": case(Fails("mismatch"), cluster={"tls-server-name": "other.test"}),
    "a trailing slash": case(DEV, cluster={"server": "https://$address/"}),
    "a path and a query": case(
        DEV, cluster=GATEWAY | {"server": f"https://$gateway/prefix/?key={SECRET}"}, via="gateway"
    ),
    "a password in the URL": case(
        ADMIN, cluster=GATEWAY | {"server": f"https://{LOGIN}@$gateway/prefix"}, via="gateway"
    ),
    "a password in the URL of a dead server": case(Fails("no answer"), cluster={"server": f"https://{LOGIN}@$dead"}),
    "a password that breaks the URL": case(Fails("valid URL"), cluster={"server": f"https://ada:{PASSWORD}@$address"}),
    "plain HTTP with no user": case(ADMIN, cluster={"server": "http://$plain/prefix"}, user={}, via="plain"),
}
USERS = {
    "a wrong token": case(Fails("does not accept"), user={"token": SECRET}),
    "a token with a line break": case(Fails("line break"), user={"token": "$dev\n"}),
    "a relative tokenFile": case(DEV, user={"tokenFile": "token"}, files={"home/.kube/token": " $dev\r\n"}),
    "tokenFile beats token": case(DEV, user={"token": "$prod", "tokenFile": "t"}, files={"home/.kube/t": "$dev"}),
    "token serves for a missing tokenFile": case(PROD, user={"token": "$prod", "tokenFile": "gone"}),
    "a token for a tokenFile": case(Fails("tokenFile names"), user={"tokenFile": SECRET}),
    "a password": case(ADMIN, user={"username": "ada", "password": PASSWORD}, cluster=GATEWAY, via="gateway"),
    "a wrong password": case(Fails("does not accept"), user={"username": "ada", "password": SECRET}),
    "a password and a token": case(Fails("both"), user={"username": "ada", "password": SECRET, "token": "$dev"}),
    "certificate data": case("carol", user=CERTIFICATE),
    "relative certificate files": case(
        "carol",
        user={"client-certificate": "crt", "client-key": "key"},
        files={"home/.kube/crt": "$certificate", "home/.kube/key": "$key"},
    ),
    "a certificate and a token": case("carol", user=CERTIFICATE | {"token": "$dev"}),
    "a certificate with no key": case(Fails("client-key"), user=CERTIFICATE | {"client-key-data": None}),
    "a certificate with another's key": case(
        Fails("matching"), user=CERTIFICATE | {"client-key-data": None, "client-key": "$other_ca_file"}
    ),
    "a key for a path": case(
        Fails("client-key names"), user=CERTIFICATE | {"client-key-data": None, "client-key": "$key_base64"}
    ),
    "impersonation": case(
        "zoë",
        user={"token": "$admin", "as": "zoë", "as-uid": "7", "as-groups": ["a", "b"]}
        | {"as-user-extra": {"berth.dev/why 100%": ["x", "y"]}},
    ),
    "impersonation that is not allowed": case(Fails("cannot impersonate"), user={"token": "$dev", "as": "admin"}),
    "groups without a user": case(Fails("without `as`"), user={"token": "$admin", "as-groups": ["a"]}),
}
PLUGINS = {
    "a relative plugin": plugin(DEV, env=[{"name": "EXTRA", "value": SECRET}]),
    "a plugin in PATH": case(
        DEV,
        user={"exec": {"apiVersion": BETA, "command": "plugin"}},
        files={"bin/plugin": script(answer(version=BETA))},
    ),
    "a bare name is not beside the file": plugin(Fails("Install it"), command="plugin", installHint="Install it"),
    "a plugin in the working directory": case(
        Fails("missing"),
        user={"exec": {"apiVersion": BETA, "command": "plugin"}},
        files={"work/plugin": script(answer(version=BETA))},
        env={"PATH": ".:/usr/bin:/bin"},
    ),
    "a plugin that fails": plugin(Fails("exit code 3"), before="trap 'exit 3' EXIT"),
    "a plugin that fails, at an open server": plugin(Fails("exit code 3"), before="exit 3", cluster=GATEWAY),
    "a plugin that prints a bare token": plugin(Fails("not an ExecCredential"), SECRET),
    "a plugin that prints broken JSON": plugin(Fails("not an ExecCredential"), answer()[:-1]),
    "a plugin that prints nothing": plugin(Fails("not an ExecCredential"), ""),
    "a plugin of another version": plugin(Fails(f"ExecCredential of {V1}"), answer(version=BETA)),
    "a plugin with no token": plugin(Fails("must give a token"), answer({"token": ""})),
    "a plugin with a certificate": plugin("carol", answer(PAIR)),
    "a plugin with only a key": plugin(Fails("must give"), answer({"token": "$dev", "clientKeyData": "$key_json"})),
    "a plugin's expired token": plugin(DEV, answer({"token": "$dev", "expirationTimestamp": "2001-01-01T00:00:00Z"})),
    "a plugin's bad date": plugin(Fails("expirationTimestamp"), answer({"token": "$dev", "expirationTimestamp": "x"})),
    "the alpha protocol": plugin(Fails("apiVersion"), apiVersion="client.authentication.k8s.io/v1alpha1"),
    "v1 with no interactiveMode": plugin(Fails("interactiveMode"), interactiveMode=None),
    "a plugin that needs a terminal": plugin(Fails("not a terminal"), interactiveMode="Always"),
    "a plugin that would like a terminal": plugin(DEV, interactiveMode="IfAvailable"),
    "provideClusterInfo": plugin(DEV, provideClusterInfo=True),
    "provideClusterInfo with an extension": plugin(
        DEV,
        provideClusterInfo=True,
        cluster=BY_ADDRESS
        | {"disable-compression": True}
        | {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": ["a"]}}]},
    ),
    "a token beats a plugin": plugin(PROD, beside={"token": "$prod"}),
    "a certificate beats a plugin": plugin("carol", beside=CERTIFICATE),
    "a plugin and an auth-provider": plugin(Fails("both"), beside=oidc()),
}
OIDC = {
    "a valid id-token": case("olga", user=oidc(id_token="$valid", refresh_token=None)),
    "no client-secret": case("renewed", user=oidc()),
    "no id-token": case("renewed", user=oidc(id_token=None)),
    "a client-secret in a header": case("renewed", user=oidc(client_id="header", client_secret=PASSWORD)),
    "a client-secret in the form": case("renewed", user=oidc(client_id="form", client_secret=PASSWORD)),
    "the issuer's authority as data": case(
        "renewed", user=oidc(idp_certificate_authority=None, idp_certificate_authority_data="$other_ca_base64")
    ),
    "an issuer that is not trusted": case(Fails("verify failed"), user=oidc(idp_certificate_authority=None)),
    "a dead issuer": case(Fails("no answer from the oidc issuer"), user=oidc(idp_issuer_url="https://$dead")),
    "a wrong client-secret": case(Fails("invalid_client"), user=oidc(client_id="form", client_secret=SECRET)),
    "a spent refresh-token": case(Fails("invalid_grant"), user=oidc(refresh_token=SECRET)),
    "no refresh-token": case(Fails("no refresh-token"), user=oidc(refresh_token=None)),
    "no client-id": case(Fails("no client-id"), user=oidc(client_id=None)),
    "an id-token that is not a JWT": case(Fails("not a JWT"), user=oidc(id_token=SECRET)),
    "an issuer that gives no id_token": case(Fails("no id_token"), user=oidc(client_id="terse")),
    "a token beats oidc": case(DEV, user=oidc() | {"token": "$dev"}),
    "a provider that was removed": case(
        Fails("'gcp'"), user={"auth-provider": {"name": "gcp", "config": {"access-token": "$dev"}}}
    ),
}
PROXIES = {
    "an HTTP proxy": case(DEV, cluster={"proxy-url": "http://$http"}, via="http"),
    "an HTTP proxy's password": case(DEV, cluster=BY_ADDRESS | {"proxy-url": f"http://{LOGIN}@$http"}, via="http"),
    "an HTTP proxy's wrong password": case(Fails("407"), cluster={"proxy-url": f"http://ada:{SECRET}@$http"}),
    "an HTTPS proxy": case(
        DEV,
        cluster={"proxy-url": f"https://{LOGIN}@$https", "certificate-authority": "both"},
        files={"home/.kube/both": "$ca$other_ca"},
        via="https",
    ),
    "a dead HTTP proxy": case(Fails("no answer"), cluster={"proxy-url": f"http://{LOGIN}@$dead"}),
    "a SOCKS proxy resolves the name": case(
        DEV, cluster=BY_ADDRESS | {"server": "https://localhost:$port", "proxy-url": "socks5://$socks"}, via="socks"
    ),
    "a SOCKS proxy's password": case(
        "carol", user=CERTIFICATE, cluster=BY_ADDRESS | {"proxy-url": f"socks5://{LOGIN}@$socks"}, via="socks"
    ),
    "a SOCKS proxy's wrong password": case(Fails("SOCKS"), cluster={"proxy-url": f"socks5://ada:{SECRET}@$socks"}),
    "a SOCKS proxy to a server that is not trusted": case(
        Fails("verify failed"), cluster=NO_CA | {"proxy-url": "socks5://$socks"}
    ),
    "a SOCKS proxy that hangs up": case(Fails("no answer"), cluster={"proxy-url": "socks5://$silent"}),
    "a dead SOCKS proxy": case(Fails("SOCKS"), cluster={"proxy-url": f"socks5://{LOGIN}@$dead"}),
    "another kind of proxy": case(Fails("proxy-url"), cluster={"proxy-url": f"socks4://{LOGIN}@$socks"}),
    "proxy-url beats the environment": proxied(
        DEV, "socks", BY_ADDRESS | {"proxy-url": "socks5://$socks"}, HTTPS_PROXY="http://$http", NO_PROXY="*"
    ),
    "https_proxy with no scheme": proxied(DEV, "http", https_proxy=f"{LOGIN}@$http"),
    "HTTPS_PROXY beats https_proxy": proxied(DEV, "socks", HTTPS_PROXY="socks5h://$socks", https_proxy="$http"),
    "other variables are not for HTTPS": proxied(DEV, "", HTTP_PROXY="$http", ALL_PROXY="$http"),
    "loopback is not proxied": proxied(DEV, "", {}, HTTPS_PROXY="$http"),
    "NO_PROXY for all": exempt("", "other, *"),
    "NO_PROXY for a network": exempt("", "10.0.0.0/8,0.0.0.0/8"),
    "NO_PROXY for a port": exempt("", "0.0.0.0:$port"),
    "NO_PROXY for others": exempt("http", "0.0.0.0:1,.0,0.0,10.0.0.0/8,"),
    "NO_PROXY for a domain": exempt("", "BERTH.test", BY_NAME),
    "NO_PROXY for subdomains": exempt("", "*.berth.test:$port", BY_NAME),
    "NO_PROXY for other names": exempt("http", "erth.test,.api.berth.test,berth.test:1,", BY_NAME),
}
PODS = {
    "a pod": in_pod(PROD, files={}, namespace="kube-system"),
    "a pod with an empty file": in_pod(
        PROD, {"POD_NAMESPACE": "kube-public"}, files={MAIN: ""}, namespace="kube-public"
    ),
    "a pod with a context of only a namespace": in_pod(
        PROD, context={"cluster": None, "user": None, "namespace": "kube-public"}, namespace="kube-public"
    ),
    "a pod with a kubeconfig": in_pod(DEV, namespace="kube-system"),
    "a pod with a missing --kubeconfig": in_pod(Fails("no kubeconfig at"), files={}, flags=["--kubeconfig=gone"]),
    "a pod with a missing context": in_pod(Fails("no context"), files={}, flags=["--context=gone"]),
    "a pod with only a user to impersonate": in_pod(Fails("no cluster"), context={"cluster": None}, user={"as": "x"}),
}
CASES = LOADING | SERVERS | USERS | PLUGINS | OIDC | PROXIES | PODS

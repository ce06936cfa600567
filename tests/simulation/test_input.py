"""Files as people save them, and bad ones."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from scheduler.model.config import Config
from scheduler.model.errors import BerthError
from scheduler.simulation.files import LARGEST_FILE, parse, read_files
from scheduler.simulation.queue_checks import FIELDS
from scheduler.simulation.simulate import simulate
from tests.support.objects import node, pod, pods, queue
from tests.support.simulating import by_pod, simulated

TYPED = """\
---
# nothing here
---
apiVersion: v1
kind: Node
metadata: {name: 7, labels: {cuda: 12.10, fast: yes, role: }}
status: {capacity: {cpu: 1.5}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: café}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  creationTimestamp: null
spec:
  parallelism: &size 3
  suspend: no
  template:
    metadata:
      annotations: {berth.dev/min-members: *size}
    spec:
      <<: {schedulerName: berth}
      tolerations:
      nodeSelector: {cuda: "12.10", fast: "yes", role: ""}
      containers: [{name: main, resources: {limits: {cpu: 0.5}}}]
"""
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"
JOB = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: %s}\nspec: {parallelism: %d, template: {spec: {}}}\n"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def berth(*arguments, content=b""):
    command = [sys.executable, "-m", "scheduler", "simulate", *arguments]
    return subprocess.run(command, input=content, capture_output=True, env={"KUBECONFIG": "/missing"})


def test_unquoted_values_keep_their_spelling():
    report = simulated(text=TYPED)
    assert by_pod(report["starts"]) == {"train-0": "7", "train-1": "7", "train-2": "7"}
    assert report["starts"][0]["owner"] == "gang/train"
    assert report["skippedKinds"] == {"Job.batch.volcano.sh": 1}


def test_many_merged_maps_take_little_time_and_the_first_wins():
    maps = ",".join(f"{{kind: K{n}, name{n}: x, apiVersion: v0}}" for n in range(50_000))
    began = time.process_time()
    (manifest,) = parse("input", f"<<: [{maps}]\napiVersion: v1".encode())
    assert (manifest.kind, manifest.api_version) == ("K0", "v1")
    assert time.process_time() - began < 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_and_line_ends(tmp_path, encoding):
    (tmp_path / "a.yml").write_bytes(TYPED.replace("\n", "\r\n").encode(encoding))
    (tmp_path / "README.md").write_text("Not a manifest")
    assert [each.name for each in read_files([tmp_path])] == ["7", "café", "train"]


@pytest.mark.parametrize(
    "write",
    [
        lambda items: yaml.safe_dump({"kind": "List", "items": [{"kind": "List", "items": items}]}),
        lambda items: "\n".join(json.dumps(each, indent=2) for each in [*items, None, {}, {"kind": "List"}]),
        lambda items: "\n---\n".join(map(json.dumps, items)),
        lambda items: json.dumps(
            [items[0], {"apiVersion": "v1", "kind": "PodList", "items": [items[1] | {"kind": None}]}]
        ),
    ],
)
def test_wrappings(write):
    asking = pod("p", labels={"version": 1.5, "fast": True}, tolerations=None)
    asking["spec"]["containers"][0]["resources"]["requests"] = {"cpu": 0.5}
    assert by_pod(simulated(text=write([node("n"), asking]))["starts"]) == {"p": "n"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (POD + "spec:\n\tx: 1", "line 5: found character that cannot start"),
        (POD + POD, "line 4: the key 'apiVersion' comes twice; is a --- missing?"),
        (POD + "spec: {{ .Values }}", "line 4: a key must be text"),
        (POD + "spec: \x00", "line 4: control characters"),
        (POD + "spec: &a [*a]", "line 4: the alias *a"),
        ("---\n---\nwords", "line 3: this is not a Kubernetes object"),
        ("apiVersion: v1\nkind: job", "line 1: did you mean `apiVersion: batch/v1` and `kind: Job`?"),
        ("apiVersion: v1\nkind: Pod.", "line 1: 'Pod.' cannot be a `kind`"),
        ("apiVersion: v1", "line 1: this object has no `kind`"),
        ("kind: List\nitems:\n- {}\n- {apiVersion: v1, kind: Pod}", "line 4: this Pod has no `metadata.name`"),
        (POD + "spec: {containers: 3}", "Pod p: Expected `array`, got `int` - at `$.spec.containers`"),
        (POD + "spec: {containers: [{resources: {limits: {memory: 2GB}}}]}", "containers[0].resources.limits.memory"),
        ("apiVersion: berth.dev/v1alpha1\nkind: Queue\nmetadata: {name: q}\nspec: {weight: 0}", "`$.spec.weight`"),
        ("apiVersion: berth.dev/v1alpha1\nkind: Queue\nmetadata: {name: q}\nspec: {limits: {}}", "`$.spec.limits`"),
        (POD.replace("p}", "p, creationTimestamp: '0001-01-01T00:00:00'}") + "spec: {}", "Pod p: year 0"),
        (JOB % ("a", 10**9), "<= 150000 - at `$.spec.parallelism`"),
        (JOB % ("a", 100_000) + "---\n" + JOB % ("b", 100_000), "Job b: workloads may add at most 150,000 pods"),
        ("a: " + "[" * 1001 + "]" * 1001, "nesting depth"),
        ("[" * 100_000, "nesting depth"),
        (LAUGHS, "aliases may expand to at most 32 MiB"),
        ('{"a":\n\n,' + " " * 2**20, "line 3: JSON is malformed"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_is_named(text, words):
    with pytest.raises(BerthError) as raised:
        simulated(text=text)
    assert str(raised.value).startswith("input") and words in str(raised.value)


def test_a_queue_may_have_the_fields_of_its_crd():
    (version,) = yaml.safe_load(Path("scheduler/sandbox/queue-crd.yaml").read_text())["spec"]["versions"]
    assert set(FIELDS) == set(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])


def test_files_that_cannot_be_read(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    (tmp_path / "latin").write_bytes(TYPED.encode("latin-1"))
    for name, words in {"large": "at most 1 GiB", "latin": "line 11", "none": "No such file", "": "holds no"}.items():
        with pytest.raises(BerthError, match=words):
            list(read_files([tmp_path / name]))


@pytest.mark.parametrize("manifest", [pod("é"), pod("p", labels={"a": "é"}), {"a": "é"}])
def test_json_that_is_not_utf8(manifest):
    content = json.dumps(manifest, ensure_ascii=False).encode("latin-1")
    with pytest.raises(BerthError, match=r"^input: "):
        simulate(parse("input", content), Config(), "default", 0)


def test_the_command_needs_no_cluster_and_prints_little_and_only_text(tmp_path):
    (tmp_path / "config").write_text("profiles: [{schedulerName: other}]")
    (tmp_path / "nodes").write_text(json.dumps(node("n\x1b[2J", 1)))
    crowd = [pod(f"p{n}", 1, gang=f"g{n}", minimum=1, schedulerName="other", namespace="") for n in range(500)]
    arguments = ("-f", "-", tmp_path / "nodes", "--config", tmp_path / "config", "-n", "team")
    text = berth(*arguments, content=json.dumps([crowd, pods("stray", 500)]).encode()).stdout.decode()
    assert "\x1b" not in text and len(text.splitlines()) < 110
    for words in ("team gang/g0: 1 pod", r"p0 on n\x1b[2J", "469 Unschedulable", "asks for the scheduler berth"):
        assert words in text


def test_notes_that_are_not_shown_are_counted():
    orphans = [queue(f"q{n}", parent="gone") for n in range(32)]
    assert b"and 2 notes more" in berth("-f", "-", content=json.dumps([node("n"), orphans]).encode()).stdout


def test_empty_input_is_refused():
    result = berth("-f", "-")
    assert (result.returncode, result.stderr) == (1, b"berth: there are no objects in -\n")


def test_other_commands_do_not_import_the_simulation():
    code = "import sys, scheduler.cli.app; print({'yaml', 'numpy', 'scheduler.simulation'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

import pytest

from scheduler.model.config import Config, Profile
from scheduler.model.errors import BerthError
from scheduler.operator.config_file import load_config

TEXT = "profiles:\n  - schedulerName: wide\n    placement: spread\n    nodeSelector: {pool: a}\ngangTimeout: 1h30m\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path)

    return load


@pytest.mark.parametrize(
    "content", [TEXT, "---\n" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.encode("utf-8-sig"), TEXT.encode("utf-16")]
)
def test_a_file_as_people_save_it(load, content):
    assert load(content) == Config(profiles=(Profile("wide", "spread", {"pool": "a"}),), gang_timeout=5400)


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "{}\n"])
def test_an_empty_file_is_the_defaults(load, content):
    assert load(content) == Config()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("gangTimout: 5m", "unknown field `gangTimout`"),
        ("profiles: [{name: x}]", "unknown field `name` - at `$.profiles[0]`"),
        ("profiles: [{placement: tight}]", "'tight' - at `$.profiles[0].placement`"),
        ("profiles: []", "`$.profiles`"),
        ("profiles: [{}, {}]", "2 profiles have the schedulerName berth"),
        ("profiles: [{nodeSelector: {gpu: true}}]", "Expected `str`, got `bool`"),
        ("gangTimeout: 300", "a duration such as 90s"),
        ("gangTimeout: 5m\ngangTimeout: 6m", "line 2: found duplicate key"),
        ("profiles:\n\t- {}", "line 2"),
        ("[" * 5000, "config.yaml"),
        (b"\xff\x00\xfe", "config.yaml"),
        ("#" * 2**21, "at most 1 MiB"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_names_the_cause(load, content, words):
    with pytest.raises(BerthError) as raised:
        load(content)
    assert words in str(raised.value)

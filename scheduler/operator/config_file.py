import re
from pathlib import Path

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from scheduler.model.config import Config, Duration
from scheduler.model.errors import BerthError

LARGEST_FILE = 2**20
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = r"(\d+(?:\.\d+)?)(ms|h|m|s)"


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise BerthError(f"{path}: a config file may be at most 1 MiB")
        document = YAML(typ="safe", pure=True).load(content)
        return msgspec.convert({} if document is None else document, Config, dec_hook=_to_duration)
    except OSError as error:
        raise BerthError(f"cannot read {path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise BerthError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise BerthError(f"{path}: {error}") from None


def _to_duration(_: type, text: object) -> Duration:
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("Expected a duration such as 90s, 5m or 1h30m")
    return Duration(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text)))

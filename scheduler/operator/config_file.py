from pathlib import Path

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from scheduler.model.config import Config, parse_duration
from scheduler.model.errors import BerthError

LARGEST_FILE = 2**20


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise BerthError(f"{path}: a config file may be at most 1 MiB")
        document = YAML(typ="safe", pure=True).load(content)
        return msgspec.convert(
            {} if document is None else document, Config, dec_hook=lambda _, text: parse_duration(text)
        )
    except OSError as error:
        raise BerthError(f"cannot read {path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise BerthError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise BerthError(f"{path}: {error}") from None

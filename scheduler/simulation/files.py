"""Files, directories and standard input to manifests."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec

from scheduler.kube.decoding import UNREADABLE, tolerant
from scheduler.model.errors import BerthError
from scheduler.simulation.manifest import Head, Manifest, describe, read
from scheduler.simulation.yaml_documents import yaml_documents

LARGEST_FILE = 2**30
_LARGEST_FLOW_YAML = 2**20  # a larger file that begins like JSON is broken JSON, and is not parsed again
_DEEPEST_LIST = 5
_split_values = tolerant(msgspec.json.Decoder(msgspec.Raw).decode_lines)
_read_items = tolerant(msgspec.json.Decoder(list[msgspec.Raw] | None).decode)
_SUFFIXES = (".yaml", ".yml", ".json")


def read_files(paths: Iterable[Path]) -> Iterator[Manifest]:
    for path in paths:
        try:
            for file in _files_in(path) if str(path) != "-" and path.is_dir() else [path]:
                name = "standard input" if str(file) == "-" else str(file)
                yield from parse(name, _text(name, file))
        except OSError as error:
            raise BerthError(f"cannot read {error.filename or path}: {error.strerror}") from None


def parse(name: str, text: bytes) -> Iterator[Manifest]:
    try:
        if (values := _json_values(name, text)) is None:
            for raw, (line, *lines) in yaml_documents(name, text):
                yield from _unpack(f"{name}, line {line}", raw, [f"{name}, line {each}" for each in lines])
        else:
            for count, raw in enumerate(values, 1):
                yield from _unpack(f"{name}, document {count}" if len(values) > 1 else name, raw)
    except RecursionError:  # YAML's aliases can stack up to any depth
        raise BerthError(f"{name}: it is nested too deeply") from None


def _files_in(directory: Path) -> list[Path]:
    files = sorted(each for each in directory.iterdir() if each.suffix.lower() in _SUFFIXES and each.is_file())
    if not files:
        raise BerthError(f"{directory} holds no .yaml, .yml or .json file")
    return files


def _text(name: str, file: Path) -> bytes:
    """As UTF-8, which both parsers read and check. A str of a large dump would be one more copy, or four."""
    is_stdin = str(file) == "-"
    too_large = BerthError(f"{name}: a file may be at most {LARGEST_FILE >> 30} GiB; split it")
    if not is_stdin and file.stat().st_size > LARGEST_FILE:
        raise too_large
    with nullcontext(sys.stdin.buffer) if is_stdin else file.open("rb") as stream:
        content = stream.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise too_large
    try:
        return content if (encoding := json.detect_encoding(content)) == "utf-8" else content.decode(encoding).encode()
    except UnicodeError as error:
        raise BerthError(f"{name}: {error}; save the file as UTF-8") from None


def _json_values(name: str, text: bytes) -> list[msgspec.Raw] | None:
    """None if it is YAML."""
    if not re.match(rb"\s*[{\[]", text):
        return None
    try:
        return _split_values(text)
    except msgspec.DecodeError as error:
        if b"\n---" in text or (len(text) <= _LARGEST_FLOW_YAML and not name.endswith(".json")):
            return None
        offset = re.search(r"\(byte (\d+)\)", str(error))
        line = text.count(b"\n", 0, int(offset[1]) if offset else None) + 1
        raise BerthError(f"{name}, line {line}: {error}") from None


def _unpack(
    where: str, raw: msgspec.Raw, places: Sequence[str] = (), lists: tuple[Head, ...] = ()
) -> Iterator[Manifest]:
    try:
        if memoryview(raw)[0] in b"[n":  # an array, or null
            head = Head(kind="List", items=_read_items(raw))
        else:
            head = read(raw, Head)
    except UNREADABLE as error:
        raise BerthError(f"{where}: this is not a Kubernetes object: {describe(error)}") from None
    # The items of a PodList, say, do not repeat their kind.
    kind = head.kind or (lists[-1].kind.removesuffix("List") if lists else "")
    api_version = head.api_version or (lists[-1].api_version if lists and not head.kind else "")
    if kind == "List" or (kind.endswith("List") and isinstance(head.items, list)):
        if len(lists) == _DEEPEST_LIST:
            raise BerthError(f"{where}: Lists may be nested at most {_DEEPEST_LIST} deep")
        if not isinstance(head.items, list | None):
            raise BerthError(f"{where}: a List's `items` must be a list")
        for index, item in enumerate(head.items or ()):
            place = places[index] if index < len(places) else f"{where}, items[{index}]"
            yield from _unpack(place, item, (), (*lists, head))
    elif kind and api_version:
        manifest = Manifest.of(where, api_version, kind, head.metadata, raw)
        if not manifest.name and head.metadata.generate_name:
            manifest.name = f"{head.metadata.generate_name}*"
        yield manifest
    elif not re.fullmatch(rb"{\s*}", raw):
        raise BerthError(f"{where}: this object has no `{'apiVersion' if kind else 'kind'}`")

"""YAML to JSON. Built from libyaml's events, since a loader keeps no lines, has no limits and is far slower."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from scheduler.kube.decoding import DEEPEST
from scheduler.model.errors import BerthError
from scheduler.simulation.spelling import LABEL_MAPS, is_text, number

_MOST_LEVELS = 1000  # libyaml slows with the square of the depth, and newer versions stop here themselves
MOST_ALIASED = 2**25  # bytes of JSON that all the aliases in a file may stand for
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# YAML 1.1, as kubectl reads it.
_BOOLEANS = {
    spelling: value
    for value, words in ((True, "true yes on y"), (False, "false no off n"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,20}")
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,30}|0x[0-9a-fA-F]{1,16})")
_DECIMAL = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def yaml_documents(name: str, text: bytes) -> Iterator[tuple[msgspec.Raw, list[int]]]:
    """Each document, with the line that it begins on and then those of its items."""
    try:
        yield from _Builder(text).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise BerthError(f"{name}, line {line}: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise BerthError(f"{name}, line {line}: {error.reason}; is it UTF-8 text?") from None


class _Builder:
    def __init__(self, text: bytes) -> None:
        self._next: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event
        self._anchors: dict[str, Any] = {}
        self._aliased = 0
        self._lines: list[int] = []

    def documents(self) -> Iterator[tuple[msgspec.Raw, list[int]]]:
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                event = self._next()
                self._lines = [event.start_mark.line + 1]
                if (document := self._value(event, "", "", 0)) is not None:
                    yield msgspec.Raw(msgspec.json.encode(document)), self._lines

    def _value(self, event: Any, outer: str, key: str, depth: int) -> Any:
        kind, value = type(event), None
        if kind is yaml.ScalarEvent:
            if event.anchor:  # where it is used decides whether it is text
                self._anchors[event.anchor] = event
            return _scalar(event, outer, key)
        if kind is yaml.AliasEvent:
            return self._alias(event, outer, key)
        if depth >= DEEPEST:
            self._skip(depth)
            return None
        if kind is yaml.MappingStartEvent:
            value = self._mapping(key, depth + 1)
        else:
            value = self._sequence(outer, key, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _skip(self, depth: int) -> None:
        """Pass over the rest of a collection that has just begun. Berth reads nothing so deep."""
        unclosed = 1
        while unclosed:
            event = self._next()
            unclosed += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth + unclosed > _MOST_LEVELS:
                raise _refusal(event, f"the nesting depth may be at most {_MOST_LEVELS} in YAML; use JSON")

    def _mapping(self, outer: str, depth: int) -> Any:
        found: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _refusal(event, "a key must be text; if this is a template, render it first")
            if (key := event.value) in found:
                raise _refusal(event, f"the key {key[:60]!r} comes twice" + "; is a --- missing?" * (depth == 1))
            found[key] = self._value(self._next(), outer, key, depth)
            if key == "<<":
                merged = found[key] = found[key] if isinstance(found[key], list) else [found[key]]
                if not all(isinstance(each, dict) for each in merged):
                    raise _refusal(event, "<< takes a map, or a list of maps")
        if "<<" in found:  # its own keys win, and then the earlier maps'
            sources = [*reversed(found.pop("<<")), found]
            found = {key: value for each in sources for key, value in each.items()}
        if None in found.values():
            if outer in LABEL_MAPS:
                return {key: "" if value is None else value for key, value in found.items()}
            return {key: value for key, value in found.items() if value is not None}
        return found

    def _sequence(self, outer: str, key: str, depth: int) -> Any:
        found, are_items = [], (depth, key) in ((1, ""), (2, "items"))
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if (value := self._value(event, outer, key, depth)) is not None:
                if are_items:  # a dump as dicts would take many times its size
                    self._lines.append(event.start_mark.line + 1)
                    value = msgspec.Raw(msgspec.json.encode(value))
                found.append(value)
        return found

    def _alias(self, event: Any, outer: str, key: str) -> Any:
        if (value := self._anchors.get(event.anchor)) is None:
            raise _refusal(event, f"the alias *{event.anchor[:60]} has no finished anchor before it")
        if type(value) is yaml.ScalarEvent:
            value = _scalar(value, outer, key)
        self._aliased += len(msgspec.json.encode(value))
        if self._aliased > MOST_ALIASED:
            raise _refusal(event, f"a file's aliases may expand to at most {MOST_ALIASED >> 20} MiB")
        return value


def _scalar(event: Any, outer: str, key: str) -> Any:
    text: str = event.value
    if event.style or (event.tag or "").endswith(":str"):
        return text
    if text in _NULLS:
        return None
    if (text[0] not in "0123456789+-." and text not in _BOOLEANS) or is_text(outer, key):
        return text
    if _OCTAL.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return number(text) if _DECIMAL.fullmatch(text) else _BOOLEANS.get(text, text)


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

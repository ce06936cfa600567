"""Decodes JSON from the API server, which stores some that Python's parsers refuse.

It takes nesting up to 10,000 levels, and any bytes in `managedFields`. One such object would fail a whole page of a
list, so every decoder of the server's JSON comes from here.
"""

import re
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, TypeVar, TypeVarTuple

import msgspec
import numpy as np

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Data = bytes | msgspec.Raw
# What one object's values can raise on their way into the model.
UNREADABLE = (ValueError, OverflowError, RecursionError)
DEEPEST = 100  # far below anything that Berth reads

_NESTING = np.zeros(256, np.int8)
_NESTING[list(b"[{")], _NESTING[list(b"]}")] = 1, -1
# Its group is an escape that is sound. The search is quick only while the pattern begins with a plain character.
_LONE_SURROGATE = re.compile(rb"\\(?i:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)")


def tolerant(decode: Callable[[Any, *Ts], T]) -> Callable[[Data, *Ts], T]:
    """Wrap a decoder so that JSON which it cannot parse is repaired and given to it again. Other JSON costs no more."""

    def decode_or_repair(data: Data, *more: *Ts) -> T:
        try:
            return decode(data, *more)
        except msgspec.ValidationError:
            raise
        except (RecursionError, UnicodeDecodeError, msgspec.DecodeError):
            return decode(repair(data), *more)

    return decode_or_repair


def decoder(schema: type[T]) -> Callable[[Data], T]:
    return tolerant(msgspec.json.Decoder(schema).decode)


def decode_plain(data: Data) -> Any:
    """Decode to dicts and lists that are shallow enough to walk, compare and encode again."""
    return msgspec.json.decode(repair(data))


def repair(data: Data) -> msgspec.Raw:
    """Put U+FFFD in place of whatever is not Unicode, and prune."""
    text = str(data, errors="replace").encode()
    return prune(_LONE_SURROGATE.sub(lambda found: found[0] if found[1] else rb"\ufffd", text))


def prune(data: Data) -> msgspec.Raw:
    """Put null in place of whatever is nested deeper than DEEPEST."""
    text = bytes(data)
    if text.count(b"{") + text.count(b"[") <= DEEPEST:
        return msgspec.Raw(text)
    # In arrays, since a page of a list can have millions of brackets.
    codes = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    steps = _NESTING[codes]
    steps[np.logical_xor.accumulate(codes == ord('"'))] = 0  # within strings
    brackets = np.flatnonzero(steps)
    is_too_deep = np.cumsum(steps[brackets]) > DEEPEST
    crossings = brackets[np.diff(is_too_deep, prepend=False)]  # in, out, in, out
    kept = zip_longest([0, *(crossings[1::2] + 1)], crossings[::2])
    return msgspec.Raw(b"null".join(text[start:end] for start, end in kept))

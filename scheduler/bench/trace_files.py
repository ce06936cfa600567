"""Node and pod lists in the CSV format of Alibaba's 2023 GPU trace."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from scheduler.model.errors import BerthError

NODE_LIST = "openb_node_list_gpu_node.csv"
POD_LIST = "openb_pod_list_{}.csv"
_NUMBER = re.compile(r"([0-9]{1,12})(\.0{1,2})?")  # three zeros could be thousands
_MODEL = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)  # it becomes a label's value


class Room(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int


class TraceNode(NamedTuple):
    room: Room
    model: str


class TracePod(NamedTuple):
    room: Room
    models: tuple[str, ...]  # none is any


class _Row(NamedTuple):
    place: str
    cells: dict[str, str]

    def number(self, column: str) -> int:
        if not (match := _NUMBER.fullmatch(text := self.cells[column])):
            raise BerthError(f"{self.place}: {column} is {text[:40]!r}, and must be a whole number of up to 12 digits")
        return int(match[1])

    def room(self, gpu_column: str) -> Room:
        return Room(self.number("cpu_milli"), self.number("memory_mib"), self.number(gpu_column))

    def model(self, column: str, text: str) -> str:
        if text and not _MODEL.fullmatch(text):
            raise BerthError(f"{self.place}: {column} has {text[:70]!r}, and a model must be a label value such as T4")
        return text

    def models(self, column: str) -> tuple[str, ...]:
        return tuple(sorted({self.model(column, each.strip()) for each in self.cells[column].split("|")} - {""}))


def read_nodes(path: Path) -> list[TraceNode]:
    rows = _rows(path, ("cpu_milli", "memory_mib", "gpu", "model"))
    nodes = [TraceNode(row.room("gpu"), row.model("model", row.cells["model"])) for row in rows]
    if not any(node.room.gpus for node in nodes):
        raise BerthError(f"{path} has no node with a GPU")
    return nodes


def read_pods(path: Path) -> list[TracePod]:
    rows = _rows(path, ("cpu_milli", "memory_mib", "num_gpu", "gpu_spec"))
    pods = [TracePod(row.room("num_gpu"), row.models("gpu_spec")) for row in rows]
    if not any(pod.room.gpus for pod in pods):
        raise BerthError(f"{path} has no pod that asks for a GPU")
    return pods


def _rows(path: Path, columns: tuple[str, ...]) -> Iterator[_Row]:
    records = _records(path)
    place, header = next(records, (f"{path}, line 1", []))
    header = [name.lower() for name in header]
    for column in columns:
        if header.count(column) != 1:
            raise BerthError(f"{place}: expected the header, with one column named {column}")
    for place, cells in records:
        if len(cells) != len(header):
            raise BerthError(f"{place}: {len(cells)} fields, where the header has {len(header)}")
        if cells[0].lower() in ("total", "sum"):
            raise BerthError(f"{place}: this looks like a row of totals; remove it")
        yield _Row(place, dict(zip(header, cells, strict=True)))


def _records(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The lines that are not blank. Every column that is used is ASCII, so other bytes can harm only their own cell."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            first = file.readline()
            delimiter = max(",;\t", key=first.count)
            reader = csv.reader(chain([first], file), delimiter=delimiter, strict=True, skipinitialspace=True)
            for record in reader:
                place = f"{path}, line {reader.line_num}"
                if any("\0" in cell for cell in record):
                    raise BerthError(f"{place}: this is not UTF-8 text; save the file as CSV in UTF-8")
                if any(cells := [cell.strip() for cell in record]):
                    yield place, cells
    except OSError as error:
        raise BerthError(f"cannot read {path}: {error.strerror}") from None
    except csv.Error as error:
        raise BerthError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from None

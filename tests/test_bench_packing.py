"""Reading a trace, its upper bound, and the engine's packing of a small one."""

import pytest

from scheduler.bench.trace import Trace
from scheduler.bench.trace_files import Room, TraceNode, TracePod, read_pods
from scheduler.model.errors import BerthError
from tests.support.traces import DEVICE, allocate_on_engine, write_trace

HEADER = b"cpu_milli,memory_mib,num_gpu,gpu_spec\n"


@pytest.mark.parametrize("delimiter", [b",", b";", b"\t"])
def test_a_list_as_a_spreadsheet_saves_it(tmp_path, delimiter):
    content = b"\xef\xbb\xbf" + HEADER + b'\r\n500, 64,2.0,"T4|A10|T4"\r\n,,,\r\n'
    (path := tmp_path / "pods.csv").write_bytes(content.replace(b",", delimiter))
    assert read_pods(path) == [TracePod(Room(500, 64, 2), ("A10", "T4"))]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "line 1: expected the header"),
        (HEADER.replace(b"num_", b""), "line 1: expected the header, with one column named num_gpu"),
        (b"name," + HEADER + b"a,1,1,1,\nTotal,1,1,1,\n", "line 3: this looks like a row of totals"),
        (HEADER.decode().encode("utf-16"), "line 1: this is not UTF-8"),
        (HEADER, "has no pod"),
        (HEADER + b"1,1,1,\n1,1\n", "line 3: 2 fields"),
        (HEADER + b"1,1,-1,\n", "line 2: num_gpu is '-1'"),
        (HEADER + b"12.000,1,1,\n", "line 2: cpu_milli is '12.000'"),
        (HEADER + b"1,1,1,a b\n", "line 2: gpu_spec has 'a b'"),
        (HEADER + b'1,1,1,"T4\n', "line 2: not valid CSV"),
    ],
)
def test_a_bad_list_is_named_with_its_line_and_cause(tmp_path, content, words):
    (path := tmp_path / "pods.csv").write_bytes(content)
    with pytest.raises(BerthError, match=f"pods.csv,? {words}"):
        read_pods(path)


def test_the_upper_bound_moves_pods_that_have_a_choice():
    one = Room(1, 1, 1)
    pods = [TracePod(one, tuple(models)) for models in ("ab", "bc", "a", "a", "z")]
    trace = Trace({model: TraceNode(one, model) for model in "abcd"}, dict(zip("12345", pods, strict=True)), DEVICE)
    assert trace.upper_bound() == 3


def test_the_order_of_nodes_changes_nothing(tmp_path):
    write_trace(tmp_path, 2)
    trace = Trace.read(tmp_path, "default", 1, DEVICE)
    allocation = allocate_on_engine(trace, one_at_a_time=False)
    trace.nodes = dict(reversed(trace.nodes.items()))
    assert allocate_on_engine(trace, one_at_a_time=False) == allocation
    assert 0 < allocation.gpus <= trace.upper_bound()

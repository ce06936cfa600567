import pytest
from prometheus_client import CollectorRegistry, Histogram

from scheduler.bench.report import caveats, result_table
from scheduler.bench.results import Entry, Result, RunResult, read_result
from scheduler.bench.statistics import delays_of, latency_of, medians_of, throughput_of
from scheduler.bench.workloads import Workload
from scheduler.cli.text import to_json
from scheduler.model.errors import BerthError


def result_of(**rates):
    entries = [
        Entry.of(name, [RunResult("1", {"Pods/s": rate}, throughput_of([0, 1 / rate], 0.001)) for rate in runs])
        for name, runs in rates.items()
    ]
    return Result("today", "here", Workload(5, 100, 1, 1), 0.001, entries)


def test_throughput_leaves_out_the_final_partial_interval():
    rates = [10] * 2 + [20] * 16 + [0, 4]
    times = [100 + second + (n + 0.5) / rate for second, rate in enumerate(rates) for n in range(rate)]
    throughput = throughput_of([100, *times, 120.25], 1)
    assert throughput.series == rates
    assert (throughput.first_intervals, throughput.last_intervals, throughput.average) == (10, 2, 17.2)
    assert (throughput.percentiles["p50"], throughput.overall) == (20, 345 / 20.25)


def test_a_run_shorter_than_an_interval_has_no_series():
    throughput = throughput_of([0, 0.25, 0.5], 1)
    assert (throughput.overall, throughput.series, throughput.average, throughput.percentiles) == (4, [], None, {})


def test_percentiles_are_interpolated_across_all_series_of_a_histogram():
    histogram = Histogram("h", "", ["result"], buckets=[1, 2, 4, 8], registry=CollectorRegistry())
    for result, value, count in [("a", 0.5, 10), ("a", 3, 30), ("b", 3, 50), ("b", 100, 10)]:
        for _ in range(count):
            histogram.labels(result).observe(value)
    latency = latency_of(each for each in histogram.collect()[0].samples if each.name == "h_bucket")
    assert (latency.count, latency.percentiles["p50"], latency.percentiles["p99"]) == (100, 3, 8)
    assert latency.outside_buckets == 0.2


def test_a_percentile_does_not_run_on_through_empty_buckets():
    histogram = Histogram("h", "", buckets=[1, 2, 4, 8], registry=CollectorRegistry())
    for value in [2] * 99 + [8]:
        histogram.observe(value)
    assert latency_of(each for each in histogram.collect()[0].samples if "le" in each.labels).percentiles["p99"] == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [("", "not a result"), ('{"date": 1}', r"\$\.date"), ("[" * 10**5, "not a result")],
    ids=range(3),
)
def test_a_bad_result_file_names_the_cause(tmp_path, content, words):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(BerthError, match=words):
        read_result(tmp_path / "r.json")


def test_each_figure_has_its_own_median_over_the_runs_that_have_it():
    assert medians_of([{"a": 1, "b": 30}, {"a": 9, "b": 10, "c": 4}, {"a": 2, "b": 11}]) == {"a": 2, "b": 11, "c": 4}


@pytest.mark.parametrize(("rates", "median"), [([8, 2, 4], 4), ([8, 2], 2), ([8], 8)])
def test_the_chart_is_of_the_median_run(rates, median):
    assert result_of(berth=rates).entries[0].median_run().throughput.overall == median


def test_delays_pair_moments_by_name_and_ignore_earlier_pods():
    began = {f"pod-{n}": 1000 + n for n in range(101)}
    ended = {"earlier": 0, **{name: began[name] + n for n, name in enumerate(reversed(began))}}
    assert delays_of(began, ended) == {"p50": 50, "p99": 99}


def test_the_table_compares_medians_with_the_other_contenders_and_an_earlier_result():
    result = result_of(berth=[10, 60, 90], other=[20, 20, 99], ceiling=[80, 80, 80])
    table = result_table(result, result_of(other=[1], berth=[40]))
    assert [column.header for column in table.columns][1:] == [
        "berth",
        "other",
        "ratio",
        "ceiling",
        "share",
        "earlier",
        "change",
    ]
    assert [next(column.cells) for column in table.columns][1:] == ["60", "20", "3.00", "80", "75%", "40", "+50%"]


def test_an_earlier_result_without_the_contender_is_pointed_out():
    assert list(caveats(result_of(berth=[1]), result_of(ceiling=[1]))) == [
        "The earlier result has no figures of berth."
    ]


def test_a_result_reads_back_with_every_run(tmp_path):
    result = result_of(berth=[1, 2, 4])
    (tmp_path / "r.json").write_text(to_json(result))
    assert read_result(tmp_path / "r.json") == result


def test_a_file_of_single_measurements_reads_as_one_run_each(tmp_path):
    measurement = {
        "scheduler": "berth",
        "version": "0.1.0",
        "throughput": throughput_of([0, 0.25], 1),
        "latencies": {},
        "secondsToFirstBind": 1,
        "secondsToLastEvent": 2,
        "scheduledEvents": 100,
        "cpuMsPerPod": 3,
        "peakMemoryMib": 140,
    }
    old = {"date": "", "machine": "", "workload": Workload(5, 100, 1, 1), "intervalSeconds": 1}
    (tmp_path / "r.json").write_text(to_json(old | {"measurements": [measurement]}))
    medians = read_result(tmp_path / "r.json").entry("berth").medians
    assert (medians["Pods/s, first bind to last"], medians["CPU per pod, ms"]) == (4, 3)

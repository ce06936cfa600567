import pytest
from prometheus_client import CollectorRegistry, Histogram

from scheduler.bench.results import latency_of, read_result, throughput_of
from scheduler.model.errors import BerthError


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

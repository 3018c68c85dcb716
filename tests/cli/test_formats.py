"""A trace of each released format opens, whole, and can be added to. Never remake these files."""

import gzip
import json
from pathlib import Path

import pytest
from product import ROOT, WORKER, cli, exported, pick, record, rows, view


@pytest.fixture(params=[1])
def expected_lines(request):
    data = ROOT / f"tests/data/format-{request.param}"
    Path("trace.db").write_bytes(gzip.decompress(data.with_suffix(".db.gz").read_bytes()))
    return [json.loads(line) for line in data.with_suffix(".jsonl").read_text().splitlines()]


def test_an_old_trace_is_whole(expected_lines):
    assert repr(exported("trace.db")) == repr(expected_lines)
    info = view("info", "trace.db")
    assert pick([info], "events", "spans", "gauges", "dropped", "skipped_lines") == [
        (10, 4, 1, 3, 1)
    ]
    assert rows("SELECT request_id, duration_ns FROM intervals") == [("r3", 4_000_000)]
    assert pick(view("hops", "trace.db"), "count") == [(1,), (1,)]


def test_an_old_trace_gains_a_run(expected_lines):
    record(WORKER, "every_call")
    assert len(exported("trace.db")) == len(expected_lines) + 9
    assert rows("SELECT count(*) FROM hops") == [(4,)]
    assert "in 3 runs" in cli("report", "trace.db").stdout

"""The programs in docs/examples."""

import sys

from product import BUILD, ROOT, pick, record, view


def test_the_pipeline_has_whole_requests_and_both_kinds_of_hop():
    assert "60 requests" in record(sys.executable, ROOT / "docs/examples/pipeline.py").stdout
    report = view("report", "trace.db")
    assert report["notes"] == []
    assert report["end_to_end"]["count"] == 60
    chunks = next(row["count"] for row in report["span_breakdown"] if row["name"] == "render")
    assert sorted(pick(report["hop_breakdown"], "src", "dst", "kind", "count", "early")) == [
        ("acoustic", "vocoder", "stream_chunk", chunks, 0),
        ("coordinator", "frontend", "payload", 60, 0),
        ("frontend", "acoustic", "payload", 60, 0),
        ("vocoder", "coordinator", "stream_chunk", chunks, 0),
    ]


def test_the_c_example_streams_between_two_processes():
    record(BUILD / "tests/two_stages")
    assert pick(view("hops", "trace.db"), "src", "dst", "count") == [("producer", "consumer", 8)]
    assert pick(view("spans", "trace.db"), "name", "items") == [("search", 4000)]

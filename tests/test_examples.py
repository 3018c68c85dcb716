"""The programs in docs/examples."""

import re
import sys

from product import BUILD, ROOT, pick, record, run, view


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


def test_the_served_stages_record_themselves_between_start_and_stop():
    run(sys.executable, ROOT / "docs/examples/served_stages.py", "events")
    report = view("report", "events")
    assert (report["request_count"], report["end_to_end"]["count"]) == (20, 20)
    assert pick(report["hop_breakdown"], "count", "unmatched") == [(20, 0)] * 3


def test_the_c_example_streams_between_two_processes():
    record(BUILD / "tests/two_stages")
    assert pick(view("hops", "trace.db"), "src", "dst", "count") == [("producer", "consumer", 8)]
    assert pick(view("spans", "trace.db"), "name", "items") == [("search", 4000)]


def test_the_speech_example_logs_what_the_view_shows():
    logged = record(sys.executable, ROOT / "docs/examples/speech.py").stderr
    found = view("rtf", "trace.db", "--show=requests", "--request=utterance-1")
    assert pick(found, "name", "count", "items", "audio_s") == [
        ("LLM", 10, 120, 0.8),
        ("vocoder", 10, 10, 0.8),
        ("total", 20, 130, 0.8),
    ]
    rtf = re.search(r"request_id=utterance-1 stage=LLM seconds=\S+ count=120 rtf=(\S+)", logged)[1]
    assert 0.075 <= float(rtf) <= found[0]["rtf"] + 1e-3  # the span lies around the timer


def test_the_video_example_has_its_phases():
    record(sys.executable, ROOT / "docs/examples/video.py")
    assert dict(pick(view("frames", "trace.db", "--warmup=5"), "phase", "count")) == {
        **dict.fromkeys(["decode", "postprocess", "total"], 40),
        "keyframe": 4,
        "propagation": 36,
    }
    (summary,) = view("frames", "trace.db", "--warmup=5", "--show=summary")
    assert pick([summary], "resolution", "detections", "gpu_peak_memory_mb") == [
        ("1280x720", 2.5, None)
    ]
    assert pick(view("frames", "trace.db", "--show=once"), "phase") == [("model_load",)]


def test_the_omni_example_shows_its_stall_and_its_failure():
    record(sys.executable, ROOT / "docs/examples/omni.py")
    summary = dict(pick(view("workload", "trace.db"), "field", "value"))
    assert pick([summary], "e2e_requests", "e2e_total_tokens", "failed_stage_error") == [
        (6, 312, 1)
    ]
    stalled = dict(pick(view("workload", "trace.db", "--request=req-3"), "field", "vocoder[0]"))
    assert stalled["audio_duration_s"] == 0.4
    assert stalled["max_chunk_gap_ms"] / 1000 - 0.3 <= stalled["audio_underrun_s"]
    assert pick(view("workload", "trace.db", "--show=transfers"), "total_bytes") == [(6 << 16,)]


def test_the_pools_example_throttles_each_rank():
    record(sys.executable, ROOT / "docs/examples/pools.py")
    assert pick(view("pools", "trace.db"), "tp_rank", "pool", "capacity", "peak_usage") == [
        (rank, *pool) for rank in range(2) for pool in (("full", 10000, 0.816), ("mamba", 16, 0.75))
    ]

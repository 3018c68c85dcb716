"""The frames and rtf views, against figures worked out here."""

import csv
import itertools
import random
import statistics

import pytest
from product import cli, event, pick, span, view, write_events


def gauge(name, at_ms, value, **more):
    return {**event(name, at_ms, request=None, **more), "type": "gauge", "value": value}


@pytest.fixture
def video():
    """Writes 105 frames, and returns each one's phases in milliseconds."""
    rng, ids, frames = random.Random(5), itertools.count(1), []
    lines = [
        span("model_load", -900, 800, id=next(ids)),
        span("elsewhere", 0, 1, id=next(ids), stage="b"),
    ]
    for index in range(105):
        at, parent = index * 100, next(ids)
        phases = {"decode": rng.randint(1, 9), "gpu": rng.randint(10, 30)}
        if index % 10 == 0:
            phases["keyframe"] = rng.randint(20, 40)
        frames.append({**phases, "total": sum(phases.values()) + 2})
        lines.append(
            span("frame", at, frames[-1]["total"], id=parent, items=index % 4, index=index)
        )
        for name, length in phases.items():
            for part in (0.25, 0.75):  # a phase may come more than once in a frame
                lines.append(span(name, at, length * part, id=next(ids), parent=parent))
                lines.append(span("inner", at, 0.1, id=next(ids), parent=lines[-1]["span_id"]))
                at += length * part
    lines += [
        span("frame", 20_000, 1, id=next(ids), exception="ValueError"),
        span("frame", 20_100, None, id=next(ids)),
        event("video", -1000, request=None, model="detr", mode="detection", source_fps=29.97),
        *(gauge("gpu_peak_memory_mb", n, size) for n, size in enumerate([700.04, 900.06, 800])),
        *(gauge("gpu_allocated_mb", n, size) for n, size in enumerate([600, 512.5])),
    ]
    write_events(lines)
    return frames[5:]


def test_phases_match_statistics_worked_out_by_hand(video):
    found = view("frames", "events.jsonl", "--warmup=5", "--percentile=rank")
    assert pick(found, "phase") == [("decode",), ("gpu",), ("keyframe",), ("total",)]
    for row in found:
        samples = sorted(frame[row["phase"]] for frame in video if row["phase"] in frame)
        ranks = [samples[int(len(samples) * q)] for q in (0.5, 0.95, 0.99)]
        keys = ("count", "min_ms", "max_ms", "avg_ms", "std_ms", "p50_ms", "p95_ms", "p99_ms")
        assert pick([row], *keys)[0] == pytest.approx(
            (
                len(samples),
                samples[0],
                samples[-1],
                statistics.mean(samples),
                statistics.stdev(samples),
                *ranks,
            ),
            abs=1e-5,
        )


def test_the_summary_has_the_rate_and_what_was_left_out(video):
    assert view("frames", "events.jsonl", "--warmup=5", "--show=summary") == [
        {
            **{"run_id": "run", "stage": "a", "model": "detr", "mode": "detection"},
            **{"resolution": None, "source_fps": 29.97, "frames": 100, "detections": 1.5},
            "fps": pytest.approx(
                1000 / statistics.mean(frame["total"] for frame in video), abs=1e-3
            ),
            **{"gpu_peak_memory_mb": 900.1, "gpu_allocated_mb": 512.5},
            **{"warmup": 5, "failed": 1, "unfinished": 1},
        }
    ]
    once = view("frames", "events.jsonl", "--warmup=5", "--show=once")
    assert pick(once, "phase", "total_ms", "std_ms") == [("model_load", 800, None)]


def test_each_frame_is_listed_in_csv(video):
    output = cli("frames", "events.jsonl", "--warmup=5", "--show=frames", "--format=csv").stdout
    assert [
        (int(row["frame"]), row["phase"], float(row["duration_ms"]))
        for row in csv.DictReader(output.splitlines())
    ] == [(index, *phase) for index, frame in enumerate(video, 5) for phase in frame.items()]


def test_an_opaque_model_has_only_a_total_and_each_process_warms_up():
    write_events(
        span("frame", n, 10 * pid + n, id=10 * pid + n, pid=pid) for pid in (1, 2) for n in range(3)
    )
    found = view("frames", "events.jsonl", "--warmup=1", "--by=pid")
    assert pick(found, "pid", "phase", "avg_ms") == [(1, "total", 11.5), (2, "total", 21.5)]
    (summary,) = view("frames", "events.jsonl", "--warmup=9", "--show=summary")
    assert pick([summary], "frames", "fps", "detections") == [(0, None, None)]


def test_each_model_and_stage_has_its_own_figures_and_warmup():
    def frames(at, length, stage="a"):
        return [
            span("frame", at + n, length if n else 99, id=at + n, stage=stage) for n in range(3)
        ]

    write_events(
        [
            event("video", 0, request=None, model="detr", mode="detection"),
            *frames(10, 8),
            event("video", 15, request=None, resolution="2x1", source_fps=float("nan")),
            event("video", 20, request=None, model="yolo"),
            *frames(30, 4),
            *frames(40, 2, "b"),
        ]
    )
    found = view("frames", "events.jsonl", "--warmup=1", "--show=summary")
    assert pick(found, "stage", "model", "mode", "resolution", "source_fps", "fps") == [
        ("a", "detr", "detection", "2x1", None, 125),
        ("a", "yolo", None, None, None, 250),
        ("b", None, None, None, None, 500),
    ]
    assert pick(view("frames", "events.jsonl"), "model") == [("detr",), ("yolo",), (None,)]
    assert "null" not in cli("frames", "events.jsonl").stdout


@pytest.fixture
def speech():
    return write_events(
        [
            span("llm", 0, 300, id=1, items=10, requests=["a"]),
            span(" LLM ", 400, 200, id=2, items=5, requests=["a"]),
            span("Vocoder", 700, 100, id=3, requests=["a", "b"], pid=2),
            span("tokenize", 0, 50, id=4, requests=["a"]),
            event("workload", 800, request="a", audio_duration_s=1.0),
            event("workload", 900, request="a", audio_duration_s=2.0),
            span("LLM", 0, 400, id=5, items=8, requests=["b"]),
            event("workload", 900, request="b", audio_duration_s=0.5, request_name="named"),
            span("LLM", 0, 1000, id=6, items=1, requests=["silent"]),
            span("LLM", 0, 100, id=7, items=1, requests=["empty"]),
            event("workload", 900, request="empty", audio_duration_s=0),
            span("FM", 0, None, id=8, requests=["silent"]),
            event("workload", 900, request="silent", audio_duration_s="long"),
        ]
    )


def test_rtf_of_each_request(speech):
    found = view("rtf", speech, "--show=requests")
    assert pick(found, "request_id", "name", "count", "items", "seconds", "audio_s", "rtf") == [
        ("a", "LLM", 2, 15, 0.5, 2.0, 0.25),
        ("a", "vocoder", 1, None, 0.1, 2.0, 0.05),
        ("a", "total", 3, 15, 0.6, 2.0, 0.3),
        ("named", "LLM", 1, 8, 0.4, 0.5, 0.8),
        ("named", "vocoder", 1, None, 0.1, 0.5, 0.2),
        ("named", "total", 2, 8, 0.5, 0.5, 1.0),
        ("silent", "FM", 0, None, 0, None, None),
        ("silent", "LLM", 1, 1, 1.0, None, None),
        ("silent", "total", 1, 1, 1.0, None, None),
        ("empty", "LLM", 1, 1, 0.1, 0, None),
        ("empty", "total", 1, 1, 0.1, 0, None),
    ]


def test_a_request_is_found_by_the_name_that_is_shown(speech):
    assert pick(view("rtf", speech, "--request=named"), "name", "rtf")[0] == ("LLM", 0.8)
    assert "there is no request 'nameless'" in cli("rtf", speech, "--request=nameless").stderr


def test_overall_a_batch_counts_once_and_time_without_audio_is_in_no_rtf(speech):
    assert pick(view("rtf", speech), "name", "seconds", "audio_s", "rtf", "unfinished") == [
        ("FM", 0, 2.5, None, 1),
        ("LLM", 2.0, 2.5, 0.36, 0),
        ("vocoder", 0.1, 2.5, 0.04, 0),
        ("total", 2.1, 2.5, 0.4, 1),
    ]
    assert "1.100 of the 2.100 seconds are in no request with an audio" in cli("rtf", speech).stderr
    by_pid = view("rtf", speech, "--by=pid", "--names=TOKENIZE, vocoder")
    assert [row for row in pick(by_pid, "pid", "name", "rtf") if row[1] != "total"] == [
        (1, "TOKENIZE", 0.025),
        (2, "vocoder", 0.04),
    ]


def test_a_request_id_that_is_used_again_adds_its_lengths():
    lines = [
        line
        for n in range(2)
        for line in (
            event("request_admission", n * 1000),
            span("LLM", n * 1000, 300, id=n + 1, requests=["r"]),
            event("workload", n * 1000 + 500, audio_duration_s=1 + n),
        )
    ]
    assert pick(view("rtf", write_events(lines)), "audio_s", "rtf")[0] == (3, 0.2)


@pytest.mark.parametrize(
    ("command", "hint"),
    [("rtf", "--names"), ("frames", "hoptrace.frame"), ("loader", "instrument")],
)
def test_a_trace_without_such_spans_gets_a_hint(command, hint):
    path = write_events([event("e", 0)])
    assert view(command, path) == []
    assert hint in cli(command, path).stderr
    assert "--show takes" in cli(command, path, "--show=all", status=2).stderr

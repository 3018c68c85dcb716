"""The workload view, against figures that are worked out here."""

import csv
import io
import itertools
import random
import statistics

import pytest
from product import cli, event, pick, view, write_events


def figures(events, *options):
    """From (stage, field) to the value, for one request."""
    found = view("workload", write_events(events), "--show=requests", *options)
    values = {(row["stage"], row["field"]): row["value"] for row in found}
    assert len(values) == len(found)
    return values


def of_mark(**fields):
    return {field: value for (_, field), value in figures([event("workload", 0, **fields)]).items()}


def summary(events, *options):
    return dict(pick(view("workload", write_events(events), *options), "field", "value"))


def chunk(number, sent_ms, received_ms, src="voice", dst="client", **fields):
    sent = event(
        "stage_stream_chunk_sent", sent_ms or 0, src, to_stage=dst, chunk_id=number, **fields
    )
    received = event(
        "stage_stream_chunk_received", received_ms or 0, dst, pid=2, from_stage=src, chunk_id=number
    )
    return [each for each, at in ((sent, sent_ms), (received, received_ms)) if at is not None]


def test_tokens_and_their_rate():
    assert of_mark(
        num_tokens_in=7, num_tokens_out=80, stage_gen_time_ms=250, queue_wait_ms=3.5
    ) == {
        "num_tokens_in": 7,
        "num_tokens_out": 80,
        "stage_gen_time_ms": 250,
        "tokens_per_s": 320,
        "queue_wait_ms": 3.5,
        "e2e_total_tokens": 87,
    }


@pytest.mark.parametrize("time", [{}, {"stage_gen_time_ms": 0}, {"stage_gen_time_ms": None}])
def test_a_rate_without_a_time_is_absent(time):
    assert "tokens_per_s" not in of_mark(num_tokens_out=80, **time)


@pytest.mark.parametrize(
    ("fields", "rate"),
    [
        ({}, 24000),
        ({"sr": 8000}, 8000),
        ({"sr": 8000, "sampling_rate": 12000}, 12000),
        ({"sample_rate": 16000, "sampling_rate": 12000}, 16000),
        ({"sample_rate": 16000, "audio_sample_rate": 32000}, 32000),
        ({"output_sample_rate": 48000, "audio_sample_rate": 32000}, 48000),
        ({"output_sample_rate": 0, "audio_sample_rate": None, "sr": 8000}, 8000),
        ({"sr": [0, [16000]]}, 16000),
        ({"sr": "16000"}, 16000),
        ({"sr": 16000.9}, 16000),
    ],
)
def test_audio_lasts_its_frames_over_the_first_sample_rate(fields, rate):
    assert of_mark(audio_generated_frames=96000, stage_gen_time_ms=500, **fields) == {
        "stage_gen_time_ms": 500,
        "audio_generated_frames": 96000,
        "audio_duration_s": 96000 / rate,
        "audio_rtf": pytest.approx(0.5 * rate / 96000),
    }


def test_rtf_takes_the_same_length():
    events = [
        event("workload", 0, audio_generated_frames=8000),
        event("workload", 1, sr=16000),
        {**event("LLM", 0), "type": "span", "span_id": 1, "duration_ns": 10**8},
    ]
    assert pick(view("rtf", write_events(events)), "audio_s", "rtf")[0] == (0.5, 0.2)


@pytest.mark.parametrize(
    ("fields", "skipped"),
    [
        ({"output_unit_type": "audio"}, 1),
        ({"audio_generated_frames": 0}, 1),
        ({"audio_duration_s": 0}, 1),
        ({"output_unit_type": "text", "audio_generated_frames": 0, "audio_duration_s": 0}, None),
        ({"audio_duration_s": 0, "audio_generated_frames": 10}, None),
        ({}, None),
    ],
)
def test_only_an_audio_stage_without_audio_is_skipped(fields, skipped):
    assert of_mark(stage_gen_time_ms=1, **fields).get("audio_skipped") == skipped


def test_diffusion():
    times = {
        "preprocess_time_s": 0.1,
        "diffusion_engine_exec_time_s": 5,
        "forward_time_s": 4,
        "vae_decode_time_s": 0.5,
        "kv_recv_time_s": 0.02,
        "postprocess_time_s": 0.3,
    }
    nested = {**times, "num_inference_steps": 20, "scheduler_num_waiting_reqs": -2}
    image = {"output_unit_type": "image", "output_unit_count": 2, "image_pixels": 2 << 20}
    common = {
        **times,
        "num_inference_steps": 20,
        "diffusion_exec_per_step_s": 0.25,
        "scheduler_num_waiting_reqs": 0,
    }
    assert of_mark(num_inference_steps=0, diffusion_metrics=nested, **image) == {
        **common,
        "denoise_step_latency_s": 0.2,
        "image_count": 2,
        "image_pixels": 2 << 20,
    }
    assert of_mark(**nested, output_unit_type="video", video_frames=81) == {
        **common,
        "video_frames": 81,
    }
    assert (
        of_mark(num_inference_steps=10, diffusion_metrics=nested)["diffusion_exec_per_step_s"]
        == 0.5
    )
    assert of_mark(diffusion_engine_exec_time_s=5) == {"diffusion_engine_exec_time_s": 5}


def test_stage_durations_add_up_by_their_suffix():
    durations = {"A.diffuse": 1, "B.diffuse": 0.5, "A.vae.decode": 0.25, "A.vae.encode": 9}
    assert of_mark(stage_durations=durations, pipeline_timings={"queue_wait_ms": 4}) == {
        "forward_time_s": 1.5,
        "vae_decode_time_s": 0.25,
        "queue_wait_ms": 4,
    }


def test_a_later_mark_revises_and_events_stand_in_for_missing_times():
    assert figures(
        [
            event("stage_input_received", 0),
            event("scheduler_queue_enter", 1),
            event("scheduler_prefill_start", 4),
            event("workload", 5, num_tokens_in=3, num_tokens_out=10),
            event("workload", 6, num_tokens_out=40),
            event("stage_complete", 20),
            event("stage_input_received", 20, "b"),
            event("workload", 21, "b", stage_gen_time_ms=2, num_tokens_in=40, num_tokens_out=4),
            event("stage_complete", 30, "b"),
        ]
    ) == {
        ("a", "stage_in_queue_ms"): 3,
        ("a", "stage_gen_time_ms"): 20,
        ("a", "num_tokens_in"): 3,
        ("a", "num_tokens_out"): 40,
        ("a", "tokens_per_s"): 2000,
        ("b", "stage_gen_time_ms"): 2,
        ("b", "num_tokens_in"): 40,
        ("b", "num_tokens_out"): 4,
        ("b", "tokens_per_s"): 2000,
        (None, "e2e_total_tokens"): 47,
    }


@pytest.mark.parametrize(
    "wrong", ["many", -1, float("nan"), float("inf"), True, [3], {"__tensor_summary__": True}]
)
def test_a_wrong_value_is_named_and_left_out(wrong):
    path = write_events([event("workload", 0, num_tokens_out=wrong, queue_wait_ms=1)])
    assert (
        "left out 1 value that a field cannot have, such as num_tokens_out="
        in cli("workload", path).stderr
    )
    assert pick(view("workload", path, "--show=stages"), "field") == [("queue_wait_ms",)]


def test_a_sample_rate_that_is_a_tensor_is_not_read_from_its_shape():
    rate = {"__tensor_summary__": True, "shape": [1], "dtype": "torch.int64"}
    for given in (rate, [rate]):
        path = write_events([event("workload", 0, audio_frames=24000, sr=given)])
        assert "such as sr=" in cli("workload", path).stderr
        assert of_mark(audio_frames=24000, sr=given)["audio_duration_s"] == 1


def test_failures_have_one_of_four_reasons():
    endings = {
        "fine": event("terminal_response", 10, success=True),
        "abort": event("workload", 10, failure_reason="client_abort"),
        "gone": event("terminal_response", 10, success=False, failure_reason="client_disconnect"),
        "error": event("workload", 10, failure_reason="stage_error"),
        "odd": event("workload", 10, failure_reason="CUDA out of memory"),
        "silent": event("terminal_response", 40, success=0),
        "running": event("workload", 10, failure_reason=False),
    }
    events = [event("request_admission", 0, request=name) for name in endings]
    events += [{**ending, "request_id": name} for name, ending in endings.items()]
    events += [event("terminal_response", 11, request="error")]
    assert summary(events) == {
        "e2e_requests": 6,
        "unfinished_requests": 1,
        "e2e_wall_time_ms": 40,
        "e2e_avg_time_per_request_ms": pytest.approx(40 / 6),
        "e2e_total_tokens": None,
        "e2e_avg_tokens_per_s": None,
        "failed_client_abort": 1,
        "failed_client_disconnect": 1,
        "failed_stage_error": 1,
        "failed_unknown": 2,
    }


def test_transfers_have_bytes_and_bandwidth():
    events = []
    for request, size, flight_ms in (("x", 1_000_000, 5), ("y", 3_000_000, 45), ("lost", 8, None)):
        events += [
            event("stage_hop_sent", 0, request=request, to_stage="b", size_bytes=size, tx_time_ms=2)
        ]
        if flight_ms:
            events += [
                event(
                    "stage_input_received",
                    flight_ms,
                    "b",
                    request,
                    from_stage="a",
                    rx_decode_time_ms=3,
                )
            ]
    assert view("workload", write_events(events), "--show=transfers") == [
        {
            **{"src": "a", "replica": None, "dst": "b", "dst_replica": None, "kind": "payload"},
            **{"count": 3, "total_bytes": 4_000_008, "avg_bytes": 1_333_336},
            **{"tx_ms": 2, "in_flight_ms": 25, "rx_ms": 3, "mbps": pytest.approx(32 / 0.06)},
        }
    ]
    assert figures(events, "--request=x")["a", "transfer_mbps"] == 800


def stream_figures(events):
    found = view(
        "workload", write_events([event("request_admission", 0, "client"), *events]), "--request=r"
    )
    return {row["field"]: row["voice"] for row in found}


@pytest.mark.parametrize("seed", range(5))
def test_underrun_is_what_a_simulated_player_waits(seed):
    chance = random.Random(seed)
    arrivals = sorted(chance.sample(range(10, 1500), 12))
    frames = [chance.choice([160, 1600, 3200]) for _ in arrivals]
    playing_until = arrivals[0]
    stalled_ms = 0
    for arrival, count in zip(arrivals, frames, strict=True):
        stalled_ms += max(arrival - playing_until, 0)
        playing_until = max(playing_until, arrival) + count / 16
    events = [event("workload", 2000, "voice", sample_rate=16000, stage_gen_time_ms=1000)]
    for number, (arrival, count) in enumerate(zip(arrivals, frames, strict=True)):
        events += chunk(number, arrival - 5, arrival, audio_frames=count)
    chance.shuffle(events)
    gaps = [later - earlier for earlier, later in itertools.pairwise(arrivals)]
    assert stream_figures(events) == pytest.approx(
        {
            "stage_gen_time_ms": 1000,
            "audio_generated_frames": sum(frames),
            "audio_duration_s": sum(frames) / 16000,
            "audio_rtf": 16000 / sum(frames),
            "first_chunk_ms": arrivals[0],
            "avg_chunk_gap_ms": statistics.mean(gaps),
            "max_chunk_gap_ms": max(gaps),
            "audio_underrun_s": stalled_ms / 1000,
            "audio_continuity_ok": int(stalled_ms <= 100),
        }
    )


@pytest.mark.parametrize(("second_ms", "continuous"), [(410, 1), (410.001, 0)])
def test_a_stream_is_continuous_up_to_100_ms(second_ms, continuous):
    events = chunk(0, 0, 10, audio_duration_s=0.3) + chunk(1, 20, second_ms, audio_duration_s=0.3)
    assert stream_figures(events)["audio_continuity_ok"] == continuous


def test_streams_with_an_end_or_a_length_missing():
    only_sent = chunk(0, 10, None, audio_duration_s=0.1) + chunk(1, 410, None, audio_duration_s=1)
    assert stream_figures(only_sent)["audio_underrun_s"] == pytest.approx(0.3)
    one_lost = chunk(0, 10, 20) + chunk(1, 30, None) + chunk(2, 40, 70)
    assert stream_figures(one_lost) == {
        "first_chunk_ms": 20,
        "avg_chunk_gap_ms": 50,
        "max_chunk_gap_ms": 50,
    }


def test_modalities_are_streams_of_their_own():
    events = chunk(0, 1, 2, modality="text") + chunk(1, 3, 9, modality="audio")
    found = view("workload", write_events(events), "--show=stages")
    assert pick(found, "field", "detail", "max") == [
        ("first_chunk_ms", "audio", 8),
        ("first_chunk_ms", "text", 1),
    ]


def test_the_replica_that_a_mark_names_is_that_of_the_stages_events_too():
    events = [
        event("stage_input_received", 0, "voice"),
        event("workload", 1, "voice", output_unit_type="audio"),
        *chunk(0, 2, 3, audio_frames=16000, tx_time_ms=1),
        event("workload", 4, "voice", pid=9, replica_id=0, sr=16000),
        event("stage_complete", 100, "voice"),
    ]
    found = view("workload", write_events(events), "--request=r")
    assert list(found[0]) == ["field", "dst", "detail", "voice[0]"]
    assert dict(pick(found, "field", "voice[0]"))["audio_rtf"] == 0.1
    assert pick(view("workload", "events.jsonl", "--show=transfers"), "count", "total_bytes") == [
        (1, None)
    ]


def test_statistics_by_stage_and_replica():
    chance = random.Random(1)
    waits = {replica: [chance.uniform(0, 50) for _ in range(40)] for replica in (2, 10)}
    events = [
        event(
            "workload",
            number,
            request=f"{replica}-{number}",
            pid=replica,
            replica_id=replica,
            queue_wait_ms=wait,
        )
        for replica, values in waits.items()
        for number, wait in enumerate(values)
    ]
    found = view("workload", write_events(events), "--show=stages", "--by=pid")
    assert pick(found, "replica", "pid", "count") == [(2, 2, 40), (10, 10, 40)]
    for row, values in zip(found, waits.values(), strict=True):
        cuts = statistics.quantiles(values, n=100, method="inclusive")
        assert pick([row], "total", "avg", "p50", "p95", "p99", "max")[0] == pytest.approx(
            (sum(values), statistics.mean(values), cuts[49], cuts[94], cuts[98], max(values))
        )


def test_one_request_has_a_column_for_each_stage_replica_and_occurrence():
    events = [
        event("request_admission", 0),
        event("workload", 1, "field", num_tokens_out=1),
        event("workload", 2, "=a", replica_id=1, num_tokens_out=2),
        event("request_admission", 3),
        event("workload", 4, "=a", replica_id=1, num_tokens_out=4),
        event("workload", 4, request="other", num_tokens_out=8),
    ]
    printed = cli("workload", write_events(events), "--request=r", "--format=csv").stdout
    assert list(csv.reader(io.StringIO(printed))) == [
        ["field", "dst", "detail", "request", "field_2", "'=a[1]", "request_2", "'=a[1]_2"],
        ["e2e_total_tokens", "", "", "3", "", "", "4", ""],
        ["num_tokens_out", "", "", "", "1", "2", "", "4"],
    ]


def test_filters_and_marks_outside_a_request():
    events = [
        event("workload", 0, request=None, num_tokens_out=1),
        event("workload", 1, request=None, num_tokens_out=2),
        event("workload", 1000, "b", num_tokens_out=4),
        event("workload", 2000, run="other", num_tokens_out=8),
    ]
    for option, tokens, requests in (
        ("--limit=99", 15, 2),
        ("--stage=a", 11, 1),
        ("--run=run", 7, 1),
        ("--since=+0.5s", 12, 2),
    ):
        assert pick([summary(events, option)], "e2e_total_tokens", "e2e_requests") == [
            (tokens, requests)
        ]


def test_a_trace_without_a_workload_says_so():
    path = write_events([event("x", 0)])
    assert "record it with hoptrace.workload()" in cli("workload", path).stderr
    assert view("workload", path, "--request=r") == []
    assert "--show takes summary, stages" in cli("workload", path, "--show=x", status=2).stderr

"""The metrics that `export --to prometheus` prints."""

import math
import random
import re

import pytest
from exposition import export
from metrics_sample import everything
from product import ROOT, cli, event, span, view, write_events

SLOW = [0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300]
FAST = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60]
RATIO = [0.1, 0.25, 0.5, 0.75, 0.9, 1, 1.25, 1.5, 2, 5, 10]
BYTES = [1024 * 4**power for power in range(10)]

STAGE = {"stage": "voice"}
REPLICA = {**STAGE, "replica": 1}
ROUTE = {"from_stage": "voice", "from_replica": 1, "to_stage": "client", "to_replica": 0}

# Each name's labels, its value or sum, and its buckets.
VLLM_OMNI = {
    "num_requests_running": ({}, 7, None),
    "num_requests_waiting": ({}, 6, None),
    "requests_success_total": ({"finished_reason": "length"}, 1, None),
    "requests_failed_total": ({"reason": "unknown"}, 1, None),
    "prompt_tokens_total": ({}, 10, None),
    "generation_tokens_total": ({}, 20, None),
    "image_count_total": ({}, 2, None),
    "e2e_request_latency_s": ({}, 0.9, SLOW),
    "request_queue_wait_s": ({}, 0.004, SLOW),
    "num_inference_steps": ({}, 8, ...),
    "image_pixels": ({}, 4096, ...),
    "stage_gen_time_s": ({**STAGE, "stage_type": "diffusion"}, 0.5, SLOW),
    "stage_waiting_requests": (STAGE, 7, None),
    "peak_memory_mb": (STAGE, 512, None),
    "stage_in_queue_s": (STAGE, 0.002, FAST),
    "kv_wait_s": ({"connector_type": "shm"}, 0.06, SLOW),
    "audio_ttfp_s": (REPLICA, 0.11, SLOW),
    "audio_duration_s": (REPLICA, 2, SLOW),
    "audio_rtf": (REPLICA, 0.25, RATIO),
    "audio_underrun_s": (REPLICA, 0.05, FAST),
    "audio_frames_total": (REPLICA, 48000, None),
    "audio_continuity_ok_total": ({**REPLICA, "threshold_ms": 100}, 1, None),
    "audio_skipped_requests_total": ({**REPLICA, "reason": "no_audio_data"}, 1, None),
    "diffusion_exec_s": (REPLICA, 4, SLOW),
    "diffusion_forward_s": (REPLICA, 2, SLOW),
    "vae_decode_s": (REPLICA, 0.3, SLOW),
    "image_ttfp_s": (REPLICA, 0.7, SLOW),
    "diffusion_exec_per_step_s": (REPLICA, 0.5, FAST),
    "diffusion_preprocess_s": (REPLICA, 0.01, FAST),
    "diffusion_postprocess_s": (REPLICA, 0.02, FAST),
    "diffusion_kv_load_s": (REPLICA, 0.03, FAST),
    "denoise_step_latency_s": (REPLICA, 0.25, FAST),
    "transfer_size_bytes": (ROUTE, 5000, BYTES),
    "transfer_tx_s": (ROUTE, 0.001, FAST),
    "transfer_rx_s": (ROUTE, 0.003, FAST),
    "transfer_in_flight_s": (ROUTE, 0.01, FAST),
}
SGLANG = {
    "max_total_num_tokens": 900,
    "num_used_tokens": 300,
    "token_usage": 0.67,
    "full_token_usage": 1 / 3,
    "swa_token_usage": 0.5,
    "mamba_usage": 2 / 3,
    **{"kv_available_tokens": 400, "kv_evictable_tokens": 200, "kv_used_tokens": 300},
    **{"swa_available_tokens": 40, "swa_evictable_tokens": 10, "swa_used_tokens": 50},
    **{"mamba_available_tokens": 1, "mamba_evictable_tokens": 2, "mamba_used_tokens": 6},
}


def bounds(metrics, name):
    return sorted({float(labels["le"]) for labels in metrics.series(f"{name}_bucket")})


def test_dashboards_get_their_names_labels_and_buckets():
    metrics = export(everything(), "--names=vllm-omni,sglang")
    assert {name for name in metrics.types if ":" in name} == {
        *(f"vllm_omni:{name}" for name in VLLM_OMNI),
        *(f"sglang:{name}" for name in SGLANG),
    }
    for short, (labels, value, buckets) in VLLM_OMNI.items():
        name = f"vllm_omni:{short}"
        found = metrics.of(name + "_sum" * bool(buckets), model_name="m", **labels)
        assert found == pytest.approx(value), name
        assert buckets in (None, ...) or bounds(metrics, name) == [*buckets, math.inf], name
    for name, value in SGLANG.items():
        for rank in (0, 1):
            assert (
                metrics.of(f"sglang:{name}", model_name="m", **REPLICA, tp_rank=rank, pp_rank=0)
                == value
            )


def test_other_names_come_only_when_asked_for():
    assert all(name.startswith("hoptrace_") for name in export(everything()).types)
    assert not any("vllm" in name for name in export("trace.db", "--names=sglang").types)
    for options, message in (
        (["--to=prometheus", "--names=vllm"], "--names takes vllm-omni, sglang"),
        (["--to=prometheus", "--request=r"], "use `hoptrace workload`"),
        (["--to=jsonl", "--names=sglang"], "go with --to prometheus"),
        (["--to=prometheus", "--with-host"], "--with-host goes with --to jsonl"),
    ):
        assert message in cli("export", "trace.db", *options, status=2).stderr


def test_every_own_name_is_in_the_manual():
    page = (ROOT / "docs/prometheus.md").read_text("utf-8")
    names = {name.removeprefix("hoptrace_") for name in export(everything()).types}
    assert len(names) > 50
    assert names - set(re.findall(r"`(\w+)`", page)) == set()


def test_histograms_count_as_the_views_do():
    chance = random.Random(3)
    lengths_ms = [chance.lognormvariate(1, 3) % 1e5 for _ in range(300)] + [0.025, 1, 2.5, 100]
    events = []
    for number, length in enumerate(lengths_ms):
        events += [
            event("x_start", 0, request=f"r{number}"),
            event("x_end", length, request=f"r{number}"),
            event("stage_hop_sent", 0, request=f"r{number}", to_stage="b"),
            event("stage_input_received", length, "b", f"r{number}", from_stage="a"),
            span("s", 0, length, id=1000 - number * 3, items=2),
        ]
    path = write_events([*events, span("s", 0, None, id=2000, items=2), event("x_start", 0)])
    metrics = export(path)
    for name, command, labels in (
        ("interval", "stages", {"stage": "a", "interval": "x_start->x_end"}),
        ("hop", "hops", {"from_stage": "a", "to_stage": "b", "kind": "payload"}),
        ("span", "spans", {"stage": "a", "name": "s"}),
    ):
        name = f"hoptrace_{name}_seconds"
        (row,) = view(command, path)
        assert metrics.of(f"{name}_count", **labels) == row["count"] == len(lengths_ms)
        assert metrics.of(f"{name}_sum", **labels) == pytest.approx(row["total_ms"] / 1000)
        for bucket in metrics.series(f"{name}_bucket"):
            within = sum(round(length * 1e6) / 1e9 <= float(bucket["le"]) for length in lengths_ms)
            assert metrics.of(f"{name}_bucket", **bucket) == within
    assert metrics.total("hoptrace_span_items_total") == 2 * len(lengths_ms)


def test_an_early_hop_takes_nothing_from_the_sum():
    early = [
        event("stage_hop_sent", 5, to_stage="b"),
        event("stage_input_received", 0, "b", from_stage="a"),
    ]
    metrics = export(write_events(early))
    assert (
        metrics.total("hoptrace_hop_seconds_count"),
        metrics.total("hoptrace_hop_seconds_sum"),
    ) == (1, 0)


def gauge(name, at_ms, value, **more):
    return {**event(name, at_ms, **more), "type": "gauge", "value": value}


def test_a_gauge_has_its_latest_value():
    events = [
        gauge("depth", 2, 7),
        gauge("depth", 1, 3),
        gauge("odd", 0, math.inf),
        gauge("depth", 9, 1),
    ]
    metrics = export(write_events(events), "--until=+5ms")
    assert metrics.of("hoptrace_value", stage="a", name="depth") == 7
    assert metrics.of("hoptrace_value", stage="a", name="odd") == math.inf


def test_a_running_request_has_no_workload_yet():
    events = [
        event("request_admission", 0),
        event("workload", 1, num_tokens_out=5, scheduler_num_waiting_reqs=50),
    ]
    assert export(write_events(events)).total("hoptrace_tokens_out_total") == 0
    assert export("events.jsonl").total("hoptrace_stage_waiting_requests") == 50
    events += [event("workload", 2, num_tokens_out=9), event("terminal_response", 3)]
    assert export(write_events(events)).total("hoptrace_tokens_out_total") == 9


def test_only_the_first_stage_takes_in_a_prompt():
    events = [event("workload", n, stage, num_tokens_in=10**n) for n, stage in enumerate("ba")]
    metrics = export(write_events(events), "--names=vllm-omni")
    assert metrics.of("vllm_omni:prompt_tokens_total") == 1
    assert metrics.total("hoptrace_tokens_in_total") == 11


def test_a_scheduler_does_not_inherit_the_pools_of_the_one_before():
    events = [
        event("pool", 0, pool="mamba", capacity=10, available=1),
        event("pool", 1, pid=2, pool="full", capacity=10, available=8),
    ]
    assert export(write_events(events)).total("hoptrace_max_pool_usage_ratio") == 0.2


def test_labels_are_escaped_and_bounded_and_never_request_ids():
    names = ['a"b\\c\nd} 1\n# TYPE x', "\x1b[2J\x9b", "é" * 500, "é" * 499]
    events = [span(name, 0, 1, id=n + 1, requests=["secret"]) for n, name in enumerate(names)]
    events += [event("x_start", 0, request="secret"), event("x_end", 1, request="secret")]
    assert "secret" not in cli("export", write_events(events), "--to=prometheus").stdout
    found = {
        labels["name"] for labels in export("events.jsonl").series("hoptrace_span_seconds_sum")
    }
    assert len(found) == 4
    assert {names[0], "\\x1b[2J\\x9b"} < found
    assert max(len(name.encode()) for name in found) <= 128


def test_series_are_bounded_and_no_count_is_lost():
    events = [span(f"s{n}", 0, 1, id=n + 1) for n in range(2500)]
    metrics = export(write_events(events + [gauge(f"g{n}", 0, 1) for n in range(2100)]))
    assert len(metrics.series("hoptrace_span_seconds_count")) == 2001
    assert metrics.total("hoptrace_span_seconds_count") == 2500
    assert len(metrics.series("hoptrace_value")) == 2000
    assert metrics.of("hoptrace_folded_total") == 600


def test_filters():
    events = [
        span("s", 0, 1, id=1),
        span("s", 0, 1, id=2, stage="b"),
        span("s", 9, 1, id=3, run="x"),
    ]
    for option, count in (("--stage=b", 1), ("--run=run", 2), ("--since=+5ms", 1)):
        assert export(write_events(events), option).total("hoptrace_span_seconds_count") == count

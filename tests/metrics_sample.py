"""A recording that gives every metric a value."""

from product import record_python

SCRIPT = """
    import os, time
    start = time.time_ns()
    at = lambda ms: {"timestamp_ns": start + ms * 10**6}
    hoptrace.set_labels(model_name="m", replica=0)
    hoptrace.set_stage("client")
    with hoptrace.request("speech"):
        hoptrace.mark("request_admission", **at(0))
        hoptrace.received("voice", chunk_id=0, metadata={"rx_decode_time_ms": 3}, **at(110))
        hoptrace.received("voice", chunk_id=1, **at(260))
        hoptrace.mark("terminal_response", metadata={"finish_reason": "length"}, **at(900))
    hoptrace.gauge("num_requests_running", 5)
    hoptrace.gauge("num_requests_waiting", 6)
    hoptrace.gauge("scheduler_num_waiting_reqs", 9, stage="voice")
    hoptrace.gauge("scheduler_num_waiting_reqs", 3, stage="voice")
    if os.fork():
        os.wait()
        raise SystemExit
    hoptrace.set_labels(replica=1)
    hoptrace.set_stage("voice")
    hoptrace.gauge("num_requests_running", 2)
    with hoptrace.request("speech"):
        hoptrace.mark("scheduler_queue_enter", **at(1))
        hoptrace.mark("scheduler_prefill_start", **at(3))
        chunk = {"audio_frames": 2400, "size_bytes": 5000, "tx_time_ms": 1}
        hoptrace.sent("client", chunk_id=0, metadata=chunk, **at(100))
        hoptrace.sent("client", chunk_id=1, metadata={"audio_frames": 45600}, **at(200))
        hoptrace.workload(
            num_tokens_in=10, num_tokens_out=20, queue_wait_ms=4, stage_gen_time_ms=500,
            stage_type="diffusion", kv_wait_s=0.06, connector_type="shm", video_frames=3,
        )
    hoptrace.workload(request_id="silence", output_unit_type="audio", failure_reason="oom")
    hoptrace.workload(
        request_id="picture", output_unit_type="image", output_unit_count=2, image_pixels=4096,
        num_inference_steps=8, image_time_to_first_output_ms=700, peak_memory_mb=512,
        diffusion_engine_exec_time_s=4, forward_time_s=2, vae_decode_time_s=0.3,
        preprocess_time_s=0.01, postprocess_time_s=0.02, kv_recv_time_s=0.03,
        scheduler_num_waiting_reqs=4,
    )
    with hoptrace.span('say "hi"\\\\\\n', items=2):
        pass
    for rank in range(2):
        ranks = {"tp_rank": rank, "pp_rank": 0}
        sessions = {"held": 1, "streaming_sessions": 2, "session_requests": 3}
        hoptrace.pool("full", capacity=900, available=400, evictable=200, **sessions, **ranks)
        hoptrace.pool("swa", capacity=100, available=40, evictable=10, **ranks)
        hoptrace.pool("mamba", capacity=9, available=1, evictable=2, **ranks)
"""


def everything():
    record_python(SCRIPT)
    return "trace.db"

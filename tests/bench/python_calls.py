"""Times Python's recording calls and their peers in turn; prints [name, nanoseconds] lines."""

import json
import os
import sys
import threading
import time

from viztracer import VizTracer

import hoptrace
from hoptrace import event_recorder

ROUNDS, CALLS = int(sys.argv[1]), int(sys.argv[2])
file = open(sys.argv[3], "w", encoding="utf-8")  # noqa: SIM115
lock = threading.Lock()
pid = os.getpid()


def requests():
    return [(f"req-{os.urandom(8).hex()}", range(32)) for _ in range(CALLS // 32)]


def sent(work):
    for request, chunks in work:
        for chunk in chunks:
            hoptrace.sent("talker", chunk_id=chunk, request_id=request)


def mark(work):
    for request, chunks in work:
        for chunk in chunks:
            hoptrace.mark(
                "stage_stream_chunk_sent",
                request_id=request,
                metadata={"to_stage": "talker", "chunk_id": chunk},
            )


def emit(work):
    for request, chunks in work:
        for chunk in chunks:
            event_recorder.emit(
                request_id=request,
                stage="thinker",
                event_name="stage_stream_chunk_sent",
                metadata={"to_stage": "talker", "chunk_id": chunk},
            )


def json_line(work):
    for request, chunks in work:
        for chunk in chunks:
            line = json.dumps(
                {
                    "request_id": request,
                    "stage": "thinker",
                    "event_name": "stage_stream_chunk_sent",
                    "timestamp_ns": time.time_ns(),
                    "run_id": "run_1",
                    "pid": pid,
                    "metadata": {"to_stage": "talker", "chunk_id": chunk},
                }
            )
            with lock:
                file.write(line + "\n")
                file.flush()


def span(work):
    for _ in range(CALLS):
        with hoptrace.span("decode"):
            pass


def empty_lock(work):
    for _ in range(CALLS):
        with lock:
            pass


def log_event(work):
    for _ in range(CALLS):
        with tracer.log_event("decode"):
            pass


hoptrace.set_stage("thinker")
for _ in range(ROUNDS):
    # Its cheapest mode, in which it does not also trace every function.
    tracer = VizTracer(2 * CALLS, log_sparse=True, register_global=False, verbose=0)
    # Even so it installs a profile hook, under which the interpreter is up to twice as slow.
    sys.setprofile(None)
    threading.setprofile(None)
    for loop in (sent, mark, emit, json_line, span, empty_lock, log_event):
        work = requests()
        start_ns = time.perf_counter_ns()
        loop(work)
        print(json.dumps([loop.__name__, (time.perf_counter_ns() - start_ns) / CALLS]))
        assert (sys.getprofile(), sys.gettrace()) == (None, None), "a hook slowed the loop"
        time.sleep(0.35)  # outlasts the collector's commit, which would slow the next loop
    assert tracer.parse() == CALLS

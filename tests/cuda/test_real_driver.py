"""Holds NVIDIA's driver to what the stand-in assumes of it; `./dev test --gpu` runs these."""

import json
import os
import statistics
import sys
import textwrap
from pathlib import Path

import nvcc
import pytest
from either_gpu import MS, PAIR
from product import cli, column, losses, pick, record, rows, run, value, view

pytestmark = pytest.mark.gpu
HERE = Path(__file__).parent
PRELUDE = """
import ctypes, os, sys, time, hoptrace
from hoptrace import cuda
from either_gpu import MS
from real_gpu import Gpu
"""


@pytest.fixture(scope="module")
def record_script(tmp_path_factory):
    library = nvcc.kernels(tmp_path_factory.mktemp("kernels") / "kernels.so")

    def record_script(source, **more):
        Path("script.py").write_text(PRELUDE + textwrap.dedent(source))
        path = os.pathsep.join([os.environ["PYTHONPATH"], str(HERE)])
        environment = {**os.environ, "PYTHONPATH": path, "KERNELS": str(library)}
        return record(sys.executable, "script.py", env=environment, **more).stdout

    return record_script


def test_recording_leaves_the_gpus_backlog_unfinished(record_script):
    record_script("""
        gpu = Gpu()
        stream = gpu.stream()
        gpu.launch(2000 * MS, stream)
        for i in range(100):
            with cuda.span("step", stream):
                gpu.launch(MS, stream)
            time.sleep(0.001)
        timer = cuda.CudaTimer(stream=stream)
        with timer:
            cuda.record_memory(stream)
        cuda.receive(cuda.send("here", stream), "here", stream)
        assert (cuda.flush(timeout=0), timer.ready()) == (101, False)
    """)
    assert value("SELECT count(*) FROM spans WHERE duration_ns BETWEEN 1e6 AND 1.05e6") == 100
    assert losses() == {}


@pytest.mark.parametrize("company", ["alone", "beside another process"])
def test_starts_are_where_the_host_saw_the_kernels_begin(record_script, company):
    """A kernel cannot be seen before its span starts. Alone, it is seen some microseconds after."""
    source = f"""
        def compete(gpu):
            there.send(None)
            while "{company}" != "alone" and not there.poll():
                gpu.launch(5 * MS)
                gpu.synchronize()
        child = start(compete)
        gpu = Gpu()
        here.recv()
        stream = gpu.stream()
        for i in range(200):
            gpu.launch(10 * MS, stream)
            with cuda.span("step", stream) as span:
                seen_ns = gpu.launch_and_watch(10 * MS, stream)
                late_ns = time.monotonic_ns() - seen_ns
                hoptrace.mark("now", request_id=i, metadata=dict(late=late_ns))
                span.set(items=i)
        here.send(None)
        child.join()
    """
    record_script(PAIR + source)
    found = rows(
        "SELECT e.timestamp_ns - json_extract(e.metadata, '$.late') - start_ns, "
        "json_extract(s.metadata, '$.clock_error_ns') "
        "FROM spans s JOIN events e ON CAST(e.request_id AS INTEGER) = s.items"
    )
    assert len(found) == 200
    assert all(lag_ns >= -error_ns for lag_ns, error_ns in found)
    assert statistics.median(lag_ns - error_ns for lag_ns, error_ns in found) < 20_000


def test_a_capture_is_not_broken_by_the_polling_thread(record_script):
    record_script("""
        gpu = Gpu()
        stream, other = gpu.stream(blocking=True), gpu.stream()
        with cuda.span("before", stream):
            gpu.launch(200 * MS, stream)
        with cuda.span("straddling", stream):
            gpu.begin_capture(stream)
        with cuda.span("inside", stream), cuda.span("default stream"):
            gpu.launch(MS, stream)
        with cuda.span("beside", other):
            cuda.record_memory(other)
        time.sleep(0.4)
        assert cuda.flush() == 0
        gpu.end_capture(stream)
        with cuda.span("after", stream):
            gpu.launch(MS, stream)
    """)
    assert column("SELECT name FROM spans WHERE duration_ns") == ["before", "beside", "after"]
    assert losses() == {"gpu_capture": 2, "gpu_unresolved": 1}


def test_the_callers_error_stays_and_a_thread_gets_no_context(record_script):
    record_script("""
        from concurrent.futures import ThreadPoolExecutor
        gpu = Gpu()
        stream = gpu.stream()
        for error in (0, 101):
            if error:
                assert gpu.runtime.cudaSetDevice(999) == error
            with cuda.span(f"after {error}", stream):
                pass
            assert cuda.flush() == 0
            assert gpu.runtime.cudaGetLastError() == error
        def elsewhere():
            with cuda.span("other thread", stream), cuda.span("default"), cuda.span("own", 2):
                pass
            context = ctypes.c_void_p()
            assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
            return context.value
        assert ThreadPoolExecutor().submit(elsewhere).result() is None
    """)
    assert rows("SELECT device, count(duration_ns) FROM spans GROUP BY 1") == [("cuda:0", 5)]


def test_spans_are_host_spans_until_cuda_has_started_and_after_a_fork(record_script):
    record_script("""
        import warnings
        warnings.simplefilter("ignore")
        def attempt(name, stream=None):
            with cuda.span(name, stream):
                pass
        def in_a_child(name, stream):
            if os.fork() == 0:
                attempt(name)
                attempt(name, stream)
                sys.exit()
            assert os.wait()[1] == 0
        driver = ctypes.CDLL("libcuda.so.1")
        attempt("loaded")
        assert driver.cuInit(0) == 0
        attempt("initialised")
        flags, is_active = ctypes.c_uint(), ctypes.c_int()
        driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_active))
        assert not is_active.value
        stream = Gpu().stream()
        in_a_child("forked before a span", stream)
        attempt("started", stream)
        in_a_child("forked after one", stream)
    """)
    assert rows("SELECT name FROM spans WHERE device NOT NULL") == [("started",)]
    assert value("SELECT count(duration_ns) FROM spans") == 7
    assert losses() == {}


def test_spans_that_a_failed_kernel_takes_are_counted(record_script):
    record_script("""
        gpu = Gpu()
        with cuda.span("good"):
            gpu.launch(MS)
        cuda.flush()
        with cuda.span("failing"):
            gpu.launch_failure()
        assert gpu.runtime.cudaDeviceSynchronize() == 710
        with cuda.span("later"):
            pass
        assert cuda.flush() == 0
    """)
    assert rows("SELECT name, duration_ns NOT NULL FROM spans") == [("good", 1)]
    assert sum(losses().values()) == 2


def test_a_context_of_the_programs_own_can_be_destroyed_after_a_release(record_script):
    record_script("""
        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert driver.cuInit(0) == 0
        for i in range(3):
            assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
            with cuda.span("step"):
                cuda.receive(cuda.send("here"), "here")
            cuda.release()
            assert driver.cuCtxDestroy_v2(context) == 0
    """)
    assert rows("SELECT device, count(duration_ns) FROM spans GROUP BY 1") == [("cuda:0", 3)]
    assert losses() == {}


def test_threads_record_on_streams_of_their_own(record_script):
    record_script("""
        from concurrent.futures import ThreadPoolExecutor
        gpu = Gpu()
        def work(stream):
            for i in range(2000):
                with cuda.span("step", stream):
                    gpu.launch(20_000, stream)
                if i % 100 == 0:
                    gpu.synchronize(stream)
        list(ThreadPoolExecutor(8).map(work, [gpu.stream() for i in range(8)]))
    """)
    assert value("SELECT count(*) FROM spans WHERE duration_ns >= 19000") == 16_000
    assert losses() == {}


def test_a_receivers_stream_waits_for_the_senders_work_and_its_host_does_not(record_script):
    source = """
        def send(gpu):
            there.recv()
            done_ns = gpu.launch_and_watch(1000 * MS) + 1000 * MS
            there.send((cuda.send("vocoder", nbytes=4096), done_ns))
            there.recv()
        start(send)
        gpu = Gpu()
        here.send(None)
        ticket, done_ns = here.recv()
        cuda.receive(ticket, "talker", request_id="r")
        assert time.monotonic_ns() < done_ns - 500 * MS
        assert gpu.launch_and_watch(0) >= done_ns - MS
        cuda.flush()
        here.send(None)
    """
    record_script(PAIR + source)
    received = json.loads(value("SELECT metadata FROM events WHERE event_name LIKE '%received'"))
    assert received["gpu_wait_ns"] > 500 * MS
    assert value("SELECT duration_ns FROM hops") == pytest.approx(1000 * MS, rel=0.02)


def test_reused_events_order_every_hand_off(record_script):
    source = """
        def send(gpu):
            for i in range(300):
                done_ns = gpu.launch_and_watch(2 * MS) + 2 * MS
                there.send((cuda.send("vocoder"), done_ns))
                there.recv()
        child = start(send)
        gpu = Gpu()
        for i in range(300):
            ticket, done_ns = here.recv()
            cuda.receive(ticket, "talker", request_id="r")
            assert gpu.launch_and_watch(0) >= done_ns - MS // 2
            here.send(None)
        child.join()
        print(refusal(ticket))
        cuda.release()
    """
    assert "its sender has ended" in record_script(PAIR + source)
    assert pick(view("hops", "trace.db"), "count", "unmatched", "early") == [(300, 0, 0)]


def test_torchs_streams_are_taken(record_script):
    printed = record_script("""
        import torch
        with cuda.span("not started"):
            pass
        assert not torch.cuda.is_initialized()
        stream, generic = torch.cuda.Stream(), torch.Stream("cuda")
        with cuda.span("default"), cuda.span("given", stream), cuda.span("generic", generic):
            pass
        with stream, cuda.span("current"):
            pass
        with generic:
            print(stream.cuda_stream, torch.cuda.current_stream().cuda_stream)
    """)
    stream, generic = map(int, printed.split())
    assert dict(rows("SELECT name, json_extract(metadata, '$.stream') FROM spans")) == {
        "not started": None,
        "default": 0,
        "given": stream,
        "generic": generic,
        "current": stream,
    }


def test_timers_profilers_and_gauges_agree_with_torch(record_script):
    printed = record_script("""
        import json, torch
        from hoptrace.profiling import InferenceProfiler
        matrix = torch.randn(8192, 8192, device="cuda")
        start, end = (torch.cuda.Event(enable_timing=True) for i in range(2))
        profiler = InferenceProfiler(matrix.device)
        for i in range(10):
            matrix @ matrix
        start.record()
        with cuda.CudaTimer() as timer, profiler.measure("LLM"):
            for i in range(10):
                matrix @ matrix
        end.record()
        end.synchronize()
        cuda.record_memory()
        print(json.dumps([
            start.elapsed_time(end), timer.elapsed_ms(), profiler.summary()["LLM"]["seconds"] * 1e3,
            torch.cuda.mem_get_info()[1] / 2**20, torch.cuda.memory_allocated() / 2**20,
        ]))
    """)
    torchs_ms, timers_ms, profilers_ms, total, allocated = json.loads(printed)
    spans_ms = value("SELECT duration_ns / 1e6 FROM spans")
    assert [timers_ms, profilers_ms, spans_ms] == pytest.approx([torchs_ms] * 3, rel=0.01)
    gauges = dict(rows("SELECT name, value FROM gauges"))
    assert (gauges["gpu_total_mb"], gauges["gpu_allocated_mb"]) == (total, allocated)
    assert allocated < gauges["gpu_used_mb"] < total


def test_a_loop_that_trains_on_the_gpu_has_its_loader_its_ranges_and_its_spans(record_script):
    source = """
        import torch, hoptrace.torch
        model = torch.nn.Linear(64, 64).cuda()
        loader = torch.utils.data.DataLoader(
            torch.randn(160, 64), batch_size=8, num_workers=2, pin_memory=True
        )
        for batch in hoptrace.torch.instrument(loader, "train"):
            with torch.cuda.nvtx.range("range"), cuda.span("forward"):
                model(batch.cuda(non_blocking=True)).sum().backward()
    """
    record_script(source, options=["--nvtx"])
    found = rows("SELECT name, device, count(duration_ns) FROM spans GROUP BY 1, 2")
    assert {("range", None, 20), ("forward", "cuda:0", 20)} <= set(found)
    assert view("report", "trace.db")["notes"] == []


def test_doctor_names_the_gpu():
    name = run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").stdout.splitlines()[0]
    assert name in cli("doctor", "no-such-channel").stdout

"""GPU spans, timers and gauges, on the stand-in. It aborts a process that breaks a rule of CUDA's.

A stream is first given a backlog wherever a length is checked, so that a slow host leaves no gap.
"""

import json
import re
import signal

import pytest
from product import ROOT, cli, column, losses, pick, record, rows, run, value, view, wait_until
from stand_in_gpu import DRIFT, FOLDER, MS, environment, script, toolkit


def record_script(source, **more):
    return record(*script(source), env=environment(**more))


def devices():
    return dict(rows("SELECT name, device FROM spans"))


def test_a_span_has_the_gpus_times_and_recording_never_waits_or_polls():
    record_script("""
        gpu = Gpu()
        stream = gpu.stream()
        with hoptrace.request("r"), hoptrace.span("step"):
            gpu.launch(700 * MS, stream)
            with cuda.span("forward", stream, items=8, metadata={"a": 1}) as span:
                gpu.launch(30 * MS, stream)
                with cuda.span("attention", stream=stream):
                    gpu.launch(20 * MS, stream)
                span.set(metadata={"b": [2]})
        assert gpu.count(Count.WAITS) == gpu.count(Count.MAIN_THREAD_QUERIES) == 0
        assert gpu.count(Count.RUNTIME_RECORDS) >= 4
    """)
    step, forward, attention = view("timeline", "trace.db", "--request=r")
    assert pick([step, forward, attention], "device", "parent_id", "items") == [
        (None, None, None),
        ("cuda:0", step["span_id"], 8),
        ("cuda:0", forward["span_id"], None),
    ]
    assert forward["duration_ms"] == pytest.approx(50 * DRIFT, abs=0.001)
    assert set(forward["metadata"]) == {"a", "b", "stream", "launch_delay_ns", "clock_error_ns"}
    launch_ms = forward["t_rel_ms"] - forward["metadata"]["launch_delay_ns"] / MS
    assert -0.05 <= launch_ms <= step["duration_ms"] + 0.05 < forward["t_rel_ms"]
    self_ms = dict(pick(view("spans", "trace.db"), "name", "self_ms"))
    assert self_ms["forward"] == pytest.approx(30, abs=2)
    assert self_ms["step"] == pytest.approx(step["duration_ms"], abs=0.001)
    assert "attention [cuda:0]" in cli("timeline", "trace.db", "--request=r").stdout
    assert re.search(r"forward +cuda:0", cli("report", "trace.db").stdout)


def test_starts_stay_within_their_error_bound_while_the_clock_drifts():
    """With one anchor, the last span would be 240 microseconds off; so would the long one."""
    record_script("""
        gpu = Gpu()
        stream = gpu.stream()
        gpu.launch(500 * MS, stream)
        with cuda.span("long", stream) as long:
            for i in range(30):
                with cuda.span("short", stream) as span:
                    true_ns = gpu.launch(100 * MS, stream)
                    span.set(metadata={"true_ns": true_ns})
                if i == 0:
                    long.set(metadata={"true_ns": true_ns})
        hoptrace.mark("origin", timestamp_ns=time.time_ns() - time.monotonic_ns())
    """)
    found = rows(
        "SELECT start_ns - json_extract(metadata, '$.true_ns'), "
        "json_extract(metadata, '$.clock_error_ns') FROM spans ORDER BY id"
    )
    assert len(found) == 31
    offset_ns, least_ns = min(found, key=lambda pair: pair[1])
    assert abs(offset_ns - value("SELECT timestamp_ns FROM events")) < 50 * MS
    assert all(abs(ns - offset_ns) <= error_ns + least_ns for ns, error_ns in found)
    assert min(error_ns for _, error_ns in found[-8:]) < 150_000
    assert found[0][1] < 200_000


def test_threads_share_two_devices_in_c():
    record(FOLDER / "gpu-worker", env=environment())
    assert rows(
        "SELECT i.device, count(*), min(i.duration_ns) >= 100000, sum(i.items) FROM spans i "
        "JOIN spans o ON o.id = i.parent_id AND o.request_id = i.request_id "
        "WHERE o.parent_id IS NULL AND json_extract(i.metadata, '$.round') = i.request_id "
        "AND o.duration_ns >= i.duration_ns GROUP BY 1"
    ) == [(f"cuda:{device}", 1000, 1, 499 * 500) for device in range(2)]
    assert losses() == {}


def test_the_callers_context_error_and_capture_mode_stay_as_they_were():
    record_script("""
        import threading
        gpu = Gpu(1)
        stream, context = gpu.stream(), gpu.context()

        def without_a_context():
            with cuda.span("other thread", stream), cuda.span("unused device"):
                pass
            cuda.flush()
            seen.append(gpu.context())
        seen = []
        thread = threading.Thread(target=without_a_context)
        thread.start()
        thread.join()
        assert (seen, gpu.count(Count.CONTEXTS)) == ([None], 1)

        gpu.use(0)
        context = gpu.context()
        for error in (0, 101):
            if error:
                assert gpu.runtime.cudaSetDevice(9) == error
            with cuda.span(f"after {error}", stream):
                gpu.launch(20 * MS, stream)
            assert cuda.flush() == 0  # its queries find the span not ready
            assert (gpu.context(), gpu.runtime.cudaGetLastError()) == (context, error)
        mode = ctypes.c_int(0)
        gpu.driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
        assert mode.value == 0
    """)
    assert devices() == {
        "unused device": None,
        **dict.fromkeys(["other thread", "after 0", "after 101"], "cuda:1"),
    }


def test_streams_of_torch_and_cupy_and_handles_are_taken():
    printed = record_script("""
        gpu = Gpu(1)
        stream = gpu.stream()
        gpu.use(0)
        print(stream)
        class Protocol:
            def __cuda_stream__(self):
                return 0, stream
        torch = pretend_torch([0, 1])
        def generic(kind):
            device = types.SimpleNamespace(type=kind)
            return types.SimpleNamespace(stream_id=3, device_index=1, device_type=1, device=device)
        torch.cuda.Stream = lambda stream_id, device_index, device_type: types.SimpleNamespace(
            cuda_stream={3: stream}[stream_id], device_index=device_index
        )
        for name, given in {
            "current": None,
            "torch": torch.cuda.current_stream(),
            "cupy": types.SimpleNamespace(ptr=stream, device_id=1),
            "cupy null": types.SimpleNamespace(ptr=0, device_id=-1),
            "protocol": Protocol(),
            "ctypes": ctypes.c_void_p(stream),
            "generic": generic("cuda"),
            "not CUDA's": generic("cpu"),
            "nonsense": "stream",
        }.items():
            with cuda.span(name, given):
                pass
        torch._C = types.SimpleNamespace(
            _cuda_getDevice=lambda: 1, _cuda_getCurrentRawStream=lambda device: stream
        )
        @cuda.span
        def decorated():
            pass
        decorated()
    """)
    stream = int(printed.stdout)
    assert rows("SELECT name, device, json_extract(metadata, '$.stream') FROM spans") == [
        ("current", "cuda:1", 0),
        ("torch", "cuda:1", 0),
        ("cupy", "cuda:1", stream),
        ("cupy null", "cuda:0", 0),
        *((name, "cuda:1", stream) for name in ("protocol", "ctypes", "generic", "decorated")),
    ]
    assert losses() == {"bad_call": 2}


def test_spans_are_host_spans_until_the_program_starts_cuda_and_after_a_fork():
    record_script("""
        import warnings
        warnings.simplefilter("ignore")
        def attempt(name):
            with cuda.span(name):
                cuda.record_memory()
        attempt("not loaded")
        assert "libcuda" not in open("/proc/self/maps").read()
        gpu = Gpu(None)
        attempt("not started")
        assert gpu.count(Count.CONTEXTS) == 0
        if os.fork() == 0:
            gpu.use(1)
            attempt("forked before")
            sys.exit()
        gpu.use(0)
        timer = cuda.CudaTimer()
        timer.start()
        with cuda.span("around the fork"):
            child = os.fork()
        if child == 0:
            attempt("forked after")
            assert cuda.flush() == 0
            cuda.release()
            del timer
            sys.exit()
        assert [os.wait()[1], os.wait()[1]] == [0, 0]
    """)
    assert devices() == {
        **dict.fromkeys(["not loaded", "not started", "forked after"]),
        "forked before": "cuda:1",
        "around the fork": "cuda:0",
    }
    assert column("SELECT metadata FROM spans WHERE device IS NULL") == ["{}"] * 3
    assert value("SELECT count(duration_ns) FROM spans") == 5
    assert rows("SELECT name, value, metadata FROM gauges") == [
        ("gpu_used_mb", 512, '{"device":"cuda:1"}'),
        ("gpu_total_mb", 8192, '{"device":"cuda:1"}'),
    ]


def test_the_driver_alone_serves_until_a_runtime_is_loaded():
    record_script("""
        start_through_the_driver()
        with cuda.span("step"):
            pass
        assert cuda.flush() == 0
        assert "libcudart" not in open("/proc/self/maps").read()
        gpu = Gpu()
        while not gpu.count(Count.RUNTIME_RECORDS):
            with cuda.span("step"):
                time.sleep(0.02)
    """)
    assert rows("SELECT DISTINCT device, duration_ns NOT NULL FROM spans") == [("cuda:0", 1)]


def test_a_capture_is_not_broken_and_its_spans_are_counted():
    record_script("""
        gpu = Gpu()
        stream, other = gpu.stream(blocking=True), gpu.stream()
        with cuda.span("before", stream):
            gpu.launch(20 * MS, stream)
        with cuda.span("straddling", stream, request_ids=["a", "b"]):
            gpu.begin_capture(stream)
        with cuda.span("inside", stream), cuda.span("default stream"):
            gpu.launch(MS, stream)
        with cuda.span("beside", other):
            cuda.record_memory(other)
        assert cuda.flush() == 0
        gpu.end_capture(stream)
        with cuda.span("replay", stream):
            gpu.launch(MS, stream)
    """)
    assert column("SELECT name FROM spans WHERE duration_ns") == ["before", "beside", "replay"]
    assert losses() == {"gpu_capture": 2, "gpu_unresolved": 1}
    assert rows("SELECT stored, dropped FROM processes") == [(5, 3)]
    assert rows("SELECT * FROM span_requests") == []
    assert "time the graph's replay" in cli("report", "trace.db").stdout


def test_the_pool_is_bounded_and_reused_and_a_release_counts_what_it_gives_up():
    record_script("""
        gpu = Gpu()
        for i in range(300):
            with cuda.span("quick"):
                pass
            cuda.flush()
        assert gpu.count(Count.EVENTS_MADE) == 4  # two are the anchor's
        spans = [cuda.span("open").__enter__() for i in range(4100)]
        assert gpu.count(Count.EVENTS_MADE) == 2 * 4096 + 2
        cuda.release()
        assert gpu.count(Count.EVENTS_ALIVE) == 0
        with cuda.span("again"):
            for span in spans:
                span.__exit__(None, None, None)
    """)
    assert rows("SELECT name, count(*), count(duration_ns) FROM spans GROUP BY 1") == [
        ("again", 1, 1),
        ("quick", 300, 300),
    ]
    assert losses() == {"gpu_pool_full": 4, "gpu_unresolved": 4096}
    assert rows("SELECT stored, dropped FROM processes") == [(301, 4100)]


@pytest.mark.parametrize("fault", ["gpu.driver.stand_in_crash()", "gpu.runtime.cudaDeviceReset()"])
def test_spans_that_a_crash_or_a_reset_takes_are_counted(fault):
    record_script(f"""
        gpu = Gpu()
        with cuda.span("good"):
            pass
        cuda.flush()
        measured = gpu.count(Count.MEASUREMENTS)
        with cuda.span("open"):
            if "crash" in "{fault}":
                with cuda.span("queued"):
                    gpu.launch(HOUR)
            else:  # a reset must not race with a poll, and an open span's start is polled once
                while gpu.count(Count.MEASUREMENTS) == measured:
                    time.sleep(0.01)
                cuda.flush()
            {fault}
        assert cuda.flush() == 0
        if "Reset" in "{fault}":
            gpu.use(0)
        with cuda.span("later"):
            pass
    """)
    crashed = "crash" in fault
    assert (
        rows("SELECT name, duration_ns NOT NULL FROM spans")
        == [("good", 1), ("later", 1)][: 1 if crashed else 2]
    )
    assert losses() == {"gpu_unresolved": 3 if crashed else 1}


def test_a_hung_kernel_shows_as_open_while_other_streams_are_resolved(collect, start, channel):
    collector = collect()
    words = script("""
        gpu = Gpu()
        hung, fine = gpu.stream(), gpu.stream()
        with cuda.span("hung", hung, request_id="r"):
            gpu.launch(HOUR, hung)
        with cuda.span("fine", fine):
            gpu.launch(MS, fine)
        input()
        print(cuda.flush(timeout=0.01), flush=True)
        input()
    """)
    worker = start(*words, env=environment(HOPTRACE_CHANNEL=channel))
    wait_until(lambda: column("SELECT name FROM spans WHERE duration_ns") == ["fine"])
    worker.order("")
    assert worker.stdout.readline() == "1\n"
    worker.kill()
    collector.finish(signal.SIGINT)
    assert rows("SELECT name, device FROM spans WHERE duration_ns IS NULL") == [("hung", "cuda:0")]
    assert "1 span is unfinished" in view("report", "trace.db")["notes"]


def test_leaving_a_recording_or_a_child_of_multiprocessing_waits_for_its_spans():
    source = """
        import multiprocessing
        def work(name):
            gpu = Gpu()
            with cuda.span(name):
                gpu.launch(100 * MS)
        with hoptrace.record("trace.db"):
            child = multiprocessing.get_context("fork").Process(target=work, args=["child"])
            child.start()
            child.join()
            work("parent")
    """
    run(*script(source), env=environment())
    assert column("SELECT name FROM spans WHERE duration_ns >= 1e8") == ["child", "parent"]


def test_a_timer_waits_only_when_it_is_read_and_needs_no_collector():
    source = """
        gpu = Gpu()
        timer = cuda.CudaTimer("named")
        for attempt in (timer.stop, timer.elapsed_ms):
            try:
                attempt()
            except cuda.CudaError as error:
                print(error)
        gpu.launch(500 * MS)
        timer.start()
        gpu.launch(25 * MS)
        timer.stop()
        print(timer.ready(), gpu.count(Count.WAITS), round(timer.elapsed_ms(), 1), timer.ready())
    """
    assert run(*script(source), env=environment()).stdout.splitlines() == [
        "cannot stop the timer: it is not started, or is on another thread's per-thread stream",
        "cannot read the timer: call start() and stop() first",
        "False 0 25.0 True",
    ]
    record_script(source)
    assert rows("SELECT name, device, duration_ns / 100000 FROM spans") == [
        ("named", "cuda:0", 250)
    ]


def test_a_timer_gives_no_host_time_for_want_of_a_gpu():
    words = script("cuda.CudaTimer().start()")
    failure = run(*words, env=environment(CUDA_VISIBLE_DEVICES=""), status=1).stderr
    assert "cannot start the timer: this process has no usable GPU" in failure


def test_the_inference_profiler_waits_only_for_its_summary():
    printed = record_script("""
        import json
        from hoptrace.profiling import InferenceProfiler
        gpu = Gpu()
        stream = gpu.stream()
        pretend_torch([stream, 0])
        profiler = InferenceProfiler("cuda:0")
        gpu.launch(700 * MS, stream)
        for stage, ms in (("LLM", 30), ("vocoder", 10), ("LLM", 20)):
            with profiler.measure(stage, count=2):
                gpu.launch(ms * MS, stream)
        gpu.begin_capture(stream)
        with profiler.measure("FM"):
            pass
        gpu.end_capture(stream)
        assert gpu.count(Count.WAITS) == 0
        print(json.dumps(profiler.summary(duration_seconds=0.5)))
    """)
    summary = json.loads(printed.stdout)
    assert summary["LLM"] == pytest.approx({"seconds": 0.05, "count": 4, "rtf": 0.1}, rel=1e-3)
    assert summary["FM"] == {"seconds": 0, "count": 1, "rtf": 0}
    assert dict(pick(view("rtf", "trace.db"), "name", "rtf")) == pytest.approx(
        {"LLM": 0.1, "vocoder": 0.02, "total": 0.12}, rel=1e-3
    )


def test_the_toolkits_libraries_have_every_function_that_is_looked_up():
    wanted = set(re.findall(r"\bcu(?:da)?[A-Z]\w+", (ROOT / "client/cuda/library.h").read_text()))
    libraries = [toolkit() / "lib64" / name for name in ("libcudart.so", "stubs/libcuda.so")]
    exported = set(re.findall(r"\w+", run("nm", "-D", "--defined-only", *libraries).stdout))
    assert len(wanted) > 30
    assert wanted <= exported


def test_a_runtime_that_cannot_use_the_driver_does_not_get_in_the_way():
    """The toolkit's own runtime finds the stand-in driver insufficient."""
    record_script(f"""
        runtime = ctypes.CDLL("{toolkit()}/lib64/libcudart.so")
        start_through_the_driver()
        with cuda.span("step"):
            pass
    """)
    assert rows("SELECT device, duration_ns NOT NULL FROM spans") == [("cuda:0", 1)]


def test_doctor_names_the_gpus_or_says_why_there_is_none():
    def doctor(*options, **more):
        return cli("doctor", "no-such-channel", *options, env=environment(**more)).stdout

    assert "GPU          cuda:0 Stand-in A, cuda:1 Stand-in B; the driver is for" in doctor()
    assert json.loads(doctor("--format=json"))["gpus"] == 2
    assert (
        "none, so GPU spans are host spans: the driver says: no CUDA-capable device is detected "
        "(CUDA_VISIBLE_DEVICES is set)"
    ) in doctor(CUDA_VISIBLE_DEVICES="")

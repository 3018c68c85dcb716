"""hoptrace.profiling, and the helpers that record reserved names."""

import errno
import logging
import math
import pickle
import queue
import sys
import types

import pytest
from product import pick, record_python, rows, run, value, view

import hoptrace
from hoptrace import profiling


def test_it_imports_neither_torch_nor_loguru():
    script = "import sys, hoptrace.profiling, hoptrace.torch\n"
    script += "print({'torch', 'loguru'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).stdout == "set()\n"


def test_a_queue_gets_its_events_without_a_collector_even_on_an_error():
    events = queue.SimpleQueue()
    profiler = profiling.DataProfiler(events).child()
    assert profiler.enabled
    assert not profiling.ensure_data_profiler(None).enabled
    with pytest.raises(KeyError), profiler.measure("read", count=2.9):
        raise KeyError
    event = events.get_nowait()
    assert (event.stage, event.count, event.seconds > 0) == ("read", 2, True)
    assert pickle.loads(pickle.dumps(event)) == event


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_workers_measurements_carry_its_own_pid(method):
    output = record_python(f"""
        import multiprocessing
        from hoptrace.profiling import DataProfiler
        def work(profilers):
            for profiler in profilers:
                assert profiler.enabled
                with profiler.measure("read", count=3):
                    pass
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            events = context.Queue()
            worker = context.Process(target=work, args=[[DataProfiler(), DataProfiler(events)]])
            worker.start()
            assert events.get().pid == worker.pid
            worker.join()
            print(worker.pid)
    """).stdout
    assert rows("SELECT name, items, pid FROM spans") == [("read", 3, int(output))] * 2


def test_a_summary_has_every_stage_and_an_infinite_rtf_for_no_audio():
    with profiling.inference_profiling(
        enabled=True, device=types.SimpleNamespace(type="cpu")
    ) as profiler:
        with profiling.inference_profiling(enabled=False, device="cpu") as disabled:
            assert disabled is None
            with profiling.measure_inference(" llm ", count=4):
                pass
        with (
            pytest.raises(
                ValueError, match=r"Unsupported inference stage 'x'\. Expected one of: FM, l"
            ),
            profiling.measure_inference("x"),
        ):
            pass
    with profiling.measure_inference("unchecked while no profiler is active"):
        pass
    plain = profiler.summary()
    assert list(plain) == list(profiling.INFERENCE_STAGE_NAMES)
    assert (plain["FM"], plain["LLM"]["count"]) == ({"seconds": 0, "count": 0}, 4)
    assert profiler.summary(duration_seconds=2)["LLM"]["rtf"] == plain["LLM"]["seconds"] / 2
    assert profiler.summary(duration_seconds=0)["FM"]["rtf"] == math.inf


def test_the_log_has_a_line_for_each_stage_that_ran(caplog):
    caplog.set_level(logging.INFO)
    summary = {name: {"seconds": 0, "count": 0} for name in profiling.INFERENCE_STAGE_NAMES}
    profiling.log_inference_profile(request_id="%s{}", profiling=summary, duration_seconds=2)
    summary["LLM"] = {"seconds": 0.5, "count": 3, "rtf": 0.25}
    profiling.log_inference_profile(request_id="r", profiling=summary, duration_seconds=2)
    assert caplog.messages == [
        "Inference profiling summary: request_id=%s{} no_profiled_stages duration_seconds=2.000",
        "Inference profiling: request_id=r stage=LLM seconds=0.5000 count=3 rtf=0.2500",
    ]


@pytest.fixture
def gpu(monkeypatch):
    """A stand-in for torch.cuda, which notes the calls that wait for the device."""
    cuda = types.SimpleNamespace(
        calls=[],
        is_initialized=lambda: True,
        current_stream=lambda device: 0,
        max_memory_allocated=lambda: 3 << 20,
        memory_allocated=lambda: 1 << 19,
    )
    cuda.synchronize = cuda.calls.append
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    return cuda


def test_without_cuda_events_a_measurement_waits_for_the_device_on_both_sides(gpu, monkeypatch):
    monkeypatch.setattr(hoptrace._core, "timer_start", lambda timer, stream: errno.ENODEV)
    device = types.SimpleNamespace(type="cuda")
    with profiling.InferenceProfiler(device).measure("FM"):
        gpu.calls.append("work")
    assert gpu.calls == [device, "work", device]


def test_a_frame_records_torchs_memory_and_waits_for_nothing(gpu):
    with hoptrace.record("trace.db") as trace:
        with hoptrace.frame(7, stage="detector", metadata={"key": True}) as frame:
            frame.set(items=2)
        gpu.memory_allocated = None  # a failure in torch stays out of the program
        with hoptrace.frame("odd", stage="detector", metadata=5):
            pass
    assert pick(
        trace.frames(show="summary"), "frames", "gpu_peak_memory_mb", "gpu_allocated_mb"
    ) == [(2, 3, 0.5)]
    assert pick(trace.frames(show="frames"), "frame", "detections") == [(7, 2), ("odd", None)]
    assert gpu.calls == []


def test_a_request_that_only_the_log_names_has_that_name_in_the_view():
    record_python("""
        from hoptrace.profiling import *
        for request, seconds in (("first", 2.0), ("second", 4.0)):
            with inference_profiling(enabled=True, device="cpu") as profiler:
                with measure_inference("fm"):
                    pass
            summary = profiler.summary(duration_seconds=seconds)
            log_inference_profile(request_id=request, profiling=summary, duration_seconds=seconds)
    """)
    found = hoptrace.open("trace.db").rtf(names=["FM"], show="requests")
    assert pick(found, "request_id", "audio_s")[::2] == [("first", 2), ("second", 4)]
    seconds = value("SELECT sum(duration_ns) / 1e9 FROM spans")
    assert view("rtf", "trace.db")[0]["rtf"] == pytest.approx(seconds / 6, abs=1e-6)


def test_summaries_keep_their_requests_and_sentences_add_up():
    def summarize(*lengths):
        profiler = profiling.InferenceProfiler("cpu")
        with profiler.measure("FM"):
            pass
        return [profiler.summary(duration_seconds=length) for length in lengths][-1]

    with hoptrace.record("trace.db") as trace:
        summaries = {"a": summarize(1), "b": summarize(12, 10)}
        with hoptrace.request("speech"):
            summaries |= {"s1": summarize(2), "s2": summarize(3)}
        for name, summary in summaries.items():
            profiling.log_inference_profile(request_id=name, profiling=summary, duration_seconds=0)
    found = dict(pick(trace.rtf(show="requests"), "request_id", "audio_s"))
    assert found == {"a": 1, "b": 10, "speech": 5}

"""GPU spans among forks, stub drivers, busy devices, per-thread streams and destroyed contexts."""

import os

from product import record, rows, run, value
from stand_in_gpu import FOLDER, environment, script, toolkit


def test_a_fork_does_not_catch_another_thread_inside_the_loader():
    record(FOLDER / "forks")
    assert value("SELECT count(duration_ns) FROM spans WHERE device IS NULL") == 50


def test_a_child_has_host_spans_when_only_the_program_had_used_cuda():
    """As a worker of torch's DataLoader."""
    source = """
        gpu = Gpu()
        stream = gpu.stream()
        if os.fork() == 0:
            with cuda.span("default"), cuda.span("inherited", stream):
                cuda.record_memory()
            try:
                cuda.CudaTimer().start()
            except cuda.CudaError as error:
                print(error)
            sys.exit()
        assert os.wait()[1] == 0
    """
    assert "forked after CUDA had started" in record(*script(source), env=environment()).stdout
    assert rows("SELECT device, count(duration_ns) FROM spans GROUP BY 1") == [(None, 2)]


def test_the_toolkits_stub_of_the_driver_gives_host_spans():
    os.symlink(toolkit() / "lib64/stubs/libcuda.so", "libcuda.so.1")
    source = """
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) != 0
        with cuda.span("step"):
            pass
    """
    record(*script(source), env=environment(LD_LIBRARY_PATH=os.getcwd()))
    assert rows("SELECT name, device FROM spans WHERE duration_ns NOT NULL") == [("step", None)]


def test_an_anchor_that_is_kept_waiting_is_still_close():
    assert run(FOLDER / "slow-anchors").stdout == ""


def test_each_thread_has_its_own_per_thread_stream():
    source = """
        from concurrent.futures import ThreadPoolExecutor
        PER_THREAD = 2
        gpu = Gpu()
        timer = cuda.CudaTimer(stream=PER_THREAD)
        timer.start()
        moved = cuda.span("moved", PER_THREAD).__enter__()
        def elsewhere():
            gpu.use(0)
            moved.__exit__(None, None, None)
            with cuda.span("own", PER_THREAD):
                gpu.launch(MS, PER_THREAD)
            timer.stop()
        print(ThreadPoolExecutor().submit(elsewhere).exception())
    """
    assert "per-thread stream" in record(*script(source), env=environment()).stdout
    assert rows("SELECT name, device, duration_ns >= 1e6 FROM spans") == [("own", "cuda:0", 1)]
    assert rows("SELECT cause, count FROM losses") == [("gpu_unresolved", 1)]


def test_a_released_context_is_not_touched_again():
    source = """
        gpu = Gpu()
        for device in range(2):
            gpu.use(device)
            with cuda.span("step"):
                cuda.receive(cuda.send("here"), "here")
            cuda.release()
            gpu.driver.cuCtxDestroy_v2(ctypes.c_void_p(gpu.context()))
    """
    record(*script(source), env=environment())
    assert rows("SELECT device FROM spans WHERE duration_ns") == [("cuda:0",), ("cuda:1",)]


def test_a_devices_number_is_not_taken_for_a_stream():
    source = """
        gpu = Gpu()
        with cuda.span("step", 3):
            cuda.CudaTimer(stream=3).start()
    """
    failure = record(*script(source), env=environment(), status=1).stderr
    assert "3 is no CUDA stream" in failure
    assert rows("SELECT cause, count FROM losses") == [("bad_call", 1)]


def test_torchs_allocator_is_asked_about_the_streams_device():
    source = """
        gpu = Gpu(1)
        gpu.use(0)
        torch = pretend_torch([0, 0])
        torch.cuda.memory_allocated = lambda device=0: (10 + device) << 20
        torch.cuda.max_memory_allocated = lambda device=0: (20 + device) << 20
        cuda.record_memory(types.SimpleNamespace(cuda_stream=0, device_index=1))
    """
    record(*script(source), env=environment())
    found = dict(rows("SELECT name, value FROM gauges"))
    assert (found["gpu_allocated_mb"], found["gpu_peak_memory_mb"]) == (11, 21)

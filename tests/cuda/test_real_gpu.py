"""What only a real GPU can show; `./dev test --gpu` runs these."""

import statistics
import sys

import nvcc
import pytest
from product import ROOT, column, pick, record, rows, run, value, view

# nvcc links the runtime statically unless it is told not to, and hoptrace then calls the driver.
RUNTIMES = ["static", "shared"]


@pytest.mark.heavy
def test_the_programs_for_a_real_gpu_compile_and_use_the_library():
    for source in ("tests/cuda/real_gpu.cu", "docs/examples/gpu_handoff.c"):
        assert "U hoptrace_cuda_begin" in run("nm", "-D", nvcc.program(source, "shared")).stdout
    assert "T launch_and_watch" in run("nm", "-D", nvcc.kernels("kernels.so")).stdout


@pytest.mark.gpu
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_kernel_of_known_length_is_within_2_percent_or_10_microseconds(runtime):
    record(nvcc.program("tests/cuda/real_gpu.cu", runtime))
    for true_ns in (100_000, 1_000_000, 50_000_000):
        found = column("SELECT duration_ns FROM spans WHERE items = ? AND device NOT NULL", true_ns)
        assert len(found) == 9
        assert statistics.median(found) == pytest.approx(true_ns, rel=0.02, abs=10_000)
    assert value("SELECT max(json_extract(metadata, '$.launch_delay_ns')) FROM spans") > 50_000_000


@pytest.mark.gpu
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_span_costs_the_host_at_most_half_more_than_its_two_events(runtime):
    printed = record(nvcc.program("tests/cuda/real_gpu.cu", runtime), "cost").stdout
    bare_ns, span_ns = map(int, printed.split())
    print(f"two events: {bare_ns} ns; a span: {span_ns} ns")
    assert value("SELECT count(duration_ns) FROM spans WHERE device NOT NULL") == 101 * 200
    assert span_ns <= 1.5 * bare_ns


@pytest.mark.gpu
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_two_processes_hand_off_a_buffer(runtime):
    record(nvcc.program("docs/examples/gpu_handoff.c", runtime))
    report = view("report", "trace.db")
    assert report["notes"] == []
    assert pick(report["gpu_handoffs"], "count", "bytes") == [(8, 8 << 24)]


@pytest.mark.gpu
def test_a_torch_model_is_timed_under_graph_replay():
    printed = record(sys.executable, ROOT / "docs/examples/gpu_model.py").stdout
    assert "it gives the same output: True" in printed
    assert rows("SELECT name, device, count(duration_ns) FROM spans GROUP BY 1, 2") == [
        ("eager", "cuda:0", 20),
        ("replay", "cuda:0", 20),
    ]
    assert rows("SELECT cause, count FROM losses") == [("gpu_capture", 1)]
    replay_ns = statistics.median(column("SELECT duration_ns FROM spans WHERE name = 'replay'"))
    assert replay_ns / 1e6 == pytest.approx(float(printed.split()[3]), rel=0.25)

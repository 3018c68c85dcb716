"""The measures of what recording costs the program that records."""

import os
import sys
from pathlib import Path

import loading
import lttng
import tracy
from harness import BUILD, EMIT, Result, cheaper, medians, record, require_whole, run

ROUNDS, CALLS, PYTHON_CALLS = 25, 64_000, 20_000


def beside_lttng(folder):
    trace = folder / "calls.db"
    loops = ["sent", "lttng_event", "mark", "span", "lttng_span"]
    with lttng.daemon(), lttng.session(folder, ROUNDS * CALLS):
        output = record(trace, EMIT, ROUNDS, CALLS, *loops, env=lttng.ENVIRONMENT).output
    require_whole(trace, 2 * ROUNDS * CALLS, spans=ROUNDS * CALLS)
    ns = medians(output, warm_up=4)
    yield cheaper("C standard event, sent", ns["sent"], "LTTng-UST", ns["lttng_event"], 8)
    yield cheaper("C standard event, mark", ns["mark"], "LTTng-UST", ns["lttng_event"], 8)
    yield cheaper("C span", ns["span"], "LTTng-UST", ns["lttng_span"], 7)


def below(measure, ours_ns, peer, peer_ns):
    row = cheaper(measure, ours_ns, peer, peer_ns)
    row.ratio, row.target, row.met = f"{ours_ns / peer_ns:.2f} x", "< 1 x", ours_ns < peer_ns
    return row


def beside_tracy(folder):
    if obstacle := tracy.obstacle():
        yield Result("C span", "", obstacle, target="< 1 x")
        return
    ns = tracy.spans_and_zones(folder, ROUNDS, CALLS)
    yield below("C span", ns["span"], "Tracy, C", ns["c_zone"])
    yield below("C span", ns["span"], "Tracy, C++", ns["zone"])


def tail(folder):
    trace = folder / "tail.db"
    ns = medians(record(trace, EMIT, "tail", ROUNDS, CALLS).output)
    require_whole(trace, ROUNDS * CALLS)
    p999 = ns["p99.9"]
    yield Result("C event, p99.9", f"{p999:,} ns", target="<= 1,000 ns", met=p999 <= 1000)
    yield Result("... p50; p99.99", f"{ns['p50']:,} ns; {ns['p99.99']:,} ns")
    yield Result("... the slowest", f"{ns['max'] / 1e6:.1f} ms")


def system_calls(folder):
    """Those that recording adds: it joins, makes rings and wakes the collector."""
    trace, log, events = folder / "strace.db", folder / "strace", 2 * ROUNDS * CALLS
    command = ["strace", "-f", "-o", log, EMIT, ROUNDS, CALLS, "sent", "mark"]
    run(*command)
    while_off = log.read_bytes().count(b"\n")
    record(trace, *command)
    require_whole(trace, events)
    added = log.read_bytes().count(b"\n") - while_off
    figure = f"{added:,} in {events / 1e6:.1f} M"
    return Result("System calls for C events", figure, target="< 1/1,000", met=added < events / 1e3)


def c_calls(folder, options):
    yield from beside_lttng(folder)
    yield from beside_tracy(folder)
    yield from tail(folder)
    yield system_calls(folder)
    off_ns = medians(run(EMIT, 11, 50_000_000, "off").output)["off"]
    yield Result("C call while off", f"{off_ns:.2f} ns", target="<= 2 ns", met=off_ns <= 2)


def beside_lock(measure, ns, most):
    ratio = ns["span"] / ns["empty_lock"]
    ours, peer = f"{ns['span']:,.1f} ns", f"with lock {ns['empty_lock']:,.0f} ns"
    return Result(measure, ours, peer, f"{ratio:.2f} x", f"<= {most} x", ratio <= most)


def python_calls(folder, options):
    trace, script = folder / "python.db", Path(__file__).with_name("python_calls.py")
    command = [sys.executable, script, ROUNDS, PYTHON_CALLS, folder / "lines"]
    with_viztracer = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{BUILD.parent / 'perfetto'}"}
    ns = medians(record(trace, *command, env=with_viztracer).output, warm_up=4)
    require_whole(trace, 3 * ROUNDS * PYTHON_CALLS, spans=ROUNDS * PYTHON_CALLS)
    yield cheaper("Python standard event, sent", ns["sent"], "JSON line", ns["json_line"], 30)
    yield cheaper("Python standard event, mark", ns["mark"], "JSON line", ns["json_line"], 30)
    yield cheaper("event_recorder.emit", ns["emit"], "JSON line", ns["json_line"])
    yield beside_lock("Python span", ns, 1.7)
    yield below("Python span", ns["span"], "VizTracer", ns["log_event"])
    off = medians(run(*command, env=with_viztracer).output, warm_up=4)
    yield beside_lock("Python span while off", off, 1.1)
    yield cheaper("Python mark while off", off["mark"], "JSON line", off["json_line"])


MEASURES = (c_calls, python_calls, loading.data_loader)

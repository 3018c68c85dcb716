"""The measures of what recording costs the program that records."""

import sys
from pathlib import Path

import lttng
from harness import EMIT, Result, cheaper, medians, record, require_whole, run


def c_calls(folder, options):
    trace, rounds, calls = folder / "calls.db", 25, 64_000
    loops = ["sent", "lttng_event", "mark", "span", "lttng_span"]
    with lttng.daemon(), lttng.session(folder, rounds * calls):
        output = record(trace, EMIT, rounds, calls, *loops, env=lttng.ENVIRONMENT).output
    require_whole(trace, 2 * rounds * calls)
    ns = medians(output, warm_up=4)
    yield cheaper("C standard event, sent", ns["sent"], "LTTng-UST", ns["lttng_event"], 8)
    yield cheaper("C standard event, mark", ns["mark"], "LTTng-UST", ns["lttng_event"], 8)
    yield cheaper("C span", ns["span"], "LTTng-UST", ns["lttng_span"], 7)
    off_ns = medians(run(EMIT, 11, 50_000_000, "off").output)["off"]
    yield Result("C call while off", f"{off_ns:.2f} ns", target="<= 2 ns", met=off_ns <= 2)


def python_calls(folder, options):
    trace = folder / "python.db"
    command = [sys.executable, Path(__file__).with_name("python_calls.py"), 25, folder / "lines"]
    ns = medians(record(trace, *command).output, warm_up=4)
    require_whole(trace)
    yield cheaper("Python standard event, sent", ns["sent"], "JSON line", ns["json_line"], 30)
    yield cheaper("Python standard event, mark", ns["mark"], "JSON line", ns["json_line"], 30)
    yield cheaper("event_recorder.emit", ns["emit"], "JSON line", ns["json_line"])
    off = medians(run(*command).output, warm_up=4)
    for name, found, most in (("Python span", ns, 1.7), ("Python span while off", off, 1.1)):
        ratio = found["span"] / found["empty_lock"]
        yield Result(
            name,
            f"{found['span']:,.1f} ns",
            f"with lock {found['empty_lock']:,.0f} ns",
            f"{ratio:.2f} x",
            f"<= {most} x",
            ratio <= most,
        )


MEASURES = (c_calls, python_calls)

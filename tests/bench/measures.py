"""The measures. Each runs hoptrace and its peer in turn, and yields rows of medians."""

import contextlib
import random
import shlex
import sqlite3
import time
from statistics import median

import calls
import explaining
import lttng
import merging
import nvtx
import otlp_rates
import scale
import service
import shipping
import synthetic
import watching
from harness import (
    EMIT,
    HOPTRACE,
    INSERT,
    Result,
    fresh,
    medians,
    record,
    require_whole,
    run,
    totals,
    warm_page_cache,
)

import hoptrace

BURST_EVENTS = 10_000_000


def faster(measure, rate, peer, peer_rate, least):
    ratio = rate / peer_rate
    return Result(
        measure,
        f"{rate / 1e6:.2f} M/s",
        f"{peer} {peer_rate / 1e6:.2f} M/s",
        f"{ratio:.2f} x",
        f">= {least} x",
        ratio >= least,
    )


def burst(folder, options):
    trace = folder / "burst.db"
    rates = {name: [] for name in ("uring", "poll", "lttng", "stored", "bare")}

    def prepare():
        if not options.cold:
            warm_page_cache(folder)

    with lttng.daemon():
        for number in range(options.rounds):
            for io in ("poll", "uring") if number % 2 else ("uring", "poll"):
                flags = ["--on-full=wait", f"--io={io}"]
                prepare()
                done = record(trace, EMIT, 1, BURST_EVENTS, "sent", options=flags)
                require_whole(trace, BURST_EVENTS)
                rates[io].append(1e9 / medians(done.output)["sent"])
                rates["stored"].append(BURST_EVENTS / done.seconds)
            with lttng.session(folder, BURST_EVENTS):
                prepare()
                done = run(EMIT, 1, BURST_EVENTS, "lttng_event", env=lttng.ENVIRONMENT)
            rates["lttng"].append(1e9 / medians(done.output)["lttng_event"])
            prepare()
            done = run(INSERT, fresh(folder / "bare.db"), BURST_EVENTS)
            rates["bare"].append(BURST_EVENTS / done.seconds)
    rate = {name: median(values) for name, values in rates.items()}
    for io in ("uring", "poll"):
        yield faster(f"Burst to the spool, {io}", rate[io], "LTTng", rate["lttng"], 2)
    yield faster("Into SQLite, sustained", rate["stored"], "bare insert", rate["bare"], 0.6)
    size = trace.stat().st_size / BURST_EVENTS
    yield Result("Trace size per event", f"{size:.1f} B", target="<= 50 B", met=size <= 50)


def steady(folder, options):
    trace = folder / "steady.db"
    done = record(trace, EMIT, "paced", 8, 62_500, 10)
    found = totals(trace)
    whole = found["dropped"] == 0 and found["events"] >= 5_000_000
    counts = f"{found['dropped']} of {found['events']:,}"
    yield Result("8 processes, 500 k/s: dropped", counts, target="0", met=whole)
    peak = f"{done.peak_mib:.0f} MiB"
    yield Result("... collector's peak", peak, target="<= 128 MiB", met=done.peak_mib <= 128)


def visibility(folder, options):
    trace, delays_ms = fresh(folder / "live.db"), []
    with hoptrace.record(trace), contextlib.closing(sqlite3.connect(trace)) as reader:
        for number in range(100):
            time.sleep(random.uniform(0, 0.12))
            start = time.perf_counter()
            hoptrace.mark("ping", request_id=number)
            query = "SELECT count(*) FROM events WHERE request_id = ?"
            while reader.execute(query, [str(number)]).fetchall() == [(0,)]:
                time.sleep(0.001)
            delays_ms.append((time.perf_counter() - start) * 1e3)
    figures = f"{median(delays_ms):.0f} ms, at most {max(delays_ms):.0f}"
    yield Result("Visible to SQL", figures, target="<= 250 ms", met=max(delays_ms) <= 250)


def views(folder, options):
    events, trace = options.events or folder / "events", fresh(folder / "views.db")
    if not options.events:
        synthetic.write_events(events, 1_000_000)
    run(HOPTRACE, "import", "-q", events, "-o", trace)
    seconds = {"trace": [], "lines": [], "python": [], "workload": [], "metrics": []}
    peak_mib = 0
    for _ in range(options.rounds):
        runs = [run(HOPTRACE, view, trace) for view in ("stages", "hops")]
        runs.append(run(HOPTRACE, "report", events))
        seconds["trace"].append(runs[0].seconds + runs[1].seconds)
        seconds["lines"].append(runs[2].seconds)
        seconds["workload"].append(run(HOPTRACE, "workload", trace).seconds)
        seconds["metrics"].append(run(HOPTRACE, "export", trace, "--to=prometheus").seconds)
        peak_mib = max(peak_mib, *(done.peak_mib for done in runs))
        if options.python_views:
            seconds["python"].append(run(*shlex.split(options.python_views), events).seconds)
    for key, name, least in (
        ("trace", "stages + hops, trace", 40),
        ("lines", "report, JSON Lines", 7),
    ):
        ours = median(seconds[key])
        result = Result(name, f"{ours:.2f} s", "needs --python-views", target=f">= {least} x")
        if options.python_views:
            theirs = median(seconds["python"])
            result.peer, result.ratio = f"Python {theirs:.1f} s", f"{theirs / ours:.1f} x"
            result.met = theirs / ours >= least
        yield result
    yield Result("... their peak", f"{peak_mib:.0f} MiB", target="<= 150 MiB", met=peak_mib <= 150)
    for key, name in (("workload", "workload, trace"), ("metrics", "export --to prometheus")):
        ours, both = median(seconds[key]), median(seconds["trace"])
        yield Result(name, f"{ours:.2f} s", f"stages + hops {both:.2f} s", f"{ours / both:.2f} x")


MEASURES = {
    measure.__name__: measure
    for measure in (
        *calls.MEASURES,
        burst,
        steady,
        visibility,
        nvtx.ranges,
        views,
        explaining.explaining,
        scale.scale,
        merging.merging,
        watching.top,
        watching.perfetto,
        otlp_rates.opentelemetry,
        shipping.clickhouse,
        service.idle,
        service.serving,
        service.long_run,
    )
}

"""The measures of a collector that is left running: idle, and over 100 M events."""

import contextlib
import ctypes
import json
import os
import re
import sqlite3
import subprocess
import time
import urllib.request
from pathlib import Path

from harness import BUILD, EMIT, HOPTRACE, Result, fresh, run, totals

IDLE_SECONDS = 20
EVENTS = 100_000_000
LIBC = ctypes.CDLL(None)


@contextlib.contextmanager
def collector(trace, *options):
    """Yields the process, and the environment for its workers."""
    environment = {**os.environ, "HOPTRACE_CHANNEL": f"bench-{os.getpid()}"}
    words = [HOPTRACE, "collect", "-o", fresh(trace), *options]
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        try:
            yield process, environment
        finally:
            process.terminate()


def cpu_seconds(process):
    """Of all its threads, those that have ended too."""
    clock = ctypes.c_int()
    if error := LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def idle(folder, options):
    for io, workers in (("uring", 1), ("poll", 1), ("uring", 168), ("poll", 168)):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        crowd = [BUILD / "tests/crowd", str(workers), "1", "0"]
        with (
            collector(folder / "idle.db", f"--io={io}", "--retain=1h") as (process, environment),
            subprocess.Popen(crowd, env=environment, **pipes) as job,
        ):
            job.stdout.readline()
            time.sleep(3)
            before = cpu_seconds(process)
            time.sleep(IDLE_SECONDS)
            percent = 100 * (cpu_seconds(process) - before) / IDLE_SECONDS
        name = f"Idle, {io}, {workers} worker{'s' * (workers > 1)}"
        yield Result(name, f"{percent:.2f} % of a core", target="< 0.5 %", met=percent < 0.5)


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def served_hops(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        counts = re.findall(rb"^hoptrace_hop_seconds_count.* (\d+)$", response.read(), re.MULTILINE)
    return sum(map(int, counts))


def serving(folder, options):
    """The trace holds 5 M events at the start, which a server that read it anew would pay for."""
    trace = folder / "served.db"
    with collector(trace, "--on-full=wait") as (collecting, environment):
        run(EMIT, 1, 5_000_000, "sent", env=environment)
        with contextlib.closing(sqlite3.connect(trace)) as reader:
            while reader.execute("SELECT total(stored) FROM processes").fetchall()[0][0] < 5e6:
                time.sleep(0.5)
        words = [HOPTRACE, "serve", trace, "--listen=0"]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
            url = server.stderr.readline().split()[-1]
            before = cpu_seconds(server), cpu_seconds(collecting)
            run(EMIT, "paced", 4, 25_000, IDLE_SECONDS, env=environment)
            time.sleep(8)
            hops, peak = served_hops(url), peak_mib(server)
            ours, theirs = cpu_seconds(server) - before[0], cpu_seconds(collecting) - before[1]
            start, before = time.perf_counter(), cpu_seconds(server)
            time.sleep(IDLE_SECONDS)
            percent = 100 * (cpu_seconds(server) - before) / (time.perf_counter() - start)
            server.terminate()
    stored = sum(
        row["count"] for row in json.loads(run(HOPTRACE, "hops", trace, "--format=json").output)
    )
    if hops != stored:
        raise SystemExit(f"bench: {hops} hops were served, of {stored}")
    figures = (f"{100 * seconds / IDLE_SECONDS:.1f} %" for seconds in (ours, theirs))
    name = "serve, 100 k events/s"
    yield Result(
        name, f"{next(figures)} of a core", f"collector {next(figures)}", f"{ours / theirs:.2f} x"
    )
    yield Result("... its peak", f"{peak:.0f} MiB")
    yield Result("... idle", f"{percent:.2f} % of a core")


def watch(trace, process):
    """Peak memory and the time, at 10 M and at 100 M events; and the largest file."""
    start, points, largest = time.perf_counter(), [], 0
    with contextlib.closing(sqlite3.connect(trace)) as reader:
        for mark in (EVENTS // 10, EVENTS):
            query = "SELECT total(stored + dropped + expired) FROM processes"
            while reader.execute(query).fetchall()[0][0] < mark:
                largest = max(largest, trace.stat().st_size)
                time.sleep(0.1)
            points.append((peak_mib(process), time.perf_counter() - start))
    return points, largest


def long_run(folder, options):
    trace = folder / "long.db"
    for name, bound in (("unbounded", []), ("--max-size 256M", ["--max-size=256M"])):
        with (
            collector(trace, "--on-full=wait", *bound) as (process, environment),
            subprocess.Popen(
                [EMIT, "1", str(EVENTS), "sent"], env=environment, stdout=subprocess.PIPE
            ),
        ):
            ((early_mib, _), (late_mib, seconds)), largest = watch(trace, process)
        found = totals(trace)
        if found["dropped"] != 0 or found["events"] + found["expired"] != EVENTS:
            raise SystemExit(f"bench: the run dropped {found['dropped']} events")
        yield Result(f"100 M events, {name}", f"{EVENTS / seconds / 1e6:.2f} M/s")
        yield Result(
            "... collector's peak",
            f"{late_mib:.0f} MiB",
            f"at 10 M {early_mib:.0f} MiB",
            f"{late_mib / early_mib:.2f} x",
            "<= 1.1 x",
            late_mib <= 1.1 * early_mib,
        )
        if bound:
            size = f"{largest / 2**20:.0f} MiB"
            yield Result("... largest trace", size, target="<= 256 MiB", met=largest <= 256 << 20)

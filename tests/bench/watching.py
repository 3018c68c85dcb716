"""The measures of `top` and of the export to Perfetto."""

import contextlib
import os
import pty
import subprocess
import threading
import time

from harness import BUILD, EMIT, HOPTRACE, Result, record, run, totals
from service import collector, cpu_seconds, peak_mib

SECONDS = 20
RECORDS = 5_000_000


def discard(terminal):
    with open(terminal, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while screen.read(1 << 16):
            pass


def top(folder, options):
    """The trace holds 5 M spans at the start, which a `top` that read it anew would pay for."""
    trace = folder / "watched.db"
    with collector(trace, "--on-full=wait") as (collecting, environment):
        run(BUILD / "tests/worker", "spans", RECORDS, env=environment)
        while f"{RECORDS:,} stored" not in run(HOPTRACE, "top", trace, "--window=1s").output:
            time.sleep(0.5)
        time.sleep(12)
        first = run(HOPTRACE, "top", trace, "--once")
        ours, theirs = pty.openpty()
        threading.Thread(target=discard, args=(ours,), daemon=True).start()
        streams = {"stdin": theirs, "stdout": theirs, "env": {**os.environ, "TERM": "xterm"}}
        with subprocess.Popen([HOPTRACE, "top", trace], **streams) as watcher:
            os.close(theirs)
            time.sleep(1)
            before = cpu_seconds(watcher)
            time.sleep(SECONDS)
            idle, collected = cpu_seconds(watcher), cpu_seconds(collecting)
            run(EMIT, "paced", 4, 25_000, SECONDS, env=environment)
            busy, collected = cpu_seconds(watcher) - idle, cpu_seconds(collecting) - collected
            peak = peak_mib(watcher)
            watcher.terminate()
    yield Result(
        "top, 100 k events/s",
        f"{100 * busy / SECONDS:.1f} % of a core",
        f"collector {100 * collected / SECONDS:.1f} %",
        f"{busy / collected:.2f} x",
    )
    yield Result("... its peak", f"{peak:.0f} MiB")
    yield Result("... idle", f"{100 * (idle - before) / SECONDS:.2f} % of a core")
    yield Result("... first screen, after 5 M spans", f"{1000 * first.seconds:.0f} ms")


def perfetto(folder, options):
    trace, out = folder / "exported.db", folder / "exported.pftrace"
    for name, command in (
        ("events", [EMIT, "paced", 4, RECORDS // 20, 5]),
        ("spans", [BUILD / "tests/worker", "spans", RECORDS]),
    ):
        record(trace, *command, options=["--on-full=wait"])
        count = totals(trace)[name]
        export = run(HOPTRACE, "export", trace, "--to=perfetto", "--out", out)
        yield Result(
            f"Perfetto export, {count / 1e6:.0f} M {name}",
            f"{count / export.seconds / 1e6:.2f} M/s, {out.stat().st_size / count:.0f} B each",
        )
        yield Result("... its peak", f"{export.peak_mib:.0f} MiB")
        out.unlink()

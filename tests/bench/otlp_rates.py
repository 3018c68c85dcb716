"""Converting a trace to OTLP, and shipping it to a receiver that only weighs it."""

import contextlib
import http.server
import os
import re
import subprocess
import threading
import time
from statistics import median

import synthetic
from harness import EMIT, HOPTRACE, Result, fresh, run, totals
from service import IDLE_SECONDS, collector, cpu_seconds, peak_mib

EVENTS = 1_000_000


class Scale(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.weight += len(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *words):
        pass


@contextlib.contextmanager
def shipper(trace, *options):
    """Yields the process and its receiver, which has the number of spans afterwards."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Scale) as scale:
        scale.weight = 0
        threading.Thread(target=scale.serve_forever, args=(0.01,), daemon=True).start()
        state = fresh(trace.with_suffix(".state"))
        url = f"http://127.0.0.1:{scale.server_port}"
        words = [HOPTRACE, "ship", trace, "--otlp", url, "--state", state, *options]
        environment = {**os.environ, "no_proxy": "*"}
        start = time.perf_counter()
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
            yield process, scale
            messages = process.stderr.read()
        scale.seconds = time.perf_counter() - start
        scale.shutdown()
    if process.returncode or "warning" in messages:
        raise SystemExit(f"bench: {messages}")
    scale.spans = int(re.search(r"sent ([\d,]+)", messages)[1].replace(",", ""))


def backlog(folder, options):
    trace = fresh(folder / "otlp.db")
    synthetic.write_events(folder / "events", EVENTS)
    run(HOPTRACE, "import", "-q", folder / "events", "-o", trace)
    events = totals(trace)["events"]
    for name, suffix in (("export --to otlp", "jsonl"), ("... binary", "pb")):
        out = folder / f"spans.{suffix}"
        runs = [
            run(HOPTRACE, "export", trace, "--to=otlp", "--out", fresh(out))
            for _ in range(options.rounds)
        ]
        rate = events / median(done.seconds for done in runs) / 1e6
        yield Result(
            name, f"{rate:.2f} M events/s", f"{out.stat().st_size / events:.0f} B an event"
        )
    yield Result("... its peak", f"{max(done.peak_mib for done in runs):.0f} MiB")
    for name, more in (("ship --otlp", []), ("... --gzip", ["--gzip"])):
        seconds = []
        for _ in range(options.rounds):
            with shipper(trace, *more) as (_, scale):
                pass
            seconds.append(scale.seconds)
        rate = events / median(seconds) / 1e6
        yield Result(name, f"{rate:.2f} M events/s", f"{scale.weight / events:.0f} B an event")
    yield Result("... spans an event", f"{scale.spans / events:.2f}")


def following(folder):
    trace = folder / "followed.db"
    with (
        collector(trace, "--on-full=wait") as (collecting, environment),
        shipper(trace, "--follow") as (shipping, scale),
    ):
        run(EMIT, "paced", 4, 25_000, IDLE_SECONDS, env=environment)
        time.sleep(9)
        ours, theirs, peak = cpu_seconds(shipping), cpu_seconds(collecting), peak_mib(shipping)
        time.sleep(IDLE_SECONDS)
        idle = 100 * (cpu_seconds(shipping) - ours) / IDLE_SECONDS
        shipping.terminate()
    query = "SELECT (SELECT count(*) FROM hops) + (SELECT count(*) FROM requests)"
    expected = int(run(HOPTRACE, "sql", trace, query, "--format=csv").output.split()[-1])
    if scale.spans != expected:
        raise SystemExit(f"bench: {scale.spans} spans were shipped, of {expected}")
    yield Result(
        "... --follow, 100 k events/s",
        f"{100 * ours / IDLE_SECONDS:.1f} % of a core",
        f"collector {100 * theirs / IDLE_SECONDS:.1f} %",
        f"{ours / theirs:.2f} x",
    )
    yield Result("... its peak", f"{peak:.0f} MiB")
    yield Result("... idle", f"{idle:.2f} % of a core")


def opentelemetry(folder, options):
    yield from backlog(folder, options)
    yield from following(folder)

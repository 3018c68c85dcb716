"""Shipping to a ClickHouse server on this machine, and what sizing a fleet needs to know."""

import http.server
import json
import os
import random
import resource
import sys
import threading
import time
from pathlib import Path
from statistics import median

import synthetic
from harness import (
    EMIT,
    HOPTRACE,
    Result,
    fresh,
    record,
    require_whole,
    run,
    totals,
    warm_page_cache,
)

sys.path.append(str(Path(__file__).resolve().parent.parent))
from clickhouse_servers import running

EVENTS = 10_000_000
SIZING_EVENTS = 1_000_000
SLOW_STREAMS = 100_000
SMALL_INSERTS = 100


def server_seconds(server):
    """Of the whole process, since its threads come and go."""
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def await_merges(server):
    quiet = 0
    while quiet < 20:
        quiet = 0 if server.value("SELECT count() FROM system.merges") else quiet + 1
        time.sleep(0.1)


def ship(trace, url, *options):
    state = fresh(trace.with_suffix(".state"))
    return run(HOPTRACE, "ship", "-q", trace, "--clickhouse", url, "--state", state, *options)


def require_all(server, events):
    if (found := server.value("SELECT count() FROM hoptrace.events")) != events:
        raise SystemExit(f"bench: ClickHouse has {found} events, of {events}")


class Scale(http.server.BaseHTTPRequestHandler):
    """Weighs what is inserted, and answers every question with 1."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_insert = "query=INSERT" in self.path
        self.server.weight += len(body) if is_insert else 0
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"" if is_insert else (1).to_bytes(8, "little"))

    def log_message(self, *words):
        pass


def weigh(trace, *options):
    """Bytes on the wire, and the shipper's CPU time."""
    with http.server.HTTPServer(("127.0.0.1", 0), Scale) as scale:
        scale.weight = 0
        threading.Thread(target=scale.serve_forever, daemon=True).start()
        before = children_seconds()
        ship(trace, f"http://127.0.0.1:{scale.server_port}", *options)
        scale.shutdown()
    return scale.weight, children_seconds() - before


def keeping_up(folder, options, server):
    trace, stored, shipped, served = folder / "shipped.db", [], [], []
    for _ in range(options.rounds):
        warm_page_cache(folder)
        stored.append(record(trace, EMIT, 1, EVENTS, "sent", options=["--on-full=wait"]).seconds)
        require_whole(trace, EVENTS)
        warm_page_cache(folder)
        before = server_seconds(server)
        done = ship(trace, server.url)
        shipped.append(done.seconds)
        await_merges(server)
        served.append(server_seconds(server) - before)
        require_all(server, EVENTS)
        server.run("DROP DATABASE hoptrace")
    ours, theirs = (EVENTS / median(seconds) / 1e6 for seconds in (shipped, stored))
    ratio = f"{ours / theirs:.2f} x"
    peer = f"into SQLite {theirs:.2f} M/s"
    yield Result("ship --clickhouse", f"{ours:.2f} M/s", peer, ratio, ">= 1 x", ours >= theirs)
    yield Result("... its peak", f"{done.peak_mib:.0f} MiB")
    yield Result("... its own CPU for an event", f"{weigh(trace)[1] / EVENTS * 1e9:,.0f} ns")
    yield Result("... the server's, with merges", f"{median(served) / EVENTS * 1e9:,.0f} ns")


def write_slow_streams(folder, count):
    """So many take turns that no chunk of the trace has two events of one request."""
    rng = random.Random(7)
    requests = [f"req-{rng.randbytes(8).hex()}" for _ in range(SLOW_STREAMS)]
    ends = [("stage_stream_chunk_sent", "to_stage"), ("stage_stream_chunk_received", "from_stage")]
    folder.mkdir()
    with (folder / "events_vocoder_700.jsonl").open("w") as file:
        for number in range(count):
            turn, place = divmod(number, SLOW_STREAMS)
            name, peer_key = ends[turn % 2]
            line = {
                "request_id": requests[place],
                "stage": "vocoder",
                "event_name": name,
                "timestamp_ns": 1_800_000_000 * 10**9 + number * 100_000 + rng.randrange(100_000),
                "run_id": "bench",
                "pid": 700,
                "metadata": {peer_key: "vocoder", "chunk_id": turn // 2},
            }
            print(json.dumps(line), file=file)


def costs(folder, server, title, write_events):
    folder.mkdir()
    trace = folder / "trace.db"
    write_events(folder / "events", SIZING_EVENTS)
    run(HOPTRACE, "import", "-q", folder / "events", "-o", trace)
    events = totals(trace)["events"]
    yield Result(title, "")
    for name, more in (("on the wire", []), ("with --gzip", ["--gzip"])):
        weight, seconds = weigh(trace, *more)
        cost = f"shipper {seconds / events * 1e9:,.0f} ns"
        yield Result(f"... an event {name}", f"{weight / events:.1f} B", cost)
    # Only the merges of tables that exist can be stopped.
    server.run_script(run(HOPTRACE, "ship", "--print=schema").output)
    server.run("SYSTEM STOP MERGES")
    before = server_seconds(server)
    ship(trace, server.url, "--gzip")
    inserted = server_seconds(server)
    yield Result("... server's CPU to insert it", f"{(inserted - before) / events * 1e9:,.0f} ns")
    server.run("SYSTEM START MERGES")
    while server.value("SELECT count() FROM system.parts WHERE active AND table = 'bundles'") > 1:
        server.run("OPTIMIZE TABLE hoptrace.bundles")
        await_merges(server)
    merged = server_seconds(server) - inserted
    yield Result("... to merge it once", f"{merged / events * 1e9:,.0f} ns")
    size = server.value("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")
    yield Result("... on the server's disk", f"{size / events:.1f} B")
    bundles = server.value("SELECT count() FROM hoptrace.bundles")
    yield Result("... events in a bundle", f"{events / bundles:.1f}")
    require_all(server, events)
    for name in ("stages", "hops"):
        before = server_seconds(server)
        remote = run(HOPTRACE, name, "--clickhouse", server.url, "--format=json")
        cost = f"{(server_seconds(server) - before) / events * 1e9:,.0f} ns"
        if json.loads(remote.output) != json.loads(
            run(HOPTRACE, name, trace, "--format=json").output
        ):
            raise SystemExit(f"bench: ClickHouse's {name} differ from the trace's")
        yield Result(f"... server's CPU for {name}", cost, f"{remote.seconds:.2f} s in all")
    server.run("DROP DATABASE hoptrace")


def small_inserts(folder, server):
    """What a batch of runs, processes and events costs by itself, with next to no rows."""
    trace = folder / "small.db"
    record(trace, EMIT, 1, 32, "sent")
    ship(trace, server.url, "--database=small")
    before = server_seconds(server)
    for _ in range(SMALL_INSERTS):
        ship(trace, server.url, "--database=small")
    await_merges(server)
    cost = (server_seconds(server) - before) / SMALL_INSERTS
    yield Result("the server's CPU for a batch", f"{cost * 1e3:.1f} ms")


def clickhouse(folder, options):
    with running(folder / "server") as (server,):
        yield from keeping_up(folder, options, server)
        yield from costs(
            folder / "mixed", server, "a speech server's events", synthetic.write_events
        )
        yield from costs(folder / "slow", server, "slow streams", write_slow_streams)
        yield from small_inserts(folder, server)

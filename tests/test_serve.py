"""`hoptrace serve` beside real collectors, and before a real Prometheus."""

import json
import os
import re
import signal
import sqlite3
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from exposition import DIRECT, Metrics, export, fetch
from metrics_sample import everything
from product import (
    HOPTRACE,
    ROOT,
    WORKER,
    cli,
    event,
    leak_checked,
    record,
    record_python,
    run,
    span,
    value,
    view,
    wait_until,
    write_events,
    write_script,
)

PROMETHEUS = ROOT / "build/prometheus/usr/bin"
NAMES = "--names=vllm-omni,sglang"


class Server:
    """Every scrape checks that no counter has fallen."""

    def __init__(self, process):
        self.process = process
        self.url = re.search(r"serving .* at (\S+)", process.stderr.readline())[1]
        self.counters = {}

    def scrape(self):
        metrics = Metrics(fetch(self.url))
        assert all(metrics[key] >= count for key, count in self.counters.items())
        self.counters = metrics.counters()
        return metrics

    def pause(self):
        """Between two readings, since a reader that stands still holds up a small trace."""

        def stops_at_rest():
            self.process.stop()
            files = Path(f"/proc/{self.process.pid}/fd").iterdir()
            if not any("trace.db" in os.readlink(file) for file in files):
                return True
            self.process.send_signal(signal.SIGCONT)
            return False

        wait_until(stops_at_rest)

    def await_total(self, name, total):
        wait_until(lambda: self.scrape().total(name) >= total)
        metrics = self.scrape()
        assert metrics.total(name) == total
        return metrics


@pytest.fixture
def serve(start):
    def serve(*options):
        return Server(
            start(HOPTRACE, "serve", "trace.db", "--listen=0", *options, env=leak_checked())
        )

    return serve


@pytest.fixture
def python(worker):
    """A process that runs each line it is given."""

    def python():
        script = """
            import sys, threading, time
            from hoptrace import *
            for line in sys.stdin:
                exec(line)
                print("on" if enabled() else "off", flush=True)
        """
        return worker(write_script(script), program=sys.executable)

    return python


def test_it_serves_what_export_prints(serve):
    everything()
    server = serve(NAMES)
    assert server.url.startswith("http://127.0.0.1:")
    with DIRECT.open(server.url) as response:
        assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
        assert (
            response.read().decode() == cli("export", "trace.db", "--to=prometheus", NAMES).stdout
        )
    for request, status in (
        (server.url + "/other", 404),
        (urllib.request.Request(server.url, data=b"x"), 405),
    ):
        with pytest.raises(urllib.error.HTTPError) as caught:
            DIRECT.open(request)
        with caught.value:
            assert caught.value.code == status
    assert server.process.finish(signal.SIGTERM) == ""


def test_a_request_that_comes_in_parts_is_counted_once(collect, python, serve):
    collector = collect()
    sender, receiver = python(), python()
    server = serve()
    assert sender.ask("mark('request_admission', request_id='r'); mark('x_start', request_id='r')")
    sender.ask("workload(request_id='r', num_tokens_out=5); s = span('long'); s.__enter__()")
    for number in range(3):
        receiver.ask(f"received('a', chunk_id={number}, stage='b', request_id='r')")
        sender.ask(f"sent('b', chunk_id={number}, stage='a', request_id='r')")
        metrics = server.await_total("hoptrace_hop_seconds_count", number + 1)
    assert metrics.of("hoptrace_collector_live") == 1
    for name in ("tokens_out_total", "span_seconds_count", "interval_seconds_count"):
        assert metrics.total(f"hoptrace_{name}") == 0
    sender.ask("s.__exit__(None, None, None); mark('x_end', request_id='r')")
    sender.ask(
        "workload(request_id='r', num_tokens_out=8); mark('terminal_response', request_id='r')"
    )
    server.await_total("hoptrace_tokens_out_total", 8)
    sender.ask("workload(request_id='r', num_tokens_out=9); pool(capacity=4, available=1)")
    server.await_total("hoptrace_tokens_out_total", 9)
    collector.finish(signal.SIGINT)
    wait_until(lambda: server.scrape().of("hoptrace_collector_live") == 0)
    assert server.scrape() == pytest.approx(export("trace.db"))
    assert server.scrape().total("hoptrace_chunk_gap_seconds_count") == 2
    server.process.finish(signal.SIGINT)


def test_spans_are_found_whatever_their_ids(collect, python, serve):
    collect()
    slow, busy = python(), python()
    server = serve()
    slow.ask("add_span('s', time.time_ns(), 1)")
    busy.ask("[add_span('s', time.time_ns(), 1) for _ in range(400)]")
    server.await_total("hoptrace_span_seconds_count", 401)
    slow.ask("add_span('s', time.time_ns(), 1)")
    server.await_total("hoptrace_span_seconds_count", 402)
    assert value("SELECT id FROM spans ORDER BY start_ns DESC LIMIT 1") < value(
        "SELECT max(id) FROM spans"
    )


def test_following_a_busy_pipeline_ends_where_export_does(collect, worker, serve):
    collector = collect("--on-full=wait")
    server = serve(NAMES)
    for example in ("pipeline", "omni", "pools", "pipeline", "omni"):
        worker(ROOT / f"docs/examples/{example}.py", program=sys.executable).finish()
        server.scrape()
    assert "warning" not in collector.finish(signal.SIGINT)
    wait_until(lambda: server.scrape().of("hoptrace_collector_live") == 0)
    served, exported = server.scrape(), export("trace.db", NAMES)
    assert served.total("hoptrace_request_seconds_count") == 130
    assert served == pytest.approx(exported)


def test_a_long_request_is_read_only_near_its_end(collect, python, serve):
    collect("--on-full=wait")
    worker = python()
    server = serve()
    pairs = "[mark(name, request_id='r') for name in ['x_end', 'x_start'] * {}]"
    worker.ask("mark('x_start', request_id='r')")
    total = 0
    for count in (10_000, 10_000, 10_000, 1):
        worker.ask(pairs.format(count))
        total += count
        server.await_total("hoptrace_interval_seconds_count", total)


@pytest.mark.parametrize("is_admitted", [True, False])
def test_the_workload_of_a_long_request_is_whole(collect, python, serve, is_admitted):
    collector = collect("--on-full=wait")
    worker = python()
    server = serve()
    worker.ask("scope = request('r'); scope.__enter__()")
    worker.ask(f"mark('request_admission' if {is_admitted} else 'x'); workload(num_tokens_in=7)")
    chunks = "[(sent('b', chunk_id=n, metadata={{'audio_frames': 24}}), "
    chunks += "received('unknown', chunk_id=n, stage='b')) for n in range({}, {})]"
    for end in (9000, 18000, 27000):
        worker.ask(chunks.format(end - 9000, end))
        worker.ask(f"workload(num_tokens_out={end})")
        server.await_total("hoptrace_hop_seconds_count", end)
    worker.ask("mark('terminal_response')")
    collector.finish(signal.SIGINT)
    wait_until(lambda: server.scrape().of("hoptrace_collector_live") == 0)
    served = server.scrape()
    for name, total in (
        ("tokens_in_total", 7),
        ("tokens_out_total", 27000),
        ("partial_requests_total", 0),
    ):
        assert served.total(f"hoptrace_{name}") == total
    assert served.total("hoptrace_chunk_gap_seconds_count") == 26999
    assert not is_admitted or served == pytest.approx(export("trace.db"))


def test_a_label_or_an_ending_that_comes_late_counts_nothing_again(collect, python, serve):
    collect()
    sender, receiver = python(), python()
    server = serve()
    sender.ask("scope = request('r'); scope.__enter__(); workload(stage_gen_time_ms=1)")
    sender.ask("sent('b', metadata={'size_bytes': 9}); mark('terminal_response')")
    sender.ask("gauge('g', 1, timestamp_ns=time.time_ns() + 10**13)")
    server.await_total("hoptrace_requests_finished_total", 1)
    server.await_total("hoptrace_value", 1)
    receiver.ask("set_labels(replica=1); received('unknown', stage='b', request_id='r')")
    sender.ask("workload(stage_type='llm', replica_id=2, failure_reason='client_disconnect')")
    sender.ask("gauge('g', 2)")
    for name, total in (("requests_failed_total", 1), ("hop_seconds_count", 1), ("value", 2)):
        metrics = server.await_total(f"hoptrace_{name}", total)
    for name in (
        "transfer_size_bytes_count",
        "generation_seconds_count",
        "requests_finished_total",
    ):
        assert metrics.total(f"hoptrace_{name}") == 1


def test_counters_outlast_retention(collect, python, serve):
    collect("--max-size=4M", "--on-full=wait")
    worker = python()
    server = serve()
    batch = "[(mark('x_start', request_id=n), add_span('s', time.time_ns(), 1), "
    batch += "mark('x_end', request_id=n, metadata={{'n': str(n) * 300}})) for n in range({}, {})]"
    worker.ask("mark('request_admission', request_id='slow')")
    total = 0
    while not server.scrape().of("hoptrace_expired_total") or total < 3000:
        worker.ask(batch.format(total, total + 1000) + "; mark('tick', request_id='slow')")
        total += 1000
        server.await_total("hoptrace_interval_seconds_count", total)
    server.await_total("hoptrace_span_seconds_count", total)
    assert value("SELECT count(*) FROM spans") < total
    worker.ask("mark('terminal_response', request_id='slow')")
    metrics = server.await_total("hoptrace_partial_requests_total", 1)
    assert metrics.of("hoptrace_stored_total") == 3 * total + total // 1000 + 2
    assert metrics.of("hoptrace_overtaken_total") == 0

    server.pause()
    worker.ask(batch.format(total, total + 20_000))
    wait_until(lambda: view("info", "trace.db")["expired"] > 3 * total + 1000)
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: server.scrape().of("hoptrace_overtaken_total") > 0)


def test_losses_are_served_and_a_killed_collector_shows(collect, python, serve):
    collector = collect()
    worker = python()
    server = serve()
    assert server.scrape().of("hoptrace_lost_total", cause="bad_call") == 0
    worker.ask("mark('x'); gauge('g', 'text'); gauge('g', 'text')")
    assert (
        server.await_total("hoptrace_lost_total", 2).of("hoptrace_lost_total", cause="bad_call")
        == 2
    )
    collector.finish(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: server.scrape().of("hoptrace_uncounted_loss", cause="unfinished") == 1)
    cli("recover", "trace.db")
    wait_until(lambda: server.scrape().total("hoptrace_uncounted_loss") == 0)


def test_it_goes_on_through_new_runs_and_a_new_trace(serve):
    three_spans = "[hoptrace.add_span('s', 10**18, 1) for _ in range(3)]"
    record_python(three_spans)
    server = serve()
    record_python(three_spans)
    server.await_total("hoptrace_span_seconds_count", 6)
    os.remove("trace.db")
    wait_until(lambda: server.scrape().of("hoptrace_trace_readable") == 0)
    record_python(three_spans.replace("3", "7"))
    metrics = server.await_total("hoptrace_span_seconds_count", 13)
    assert (metrics.of("hoptrace_stored_total"), metrics.of("hoptrace_trace_readable")) == (13, 1)
    messages = server.process.finish(signal.SIGTERM)
    assert "the metrics stand still" in messages
    assert "can be read again" in messages


def test_a_reading_that_fails_halfway_counts_nothing(serve):
    cli("import", write_events([event("x", 0)]))
    server = serve()
    server.pause()
    cli("import", write_events([event("x_start", 1), event("x_end", 2), span("s", 0, 1, id=1)]))

    def move_thread(by):
        connection = sqlite3.connect("trace.db", isolation_level=None)
        connection.execute("UPDATE _span SET thread = thread + ?", [by])
        connection.close()

    move_thread(1000)
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: server.scrape().of("hoptrace_trace_readable") == 0)
    assert server.scrape().total("hoptrace_interval_seconds_count") == 0
    move_thread(-1000)
    assert (
        server.await_total("hoptrace_span_seconds_count", 1).total(
            "hoptrace_interval_seconds_count"
        )
        == 1
    )


def test_it_says_why_it_cannot_start(serve):
    record(WORKER, "every_call")
    taken = urllib.parse.urlsplit(serve().url).port
    for words, status, message in (
        (["trace.db", f"--listen={taken}"], 1, "Address already in use; give another --listen"),
        (["trace.db", "--listen=70000"], 2, "--listen takes PORT, HOST:PORT"),
        (["trace.db", "--listen=::1"], 2, "--listen takes PORT, HOST:PORT"),
        (["trace.db", "--names=other"], 2, "--names takes"),
        (["missing.db", "--listen=0"], 1, "missing.db: No such file"),
        ([write_events([event("x", 0)]), "--listen=0"], 1, "`hoptrace import` makes one"),
        ([], 2, "give one trace"),
    ):
        assert message in cli("serve", *words, status=status).stderr


def test_only_serve_needs_libmicrohttpd():
    Path("libmicrohttpd.so.12").write_text("not a library")
    broken = {**os.environ, "LD_LIBRARY_PATH": os.getcwd()}
    record(WORKER, "every_call", env=broken)
    assert (
        "apt install libmicrohttpd12"
        in cli("serve", "trace.db", "--listen=0", status=1, env=broken).stderr
    )


@pytest.mark.heavy
def test_promtool_finds_fault_only_with_the_dashboards_own_names():
    check = PROMETHEUS / "promtool", "check", "metrics"
    run(*check, input=cli("export", everything(), "--to=prometheus").stdout)
    found = run(*check, input=cli("export", "trace.db", "--to=prometheus", NAMES).stdout, status=3)
    complaint = r"(vllm_omni|sglang):\w+ metric names should not contain (':'|abbreviated units)"
    assert all(re.fullmatch(complaint, line) for line in found.stderr.splitlines())


@pytest.mark.heavy
def test_a_real_prometheus_scrapes_it(start, serve):
    everything()
    server = serve(NAMES)
    target = {"targets": [urllib.parse.urlsplit(server.url).netloc]}
    job = {"job_name": "hoptrace", "scrape_interval": "1s", "static_configs": [target]}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    prometheus = start(
        PROMETHEUS / "prometheus",
        *("--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        "--web.listen-address=127.0.0.1:0",
    )
    listening = next(line for line in prometheus.stderr if "Listening on" in line)
    address = re.search(r"address=(\S+)", listening)[1]
    assert any("ready to receive" in line for line in prometheus.stderr)

    def query(expression):
        answer = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        return json.loads(answer)["data"]["result"]

    wait_until(lambda: query("up == 1"))
    assert float(query("scrape_samples_scraped")[0]["value"][1]) == len(server.scrape())
    assert query("hoptrace_span_items_total")[0]["metric"]["name"] == 'say "hi"\\\n'
    assert query("histogram_quantile(1, vllm_omni:audio_rtf_bucket)")[0]["value"][1] == "0.25"
    assert [each["value"][1] for each in query("sglang:token_usage")] == ["0.67", "0.67"]

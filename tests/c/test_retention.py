"""--retain and --max-size."""

import os
import signal
import sys
import time

import pytest
from audit import audit
from product import (
    COUNTER,
    WORKER,
    cli,
    column,
    exported,
    pick,
    record,
    rows,
    ticks,
    value,
    view,
    wait_until,
)

MAX_BYTES = 4 << 20


def books(**options):
    return rows("SELECT sum(stored), sum(dropped), sum(expired) FROM processes", **options)[0]


def assert_whole():
    """Every view reads it, and the books say what is there."""
    assert value("PRAGMA integrity_check") == "ok"
    assert books()[0] == sum(
        value(f"SELECT count(*) FROM {name}") for name in ("events", "spans", "gauges")
    )
    assert cli("export", "trace.db", "--to=jsonl").stdout.count("\n") == books()[0]
    cli("report", "trace.db")


def test_max_size_keeps_the_newest_and_counts_the_rest(collect, worker, io):
    collector = collect(io, "--max-size=4M", "--on-full=wait")
    process = worker()
    largest = 0
    for _ in range(50):
        process.ask(20_000)
        largest = max(largest, os.path.getsize("trace.db"))
    assert "older events have expired" in collector.finish(signal.SIGTERM)
    assert max(largest, os.path.getsize("trace.db")) <= MAX_BYTES
    assert os.path.getsize("trace.db") > MAX_BYTES * 3 / 4
    stored, dropped, expired = books()
    assert (stored + expired, dropped) == (1_000_000, 0)
    assert ticks() == list(range(expired, 1_000_000))
    assert view("info", "trace.db")["expired"] == expired
    for name in ("stages", "hops", "spans", "requests"):
        assert f"{expired:,} older events have expired" in cli(name, "trace.db").stderr


def test_retain_expires_by_age_even_when_nothing_comes(collect, worker, io):
    collector = collect(io, "--retain=1s")
    before = time.monotonic()
    worker("every_call").finish()  # one of its spans has a time of its own, long ago
    wait_until(lambda: books()[2] == 9)
    assert time.monotonic() - before >= 1
    for name in ("events", "spans", "span_requests", "gauges", "requests", "intervals", "hops"):
        assert value(f"SELECT count(*) FROM {name}") == 0
    collector.finish(signal.SIGTERM)
    record(WORKER, "every_call")
    assert books() == (9, 0, 9)
    assert value("SELECT count(*) FROM hops") == 2
    assert_whole()


def test_what_is_younger_than_retain_stays(collect, worker):
    collector = collect("--retain=1h")
    worker("every_call").finish()
    collector.finish(signal.SIGTERM)
    assert books() == (9, 0, 0)
    assert pick(view("info", "trace.db")["runs"], "retain_ms", "max_bytes") == [(3_600_000, None)]


def test_a_hung_workers_span_outlasts_retention_until_it_has_ended(collect, worker):
    collect("--retain=1s")
    hung, doomed = worker("hung"), worker("hung")
    assert hung.ask(5)
    assert doomed.ask(5)
    wait_until(lambda: books() == (2, 0, 10))
    assert (
        pick(view("report", "trace.db")["unfinished"], "where", "request_id")
        == [("stuck", "r1")] * 2
    )
    hung.finish()
    doomed.finish(signal.SIGKILL, status=-9)
    wait_until(lambda: value("SELECT count(*) FROM spans") == 0)
    assert column("SELECT expired FROM processes") == [6, 6]
    assert value("SELECT count(*) FROM requests") == 0


def test_pairs_follow_what_is_left_and_a_cut_request_is_not_complete():
    record(WORKER, "long_request", 300_000, options=["--max-size=4M"])
    stored = books()[0]
    assert stored > 50_000
    assert os.path.getsize("trace.db") <= MAX_BYTES
    (hop,) = view("hops", "trace.db")
    assert (hop["count"], hop["unmatched"]) == (stored // 2, stored % 2)
    assert rows("SELECT count(*), max(chunk_id) FROM hops") == [(stored // 2, 299_999)]
    cli("import", "trace.db", "-o", "copy.db")
    for trace in ("trace.db", "copy.db"):
        assert rows("SELECT request_id, complete FROM requests", trace=trace) == [("long", 0)]
        assert pick(view("requests", trace), "complete") == [(False,)]
    assert books(trace="copy.db") == books()


def test_spans_of_slow_and_fast_threads_expire_in_the_order_they_came(collect, worker, io):
    collector = collect(io, "--max-size=4M", "--on-full=wait")
    counters = {
        n: worker(f"ledger-{n}", 2, burst, program=COUNTER) for n, burst in enumerate((1, 50))
    }
    wait_until(lambda: (books()[2] or 0) > 100_000)
    for counter in counters.values():
        counter.finish(signal.SIGTERM)
    collector.finish(signal.SIGTERM)
    assert audit({counter.pid: f"ledger-{n}" for n, counter in counters.items()}).faults == {}
    spans = {}
    for request in column("SELECT request_id FROM spans"):
        thread, number = request.rsplit("/", 1)
        spans.setdefault(thread, []).append(int(number))
    for numbers in spans.values():
        assert sorted(numbers) == list(range(min(numbers), max(numbers) + 8, 8))
    assert_whole()


@pytest.mark.unsanitized  # too slow under ThreadSanitizer
def test_names_threads_and_requests_that_have_expired_make_room():
    script = """if True:
        import threading, hoptrace
        def work(first):
            for n in range(first, first + 10):
                with hoptrace.stage(f"stage-{n // 1000}"):
                    hoptrace.mark(f"name-{n % 1000}", request_id=n, metadata={"n": n})
        for first in range(0, 300_000, 10):
            thread = threading.Thread(target=work, args=[first])
            thread.start()
            thread.join()
    """
    record(sys.executable, "-c", script, options=["--max-size=4M"])
    stored, dropped, expired = books()
    assert (stored + expired, dropped) == (300_000, 0)  # more names than a trace holds at once
    assert stored > 5000
    assert os.path.getsize("trace.db") <= MAX_BYTES
    found = pick(exported("trace.db"), "stage", "event_name", "request_id", "metadata")
    numbers = sorted({metadata["n"] for *_, metadata in found})
    assert len(numbers) == stored
    assert found == [(f"stage-{n // 1000}", f"name-{n % 1000}", str(n), {"n": n}) for n in numbers]


@pytest.mark.unsanitized
def test_open_spans_do_not_crowd_the_newest_events_out():
    script = """if True:
        import os, hoptrace
        text = {"text": "x" * 10_000}
        spans = [hoptrace.span("s", metadata=text).__enter__() for _ in range(600)]
        for n in range(100_000):
            hoptrace.mark("tick", metadata={"chunk_id": n})
        os._exit(0)
    """
    record(sys.executable, "-c", script, options=["--max-size=4M"])
    assert os.path.getsize("trace.db") <= MAX_BYTES
    assert ticks() == list(range(100_000))
    assert sum(books()) == 100_600


def test_processes_that_have_expired_are_folded_into_one_row():
    record(WORKER, "short_processes", 1500, 400, options=["--max-size=4M", "--shm-budget=64M"])
    stored, dropped, expired = books()
    assert stored + dropped + expired == 1500 * 400
    assert set(column("SELECT stored + dropped + expired FROM processes WHERE pid NOT NULL")) == {
        400
    }
    assert value("SELECT count(*) FROM processes") < 1000
    assert value("SELECT sum(expired + dropped) FROM processes WHERE pid IS NULL") > 500 * 400
    assert rows("SELECT pid, count(*) FROM events GROUP BY 1") == rows(
        "SELECT pid, sum(stored) FROM processes WHERE stored GROUP BY 1"
    )
    assert_whole()


def test_a_large_trace_shrinks_to_a_new_bound_and_recovery_keeps_to_it(collect, worker):
    record(WORKER, "threads", 1, 600_000)
    assert os.path.getsize("trace.db") > 2 * MAX_BYTES
    collector = collect("--max-size=4M", "--retain=1h", "--shm-budget=128M")
    wait_until(lambda: books()[2])
    collector.finish(signal.SIGKILL, status=-9)
    worker("threads", 1, 400_000).finish()
    cli("recover", "trace.db")
    assert os.path.getsize("trace.db") <= MAX_BYTES
    assert sum(books()) == 1_000_000
    assert_whole()


def test_a_request_too_long_to_pair_live_is_named_and_an_import_pairs_it():
    assert "has more than 500,000 events" in record(WORKER, "long_request", 260_000).stderr
    assert rows("SELECT count(*), (SELECT complete FROM requests) FROM hops") == [(250_000, 0)]
    assert "cover only that many" in cli("sql", "trace.db", "SELECT 1").stderr
    assert pick(view("hops", "trace.db"), "count") == [(260_000,)]
    cli("import", "trace.db", "-o", "copy.db")
    assert value("SELECT count(*) FROM hops", trace="copy.db") == 260_000


@pytest.mark.parametrize("option", ["--max-size=1M", "--spool-limit=lots", "--retain=0"])
def test_a_useless_bound_is_refused(option):
    assert "or more, such as" in cli("record", option, "true", status=2).stderr

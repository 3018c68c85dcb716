"""Merging again, with sources that have changed since."""

import contextlib
import shutil
import signal
import sqlite3
import sys
from collections import Counter
from pathlib import Path

import pytest
from product import (
    WORKER,
    cli,
    column,
    event,
    exported,
    record,
    rows,
    ticks,
    value,
    view,
    wait_until,
    write_events,
    write_script,
)

CONTENTS = (
    "SELECT * FROM events",
    "SELECT * FROM gauges",
    "SELECT * FROM requests",
    "SELECT * FROM processes",
    "SELECT * FROM losses",
    "SELECT * FROM runs",
    "SELECT s.name, s.start_ns, s.duration_ns, s.items, s.metadata, p.name, p.start_ns "
    "FROM spans s LEFT JOIN spans p ON p.id = s.parent_id",
    "SELECT m.request_id, start_ns FROM span_requests m JOIN spans ON id = span_id",
)


def contents(trace="trace.db"):
    return [Counter(rows(query, trace=trace)) for query in CONTENTS]


def books(trace):
    return rows("SELECT sum(stored), sum(expired) FROM processes", trace=trace)[0]


def test_merging_again_adds_only_new_runs_and_keeps_equal_pids_apart():
    record(WORKER, "every_call", options=["-o", "a.db", "--run=same"])
    hosts = [write_events([{**event("x", 0, run="same"), "host": host}], host) for host in "bc"]
    assert "merged 11 new records" in cli("merge", "a.db", *hosts).stderr
    before = contents()
    messages = cli("merge", "a.db", *hosts).stderr
    assert "merged 0 new records from 3 sources into trace.db, which has 1 run and 3 h" in messages
    assert contents() == before
    assert sorted(column("SELECT host FROM processes WHERE pid = 1")) == ["b", "c"]
    record(WORKER, "every_call", options=["-o", "a.db", "--run=next"])
    assert "merged 9 new records" in cli("merge", "a.db").stderr


def test_a_trace_that_was_live_is_completed(collect, worker):
    script = write_script("""
        with hoptrace.request("r"), hoptrace.span("long", metadata={"a": 1}) as long:
            with hoptrace.span("first", request_ids=["r", "s"]):
                hoptrace.mark("twin", timestamp_ns=5)
                hoptrace.gauge("depth", 1)
            input()
            with hoptrace.span("second"):
                hoptrace.mark("twin", timestamp_ns=5)
                hoptrace.gauge("depth", 1)
            long.set(items=3, metadata={"b": 2})
    """)
    record(WORKER, "every_call", options=["-o", "other.db"])
    collector = collect("-o", "live.db")
    process = worker(script, program=sys.executable)
    query = "SELECT count(*) FROM spans WHERE name = 'first' AND duration_ns NOT NULL"
    wait_until(lambda: value(query, trace="live.db"))
    for _ in range(2):
        assert "(unfinished)" in cli("merge", "live.db", "other.db").stderr
    shutil.copy("trace.db", "early.db")
    assert value("SELECT duration_ns FROM spans WHERE name = 'long'") is None
    process.order("go on")
    process.finish()
    collector.finish(signal.SIGTERM)
    assert "unfinished" not in cli("merge", "live.db").stderr
    cli("merge", "live.db", "other.db", "-o", "at-once.db")
    cli("merge", "live.db", "early.db", "-o", "backwards.db")
    assert contents() == contents("at-once.db") == contents("backwards.db")
    assert value("SELECT count(*) FROM events WHERE event_name = 'twin'") == 2
    assert view("spans", "early.db", "live.db") == view("spans", "trace.db")


def test_a_gpu_span_whose_start_moves_when_it_is_measured_counts_once():
    record(WORKER, "every_call", options=["-o", "final.db"])
    shutil.copy("final.db", "early.db")
    with contextlib.closing(sqlite3.connect("early.db")) as connection, connection:
        connection.execute("UPDATE _recording SET finished = 0, ended_ns = NULL")
        launched = connection.execute(
            "UPDATE _span SET start_ns = start_ns - 5, duration_ns = NULL "
            "WHERE shape IN (SELECT id FROM _shape WHERE device NOT NULL)"
        )
        assert launched.rowcount == 1
    for source in ("early.db", "early.db", "final.db"):
        assert "expired" not in cli("merge", source).stderr
    assert contents() == contents("final.db")


def test_rows_that_expire_in_a_source_stay_merged_and_a_gap_is_counted(collect, worker):
    collector = collect("-o", "live.db", "--max-size=4M", "--on-full=wait")
    process = worker()

    def record_up_to(total):
        process.ask(total - sum(filter(None, books("live.db"))))
        wait_until(lambda: sum(filter(None, books("live.db"))) == total)

    record_up_to(100_000)
    assert books("live.db") == (100_000, 0)
    cli("merge", "live.db")
    shutil.copy("trace.db", "gap.db")
    record_up_to(190_000)
    assert 0 < books("live.db")[1] < 100_000
    assert "expired" not in cli("merge", "live.db").stderr
    assert books("trace.db") == (190_000, 0)
    record_up_to(300_000)
    collector.finish(signal.SIGTERM)
    expired = books("live.db")[1]
    assert 100_000 < expired < 190_000
    assert (
        f"{expired - 100_000:,} older events have expired"
        in cli("merge", "live.db", "-o", "gap.db").stderr
    )
    assert books("gap.db") == (400_000 - expired, expired - 100_000)
    cli("merge", "trace.db", "-o", "gap.db")
    assert books("gap.db") == (300_000, 0)
    assert ticks(trace="gap.db") == list(range(300_000))


def test_processes_that_a_source_has_folded_count_once(collect, worker):
    collector = collect("-o", "live.db", "--max-size=4M", "--on-full=wait")
    for _ in range(140):
        worker("every_call").finish()
    wait_until(lambda: books("live.db") == (140 * 9, 0))
    cli("merge", "live.db")
    worker().ask(300_000)
    wait_until(lambda: sum(books("live.db")) == 300_000 + 140 * 9)
    collector.finish(signal.SIGTERM)
    assert value("SELECT expired FROM processes WHERE pid IS NULL", trace="live.db") > 0
    cli("merge", "live.db")
    stored, expired = books("live.db")
    assert books("trace.db") == (stored + 140 * 9, expired - 140 * 9)


@pytest.mark.parametrize("is_imported_afresh", [False, True])
def test_an_imported_trace_that_has_grown_adds_the_rest(is_imported_afresh):
    lines = [event("same", number // 2) for number in range(20)]
    cli("import", write_events(lines[:7]), "-o", "a.db")
    cli("merge", "a.db")
    if is_imported_afresh:
        Path("a.db").unlink()
    cli("import", write_events(lines), "-o", "a.db")
    assert "merged 13 new records" in cli("merge", "a.db").stderr
    assert exported("trace.db") == lines


def test_a_bad_source_leaves_the_merged_trace_as_it_was():
    lines = [
        {**event("stage_hop_sent", 5000, to_stage="b"), "host": "a"},
        {**event("stage_input_received", 0, "b", from_stage="a"), "host": "b"},
    ]
    cli("merge", write_events(lines))
    before = contents(), rows("SELECT * FROM clocks")
    Path("junk").write_text("no events\n", encoding="utf-8")
    more = write_events([event("x", 1)], "more")
    assert "junk: no events" in cli("merge", more, "junk", status=1).stderr
    assert "is one of the sources" in cli("merge", more, "trace.db", status=1).stderr
    assert (contents(), rows("SELECT * FROM clocks")) == before
    assert "give the traces" in cli("merge", status=2).stderr


def test_a_merged_trace_can_be_recorded_into_and_merged_again():
    lines = [
        {**event("stage_hop_sent", 5000, to_stage="b"), "host": "a"},
        {**event("stage_input_received", 0, "b", from_stage="a"), "host": "b"},
    ]
    cli("merge", write_events(lines))
    record(WORKER, "every_call")
    before = contents()
    cli("merge", "events.jsonl")
    assert contents() == before
    assert exported("trace.db", "--run=run", "--no-align") == lines[::-1]


def test_an_export_of_one_host_names_it_if_asked_or_if_its_lines_did():
    record(WORKER, "every_call")
    host = value("SELECT host FROM runs")
    plain = exported("trace.db")
    assert not any("host" in line for line in plain)
    named = exported("trace.db", "--with-host")
    assert named == [{**line, "host": host} for line in plain]
    assert exported(write_events(named)) == named


@pytest.mark.parametrize("options", [[], ["--with-host"]])
def test_a_trace_with_its_own_export_gets_a_warning(options):
    record(WORKER, "every_call", options=["-o", "a.db"])
    lines = exported("a.db", *options)
    assert "count twice" in cli("merge", "a.db", write_events(lines)).stderr
    elsewhere = write_events({**line, "host": "elsewhere"} for line in lines)
    assert "count twice" not in cli("merge", "a.db", elsewhere, "-o", "b.db").stderr

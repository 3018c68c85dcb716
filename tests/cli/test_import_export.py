"""JSON Lines in and out."""

import gzip
import json
import lzma
import os
import random
import sqlite3
from pathlib import Path

import pytest
from product import (
    HOPTRACE,
    START_NS,
    WORKER,
    cli,
    event,
    exported,
    pick,
    record,
    rows,
    run,
    span,
    value,
    view,
    write_events,
)

PAIR = [event("x_start", 0.000001, request="7"), event("x_end", 4, request="7", n=1)]


def test_events_come_back_exactly_and_in_time_order():
    cli("import", write_events(reversed(PAIR)))
    assert exported("trace.db") == PAIR
    assert value("SELECT min(timestamp_ns) FROM events") == START_NS + 1
    assert sorted(os.listdir()) == ["events.jsonl", "trace.db"]


def test_spans_and_gauges_survive_a_round_trip():
    record(WORKER, "every_call")
    cli("export", "trace.db", "--to=jsonl", "--out=events.jsonl")
    cli("import", "events.jsonl", "-o", "copy.db")
    assert exported("copy.db") == exported("trace.db")
    for name in ("spans", "hops", "requests"):
        assert view(name, "copy.db") == view(name, "trace.db")
    assert rows("SELECT name, value FROM gauges", trace="copy.db") == [("depth", 1.5)]


def test_spans_with_the_same_id_or_none_are_all_kept():
    spans = [span("s", n, 1, id=n % 3 or None, requests=[f"r{n}"]) for n in range(300)]
    cli("import", write_events(spans))
    assert rows(
        "SELECT count(*), sum(m.request_id = s.request_id) FROM spans s "
        "JOIN span_requests m ON span_id = id"
    ) == [(300, 300)]


@pytest.mark.parametrize("repeated", [[], [150], [400], [1000, 1050]])
def test_spans_keep_their_ids_through_runs_gaps_and_repeats(repeated):
    ids = [*range(1, 200), 300, *range(400, 431), *range(500, 533), *range(1000, 1100)]
    random.Random(1).shuffle(ids)
    cli("import", write_events(span("s", 0, 1, id=n, items=n) for n in ids + repeated))
    found = rows("SELECT id, items FROM spans ORDER BY id")
    assert found == [(n, n) for n in sorted(ids)] + list(enumerate(repeated, 1100))


def test_bad_lines_are_skipped_counted_and_named():
    good = [json.dumps(line) for line in PAIR]
    bad = {
        "[1, 2]": "an array, not a JSON object",
        '{"event_name": "e", "timestamp_ns": null}': "timestamp_ns is missing",
        '{"event_name": "e", "timestamp_ns": NaN}': "timestamp_ns is not a number",
        '{"event_name": "e", "timestamp_ns": 1e30}': "timestamp_ns is out of range",
        '{"timestamp_ns": 1}': "event_name is missing",
        '{"event_name": "e", "timestamp_ns": 1, "stage": []}': "stage is not text",
        good[0] + good[0]: "more text after the object",
        '{"metadata": ' + "[" * 100_000: "nested more than 512 deep",
        '"' + "x" * (17 << 20): "longer than 16 MiB",
        good[1][:50]: "the line ends in the middle of a value",
    }
    Path("events.jsonl").write_text("\n".join([*good, *bad]))
    for command in ("report", "import"):
        messages = cli(command, "events.jsonl").stderr
        for number, reason in enumerate(bad.values(), 3):
            assert f"events.jsonl:{number}: skipped: {reason}" in messages
    report = view("report", "trace.db")
    assert (report["skipped_lines"], report["stage_breakdown"][0]["count"]) == (10, 1)
    assert pick(view("info", "trace.db")["skipped"], "line") == [(n,) for n in range(3, 13)]


def lines_of(change=lambda line: line, end="\n"):
    return "".join(json.dumps(change(line)) + end for line in PAIR)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + lines_of(end="\r\n"),
        lines_of(end="\r"),
        "\n  \n" + lines_of(end="\n\n").strip(),
        lines_of(lambda line: dict(reversed(line.items()))),
        lines_of(lambda line: {**line, "request_id": 7, "pid": "1"}),
        lines_of(lambda line: {**line, "timestamp_ns": str(line["timestamp_ns"])}),
        lines_of().replace(str(START_NS + 1), "1.790000000000000001e18"),
        lines_of().replace(', "metadata": {}', ""),
    ],
    ids=["windows", "macintosh", "blank", "order", "types", "quoted", "float", "optional"],
)
def test_other_spellings_give_the_same_events(text):
    result = cli("export", "-", "--to=jsonl", input=text)
    assert [json.loads(line) for line in result.stdout.splitlines()] == PAIR
    assert not result.stderr


def test_what_looks_wrong_or_is_not_kept_gets_a_warning():
    path = write_events([{**PAIR[0], "timestamp_ns": 1790000000123, "colour": "red"}])
    messages = cli("info", path).stderr
    assert "events.jsonl:1: timestamp_ns 1790000000123 looks like milliseconds" in messages
    assert 'events.jsonl:1: the key "colour" is unknown' in messages


def test_sources_are_told_apart_by_content_and_combine():
    os.mkdir("folder")
    write_events(PAIR[:1], "folder/events_a_1.jsonl")
    write_events([], "folder/events_idle_2.jsonl")
    write_events(PAIR, "folder/notes.jsonl")
    cli("import", write_events(PAIR[1:], "lines.db"), "-o", "trace.jsonl")
    assert exported("folder", "trace.jsonl") == exported("lines.db", "folder", "folder/") == PAIR
    assert view("sql", "folder", "trace.jsonl", "SELECT count(*) n FROM intervals") == [{"n": 1}]


def test_several_traces_keep_their_spans_and_losses_apart():
    record(WORKER, "every_call", options=["-o", "a.db"])
    record(WORKER, "every_call", options=["-o", "b.db"])
    record(WORKER, "bad_calls", options=["-o", "b.db"])
    info = view("info", "a.db", "b.db")
    assert pick([info], "events", "spans", "gauges", "dropped") == [(11, 6, 2, 3)]
    query = "SELECT count(*) n FROM spans s JOIN spans p ON p.id = s.parent_id AND p.pid = s.pid"
    assert view("sql", "a.db", "b.db", query) == [{"n": 4}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no events"),
        (b"a,b\n1,2\n", "no events; expected a trace, or one JSON object a line"),
        (lzma.compress(lines_of().encode()), "this is xz; use: xz -dc FILE | hoptrace"),
        (gzip.compress(b"SQLite format 3\0"), "a trace cannot be read from a pipe or from gzip"),
        (gzip.compress(lines_of().encode())[:-8] + bytes(8), "the gzip data is damaged: incorrect"),
    ],
    ids=["empty", "csv", "xz", "packed trace", "damaged gzip"],
)
def test_a_file_without_events_is_an_error_and_leaves_no_trace(content, cause):
    Path("input").write_bytes(content)
    assert f"input: {cause}" in cli("import", "input", status=1).stderr
    assert os.listdir() == ["input"]


def test_a_first_import_that_cannot_write_leaves_no_files():
    lines = write_events((event("x", n, request=f"{n:0100}") for n in range(100_000)), "input")
    failed = run("prlimit", "--fsize=1000000", HOPTRACE, "import", lines, status=1)
    assert "trace.db: disk I/O error" in failed.stderr
    assert os.listdir() == ["input"]


def test_a_failed_import_leaves_the_trace_as_it_was():
    cli("import", write_events(PAIR))
    before = Path("trace.db").read_bytes()
    names = write_events((event(f"name-{n}", 0) for n in range(600_000)), "names.jsonl")
    assert (
        "distinct stages and names; put what varies in metadata"
        in cli("import", names, status=1).stderr
    )
    assert Path("trace.db").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            "PRAGMA user_version = 99",
            "written by hoptrace format 99, this one reads up to 1; upgrade",
        ),
        ("PRAGMA application_id = 5", "an SQLite database, but not a hoptrace trace"),
    ],
)
def test_another_format_or_program_is_refused_untouched(change, cause):
    cli("import", write_events(PAIR))
    connection = sqlite3.connect("trace.db")
    connection.execute(change)
    connection.close()
    before = Path("trace.db").read_bytes()
    for command in (["report", "trace.db"], ["import", "events.jsonl"], ["record", "true"]):
        assert cause in cli(*command, status=1).stderr
    assert Path("trace.db").read_bytes() == before


def test_a_cut_trace_is_called_damaged():
    cli("import", write_events(PAIR))
    os.truncate("trace.db", 40_000)
    assert "trace.db: the trace is damaged" in cli("report", "trace.db", status=1).stderr


def test_a_foreign_database_in_wal_mode_gains_no_files():
    connection = sqlite3.connect("other.db")
    connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
    connection.close()
    assert "not a hoptrace trace" in cli("report", "other.db", status=1).stderr
    assert os.listdir() == ["other.db"]


@pytest.mark.parametrize(
    ("page", "cause"), [(0, "its header is damaged"), (-1, "the trace is damaged")]
)
def test_a_trace_with_a_zeroed_page_is_refused_untouched(page, cause, channel):
    record(WORKER, "threads", 1, 20_000)
    damaged = bytearray(Path("trace.db").read_bytes())
    start = page * 16384 % len(damaged)
    damaged[start : start + 16384] = bytes(16384)
    Path("trace.db").write_bytes(damaged)
    assert cause in cli("export", "trace.db", "--to=jsonl", status=1).stderr
    for command in (
        ["import", write_events(PAIR)],
        ["record", "true"],
        ["collect", "--channel", channel],
    ):
        refusal = cli(*command, status=1).stderr
        assert "the trace is damaged" in refusal or "not a hoptrace trace" in refusal
    assert Path("trace.db").read_bytes() == damaged


def test_an_event_is_kept_without_a_pid_that_is_no_number():
    path = write_events([PAIR[0], {**PAIR[1], "pid": "worker-1", "tid": "MainThread"}])
    assert pick(view("stages", path), "count") == [(1,)]
    assert "of the wrong type" in cli("stages", path).stderr

"""Filters, grouping, spans, timelines, SQL and the three formats."""

import contextlib
import csv
import fcntl
import io
import os
import pty
import re
import statistics
import struct
import subprocess
import termios
from pathlib import Path

import pytest
from product import HOPTRACE, START_NS, cli, column, event, pick, span, view, write_events

VIEWS = ["report", "info", "requests", "stages", "hops", "spans"]
COMMANDS = [*VIEWS, "timeline", "sql", "export", "import", "record", "collect", "recover"]
FIGURES = ["count", "total_ms", "avg_ms", "p50_ms", "p95_ms", "p99_ms", "max_ms", "unmatched"]


def read_and_close(terminal, device):
    """A terminal hands its output over in pieces, and fails once the last has been read."""
    os.close(device)
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(terminal, 4096):
            shown += piece
    os.close(terminal)
    return shown


@pytest.fixture
def trace():
    """Four requests, 100 ms apart, whose work takes 1, 2, 3 and 4 ms in alternate replicas."""
    events = []
    for n in range(4):
        here = {"request": f"r{n}", "run": "late" if n == 3 else "early"}
        there = {**here, "stage": "b", "pid": 2 + n % 2}
        events += [
            event("stage_hop_sent", 100 * n, to_stage="b", **here),
            event("stage_input_received", 100 * n + 1, from_stage="a", **there),
            event("stage_complete", 101 * n + 2, **there),
        ]
    events.append(
        span("batch", 1, 100.5, id=1, requests=["r0", "r1"], stage="b", run="early", pid=2)
    )
    cli("import", write_events(events))
    return "trace.db"


def test_rows_have_the_promised_columns_in_order(trace):
    assert list(view("stages", trace)[0]) == ["stage", "interval", *FIGURES, "unopened"]
    assert list(view("hops", trace)[0]) == ["src", "dst", "kind", *FIGURES, "early"]
    assert " ".join(view("spans", trace)[0]) == (
        "stage name device count items total_ms self_ms min_ms avg_ms std_ms p50_ms p95_ms p99_ms "
        "max_ms unfinished"
    )


SQL_VIEWS = {
    "events": "run_id request_id stage event_name timestamp_ns host pid tid metadata",
    "spans": "id parent_id run_id request_id stage name start_ns duration_ns items device host pid "
    "tid metadata",
    "span_requests": "span_id request_id",
    "gauges": "run_id stage name timestamp_ns value host pid metadata",
    "requests": "run_id request_id occurrence start_ns duration_ns complete",
    "intervals": "run_id request_id stage open_event close_event open_ns close_ns duration_ns "
    "host pid",
    "hops": "run_id request_id src dst kind chunk_id sent_ns received_ns duration_ns src_host "
    "src_pid dst_host dst_pid",
    "processes": "run_id host pid ppid command labels started_ns ended_ns stored dropped expired",
    "runs": "run_id host started_ns ended_ns",
    "losses": "run_id host pid cause count",
}


def test_the_sql_views_have_the_promised_columns(trace):
    for name, columns in SQL_VIEWS.items():
        assert column("SELECT name FROM pragma_table_info(?)", name) == columns.split()


@pytest.mark.parametrize(
    ("flags", "requests"),
    [
        ([], [0, 1, 2, 3]),
        (["--run=late"], [3]),
        (["--request=r1"], [1]),
        (["--stage=b", "--since=+150ms"], [2, 3]),
        (["--until", START_NS + 150_000_000], [0, 1]),
        (["--since=50ms"], [3]),
        (["--since=2026-09-21T14:13:20.15Z", "--until=-50ms"], [2]),
        (["--run=missing"], []),
        (["--stage=missing"], []),
    ],
)
def test_filters_choose_the_same_requests_in_every_view(trace, flags, requests):
    def total(name, key):
        return sum(row[key] for row in view(name, trace, *flags))

    assert total("stages", "total_ms") == sum(n + 1 for n in requests)
    assert total("hops", "count") == len(requests)
    for name in ("hops", "intervals", "requests"):
        assert total_sql(trace, name, flags) == len(requests)
    assert view("info", trace, *flags)["events"] == total_sql(trace, "events", flags)
    assert sorted(pick(view("requests", trace, *flags), "request_id")) == [
        (f"r{n}",) for n in requests
    ]
    assert sorted(view("report", trace, *flags)["timelines"]) == [f"r{n}" for n in requests]


def total_sql(trace, name, flags):
    return view("sql", trace, f"SELECT count(*) AS n FROM {name}", *flags)[0]["n"]


def test_by_splits_rows_and_hops_by_both_ends(trace):
    assert pick(view("stages", trace, "--by=pid"), "pid", "total_ms") == [(3, 6), (2, 4)]
    assert pick(view("hops", trace, "--by=pid"), "src_pid", "pid", "count") == [
        (1, 2, 2),
        (1, 3, 2),
    ]
    assert "no process has a value for 'colour'" in cli("spans", trace, "--by=colour").stderr
    assert view("stages", trace, "--by=stage")[0]["stage"] == "b"


def test_percentiles_interpolate_or_take_a_rank(trace):
    assert pick(view("stages", trace), "p50_ms", "p95_ms") == [(2.5, 3.85)]
    assert pick(view("stages", trace, "--percentile=rank"), "p50_ms", "p95_ms") == [(3, 4)]
    query = "SELECT percentile_cont(duration_ns, 0.95) AS p FROM intervals"
    assert view("sql", trace, query) == [{"p": pytest.approx(3.85e6)}]
    assert view("sql", trace, query + " WHERE 0") == [{"p": None}]


def test_self_time_leaves_out_the_union_of_host_children():
    path = write_events(
        [
            span("child", 1, 3, id=1, parent=5, items=2),
            span("child", 2, 4, id=2, parent=5, items=3),  # overlaps its sibling
            span("child", 9, 8, id=6, parent=5),  # outlives its parent
            span("child", 7, None, id=7, parent=5),
            span("kernel", 0, 10, id=8, parent=5, device="cuda:0"),
            span("parent", 0, 10, id=5),
        ]
    )
    child, *others = view("spans", path)
    assert pick([child], "count", "items", "total_ms", "min_ms", "unfinished") == [(3, 5, 15, 3, 1)]
    assert child["std_ms"] == pytest.approx(statistics.stdev([3, 4, 8]), abs=1e-6)
    assert sorted(pick(others, "name", "device", "self_ms", "items", "std_ms")) == [
        ("kernel", "cuda:0", 10, None, None),
        ("parent", None, 4, None, None),
    ]


def test_a_batch_counts_once_and_shows_in_each_members_timeline(trace):
    assert pick(view("spans", trace), "count", "total_ms") == [(1, 100.5)]
    assert pick(view("spans", trace, "--request=r1"), "count") == [(1,)]
    assert view("spans", trace, "--request=r2") == []
    assert pick(
        view("timeline", trace, "--request=r1"), "event_name", "t_rel_ms", "duration_ms"
    ) == [
        ("batch", 0, 100.5),
        ("stage_hop_sent", 99, None),
        ("stage_input_received", 100, None),
        ("stage_complete", 102, None),
    ]
    assert "batch" in cli("timeline", trace, "--request=r0").stdout
    assert "there is no request 'r9'" in cli("timeline", trace, "--request=r9", status=1).stderr


def test_the_waterfall_draws_bars_to_scale(trace):
    lines = cli(
        "timeline", trace, "--request=r2", env={**os.environ, "LC_ALL": "C"}
    ).stdout.splitlines()
    origin = lines[1].index("  0 ") + 2
    width = len(lines[1]) - origin
    hop, interval, end = (re.search(r"(-*>|=+|\*)$", line).span() for line in lines[2:5])
    assert hop == (origin, origin + width // 4 + 1)
    assert interval == (origin + width // 4, origin + width)
    assert end == (origin + width - 1, origin + width)


def test_csv_and_table_hold_what_json_does(trace):
    for name in ("stages", "hops", "spans", "requests"):
        expected = view(name, trace)
        cli(name, trace, "--format=csv", "--out=rows.csv")
        found = list(csv.DictReader(io.StringIO(Path("rows.csv").read_text())))
        spelled = {None: "", True: "true"}
        assert found == [
            {key: spelled[v] if v is None or v is True else str(v) for key, v in row.items()}
            for row in expected
        ]
        assert len(cli(name, trace).stdout.splitlines()) == 1 + len(expected)
    report = list(csv.DictReader(io.StringIO(cli("report", trace, "--format=csv").stdout)))
    assert pick(report, "view", "count") == [
        ("end_to_end", "4"),
        ("stages", "4"),
        ("hops", "4"),
        ("spans", "1"),
    ]


def test_a_report_names_everything_that_is_left_over():
    path = write_events(
        [
            event("x_start", 0),
            event("y_end", 0),
            event("stage_hop_sent", 0, to_stage="b"),
            event("x_start", 0, request=None),
            span("s", 0, None, id=1),
        ]
    )
    notes = [
        "1 interval was opened and never closed",
        "1 interval was closed without being opened",
        "1 send or receive has no partner",
        "1 span is unfinished",
        "1 event has no request id, and is in no interval or hop",
    ]
    assert view("report", path)["notes"] == notes
    assert cli("report", path).stdout.endswith("".join(f"- {note}\n" for note in notes))


def test_users_text_stays_text():
    nasty = '=cmd|"x",\x1b[2J\n\u202e\x9b'
    path = write_events(
        [
            event(name, 0, stage=nasty, request=nasty, run=nasty)
            for name in (nasty + "_start", nasty + "_end")
        ]
    )
    for words in (
        *([name] for name in VIEWS),
        ["timeline", "--request", nasty],
        ["stages", "--stage", nasty + "x"],
    ):
        result = cli(*words, path)
        assert not set(result.stdout + result.stderr) & set("\x1b\u202e\x9b")
    assert view("stages", path, "--request", nasty)[0]["stage"] == nasty
    row = list(csv.reader(io.StringIO(cli("stages", path, "--format=csv").stdout)))[1]
    assert row[0] == "'" + nasty


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("DELETE FROM _event", "read-only"),
        ("VACUUM INTO 'copy.db'", "read-only"),
        ("ATTACH 'other.db' AS other", "not authorized"),
        ("SELECT 1; SELECT 2", "one statement at a time"),
        ("SELEC 1", "syntax error"),
        (" ", "empty"),
        ("SELECT percentile_cont(pid, 95) FROM events", "from 0 to 1"),
    ],
)
def test_sql_that_cannot_run_says_why(trace, query, cause):
    result = cli("sql", trace, query, status=1)
    assert cause in result.stderr
    assert not result.stdout
    assert sorted(os.listdir()) == ["events.jsonl", "trace.db"]


def test_sql_keeps_types_and_columns_of_the_same_name(trace):
    assert view("sql", trace, "SELECT 1 a, 0.5 a, NULL b, x'00ff' c, 9e999 d;") == [
        {"a": 1, "a_2": 0.5, "b": None, "c": "00ff", "d": None}
    ]


def test_out_never_overwrites_a_source_and_a_full_disk_is_an_error(trace):
    for source, out in (
        (trace, trace),
        ("events.jsonl", "./events.jsonl"),
        ("events.jsonl", trace),
    ):
        assert "would overwrite" in cli("hops", source, "--out", out, status=1).stderr
    assert "No space left" in cli("hops", trace, "--out=/dev/full", status=1).stderr


def test_an_empty_trace_gives_empty_views():
    cli("record", "true")
    assert [view(name, "trace.db") for name in VIEWS[2:]] == [[]] * 4
    assert cli("report", "trace.db").stdout.startswith("0 events from 0 processes")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(command):
    assert f"example:\n  hoptrace {command} " in cli(command, "--help").stdout
    assert f"  {command} " in cli("--help").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("frobnicate", "there is no command"),
        ("report", "give a trace"),
        ("report t --format=xml", "--format takes table|json|csv, not 'xml'"),
        ("hops t --pair=a:b", "hops has no option --pair"),
        ("stages t --pair=ab", "two event names"),
        ("stages t --since=noon", "--since takes a time"),
        ("stages t --by", "--by needs a value"),
        ("stages t --stage=a --stage=b", "only once"),
        ("timeline t", "--request ID"),
        ("export t", "--to jsonl"),
        ("record", "give the command"),
        ("record --shm-budget=1 true", "256K or more"),
        ("collect", "--channel NAME"),
        ("collect --channel=a/b", "1 to 64 letters"),
    ],
)
def test_wrong_usage_is_status_2_with_the_cause(words, cause):
    assert cause in cli(*words.split(), status=2).stderr


def test_long_work_shows_progress_on_a_terminal_and_clears_it():
    """The pipe makes the work long on any machine."""
    write_events([event("m", 0)] * 20_000)
    script = f"(cat events.jsonl; sleep 0.5; cat events.jsonl) | {HOPTRACE} import -"
    terminal, device = pty.openpty()
    subprocess.run(script, shell=True, stderr=device, check=True)
    shown = read_and_close(terminal, device).decode()
    assert re.search("\rhoptrace: importing.*\r\x1b\\[Khoptrace: imported 40,000 records", shown)
    assert b"\r" not in subprocess.run(script, shell=True, capture_output=True, check=True).stderr


def test_a_failed_view_leaves_its_out_file_alone(trace):
    Path("kept").write_text("x" * 10_000)
    cli("timeline", trace, "--request=r9", "--out=kept", status=1)
    assert Path("kept").read_text() == "x" * 10_000
    cli("hops", trace, "--out=kept")
    assert Path("kept").read_text() == cli("hops", trace).stdout


def test_sql_filters_gauges_by_request():
    gauge = {"type": "gauge", "value": 1}
    path = write_events({**event("g", 0, request=name), **gauge} for name in ("a", "b", None))
    assert [total_sql(path, "gauges", flags) for flags in ([], ["--request=a"])] == [3, 1]
    assert "there is no request 'c'" in cli("hops", path, "--request=c").stderr


@pytest.mark.parametrize("words", ["report", "spans", "info", "timeline --request=r"])
def test_tables_fit_a_narrow_terminal(words):
    name = "a_rather_long_name_of_a_scheduler_step"
    events = [event(f"{name}_start", 0, stage="preprocessing"), span(name, 0, 1, id=1, items=5)]
    path = write_events([*events, event(f"{name}_end", 1234, stage="preprocessing")])
    terminal, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = {**os.environ, "NO_COLOR": "1"}
    subprocess.run([HOPTRACE, *words.split(), path], stdout=device, env=environment, check=True)
    shown = read_and_close(terminal, device).decode()
    assert 20 < max(map(len, shown.splitlines())) <= 80
    assert words in ("spans", "info") or "step_end" in shown


@pytest.mark.parametrize("words", [["requests", "--format=json"], ["export", "--to=jsonl"]])
def test_json_on_a_terminal_escapes_every_control_character(words):
    name = "a\x9b31m\u202e\x7f"
    path = write_events([event("e", 0, request=name)])
    terminal, device = pty.openpty()
    cli(words[0], path, words[1], capture_output=False, stdout=device)
    shown = read_and_close(terminal, device).decode("ascii")
    assert r'"a\u009b31m\u202e\u007f"' in shown

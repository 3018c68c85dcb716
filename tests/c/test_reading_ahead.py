"""A finished trace's events are fetched on a second thread; one in WAL mode's are not."""

import contextlib
import shutil
import sqlite3

import pytest
from product import WORKER, cli, pick, record, record_python, view


def change(trace, statement):
    with contextlib.closing(sqlite3.connect(trace)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "words",
    [["hops"], ["report", "--format=json"], ["why"], ["export", "--to=otlp"]],
    ids=lambda words: words[0],
)
def test_both_ways_give_the_same(words, tmp_path):
    record(WORKER, "requests", 9000)
    (tmp_path / "wal").mkdir()
    change(shutil.copy("trace.db", "wal"), "PRAGMA journal_mode = WAL")
    first, second = (
        cli(words[0], "trace.db", *words[1:], cwd=folder, encoding="latin-1").stdout
        for folder in (".", "wal")
    )
    assert first
    assert first == second


def test_a_long_request_takes_its_turn_among_short_ones():
    record_python("""
        def pair(request, at_ns, for_ns):
            hoptrace.mark("work_start", request_id=request, timestamp_ns=10**18 + at_ns)
            hoptrace.mark("work_end", request_id=request, timestamp_ns=10**18 + at_ns + for_ns)
        for number in range(20_000):
            pair(number, 0, 1000)
            if number == 10_000:
                for step in range(140_000):
                    pair("long", 3000 * step, 2000)
    """)
    assert pick(view("stages", "trace.db"), "count", "total_ms") == [(160_000, 300)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM _event WHERE id = {}", "some of a request's events are missing"),
        ("UPDATE _event SET shape = 99 WHERE id = {}", "a row refers to an unknown name"),
    ],
)
@pytest.mark.parametrize("event", [10_000, 16_500, 30_000])
def test_damage_that_either_thread_meets_is_named(statement, cause, event):
    """Groups have about 16,384. The second thread has the first, and both share the next."""
    record(WORKER, "requests", 9000)
    change("trace.db", statement.format(event))
    assert f"trace.db: the trace is damaged: {cause}" in cli("hops", "trace.db", status=1).stderr

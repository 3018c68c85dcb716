"""A reader's open transaction keeps events in the write-ahead log, where SQLite syncs nothing."""

import contextlib
import os
import shutil
import sqlite3
import time
from pathlib import Path

import pytest
from product import HOPTRACE, WORKER, cli, record, run, ticks, value, wait_until


@pytest.fixture
def reader():
    """Of a finished trace in WAL mode, whose log is begun, so that a commit needs no sync."""
    record("true")
    connection = sqlite3.connect("trace.db", isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
    record("true")
    yield connection
    connection.close()


def straced(*options):
    return "strace", "-f", "-y", "-o", "calls", *options


def segments():
    return sorted(path.name for path in Path("trace.db-spool").glob("*.spool"))


def dump(trace):
    with contextlib.closing(sqlite3.connect(trace)) as connection:
        return list(connection.iterdump())


def test_the_log_is_synced_before_the_last_segment_is_deleted(reader):
    calls = straced("-e", "trace=pwrite64,fsync,fdatasync,unlinkat")
    run(*calls, HOPTRACE, "record", "--", WORKER, "threads", 1, 100)
    lines = Path("calls").read_text().splitlines()
    deletion = next(i for i, line in enumerate(lines) if '.spool"' in line)
    assert "sync(" in [line for line in lines[:deletion] if "trace.db-wal>" in line][-1]


@pytest.mark.parametrize(
    ("events", "options"),
    [(100, []), (150_000, ["--spool-limit=16M", "--shm-budget=2M", "--on-full=wait"])],
    ids=["at the end", "between segments"],
)
def test_the_spool_outlasts_syncs_that_fail(reader, events, options):
    failing = straced(
        "-P", Path("trace.db-wal").resolve(), "-e", "inject=fsync,fdatasync:error=EIO"
    )
    ended = run(
        *failing, HOPTRACE, "record", *options, "--", WORKER, "threads", 1, events, status=1
    )
    cause = "trace.db: cannot sync it to the disk until readers end their transactions"
    assert f"{cause}; the events are kept" in ended.stderr
    assert segments()[0] == "00000001.spool"
    assert (len(segments()) > 1) == bool(options)
    reader.close()
    cli("recover", "trace.db")
    assert ticks() == list(range(events))
    assert segments() == []


def test_an_idle_collector_makes_up_for_the_checkpoint_that_was_held_back(reader, collect, worker):
    def main_file_is_whole():
        """A copy that is made during the checkpoint is torn, and may still have the ticks."""
        shutil.copy("trace.db", "copy.db")
        try:
            return dump("copy.db") == dump("trace.db")
        except sqlite3.DatabaseError:
            return False

    collect()
    worker().ask(10)
    wait_until(lambda: value("SELECT count(*) FROM events") == 10)
    time.sleep(1.5)  # past the commit that pairs quiet requests, which checkpoints too
    assert not main_file_is_whole()
    reader.close()
    wait_until(main_file_is_whole)
    assert ticks(trace="copy.db") == list(range(10))
    assert "never finished this trace" in cli("report", "copy.db").stdout


def test_a_renamed_trace_says_that_it_needs_its_log(reader, collect, worker):
    collector = collect()
    worker().ask(10)
    wait_until(lambda: len(ticks()) == 10)
    os.rename("trace.db", "rotated.db")
    assert "its newest events are still in its -wal file" in collector.finish(status=1)
    reader.close()
    os.rename("trace.db-wal", "rotated.db-wal")
    assert ticks(trace="rotated.db") == list(range(10))

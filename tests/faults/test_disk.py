"""A full disk, another writer and a reader that never finishes."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path

import pytest
from product import HOPTRACE, WORKER, cli, record, rows, run, ticks, value, view

LIMIT_BYTES = 4 << 20


def size_of(paths):
    total = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def spool_bytes():
    """From the newest down: one that is deleted meanwhile cannot then count with its successor."""
    return size_of(sorted(Path("trace.db-spool").glob("*.spool"), reverse=True))


def await_loading(process, asked, trace="trace.db"):
    """Has the worker tick until a new tick is in the trace; returns how many it has made in all."""
    first = asked
    newest = "SELECT coalesce(max(json_extract(metadata, '$.chunk_id')), 0) FROM events"
    while value(newest, trace=trace) < first:
        asked += process.ask(1)
    return asked


def assert_books_balance(asked, trace="trace.db"):
    ((stored, dropped),) = rows("SELECT stored, dropped FROM processes", trace=trace)
    found = ticks(trace=trace)
    assert (stored + dropped, len(found), len(set(found))) == (asked, stored, stored)
    assert value("PRAGMA integrity_check", trace=trace) == "ok"
    assert value("SELECT count FROM losses WHERE cause = 'spool_full'", trace=trace) > 0


def test_behind_another_writer_the_spool_is_bounded_and_loading_resumes(collect, worker, io):
    collector = collect(io, "--spool-limit=4M", "--shm-budget=2M", "--on-full=wait")
    process = worker()
    with contextlib.closing(sqlite3.connect("trace.db", isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        process.ask(300_000)
        collector.await_message("database is locked; events wait in the spool")
        collector.await_message("the spool is at --spool-limit")
        assert LIMIT_BYTES / 2 < spool_bytes() <= LIMIT_BYTES
        assert "wait in the spool" in cli("stages", "trace.db").stderr
    collector.await_message("loading goes on")
    asked = await_loading(process, 300_000)
    collector.finish(signal.SIGTERM)
    assert_books_balance(asked)


def test_a_reader_that_never_finishes_bounds_the_log_and_the_spool(collect, worker, io):
    collector = collect(io, "--spool-limit=4M", "--shm-budget=2M", "--on-full=wait")
    process = worker()
    with contextlib.closing(sqlite3.connect("trace.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
        process.ask(1_000_000)
        collector.await_message("a reader's open transaction")
        assert spool_bytes() <= LIMIT_BYTES
        assert Path("trace.db-wal").stat().st_size <= LIMIT_BYTES
        assert reader.execute("SELECT count(*) FROM events").fetchall() == [(0,)]
    collector.await_message("loading goes on")
    asked = await_loading(process, 1_000_000)
    collector.finish(signal.SIGTERM)
    assert_books_balance(asked)


def test_a_trace_that_cannot_take_in_its_log_does_not_blame_a_reader():
    record(WORKER, "threads", 1, 300_000)
    limit = f"--fsize={Path('trace.db').stat().st_size}"
    ended = run(
        "prlimit", limit, HOPTRACE, "record", "--on-full=wait", "--", WORKER, "threads", 1, 10_000
    )
    assert "trace.db: disk I/O error, so it stays in WAL mode" in ended.stderr
    assert value("SELECT count(*) FROM events") == 310_000


def test_in_wait_mode_a_small_spool_only_slows_the_workers(collect, worker, io):
    collector = collect(io, "--spool-limit=4M", "--on-full=wait")
    process = worker("threads", 3, 300_000)
    largest = 0
    while (
        process.poll() is None or value("SELECT coalesce(sum(stored), 0) FROM processes") < 900_000
    ):
        largest = max(largest, spool_bytes())
    assert "warning" not in collector.finish(signal.SIGTERM)
    assert LIMIT_BYTES / 4 < largest <= LIMIT_BYTES
    assert (
        rows("SELECT count(*), count(DISTINCT metadata) FROM events GROUP BY tid")
        == [(300_000, 300_000)] * 3
    )


@pytest.mark.privileged
def test_on_a_full_disk_drops_are_counted_and_loading_resumes(host, collect, worker, io):
    host.mount_disk("disk", "64M")
    collector = collect(io, "-o", "disk/trace.db", "--shm-budget=2M", "--on-full=wait", on=host)
    process = worker(on=host)
    process.ask(1000)
    filler = host.fill("disk")
    process.ask(200_000)
    collector.await_message("No space left on device; events wait in their rings")
    filler.unlink()
    count = "SELECT count(*) FROM events WHERE json_extract(metadata, '$.chunk_id') >= 201000"
    asked = 201_000
    while run(*host, "sqlite3", "-cmd", ".timeout 9000", "disk/trace.db", count).stdout == "0\n":
        asked += process.ask(1)
    collector.finish(signal.SIGTERM)
    run(*host, "cp", "disk/trace.db", ".")
    assert_books_balance(asked)


@pytest.mark.privileged
def test_a_recording_that_ends_on_a_full_disk_is_recovered_later(host, collect, worker, io):
    host.mount_disk("disk", "64M")
    collector = collect(io, "-o", "disk/trace.db", on=host)
    process = worker(on=host)
    process.ask(100)
    filler = host.fill("disk")
    process.ask(10_000)
    process.finish()
    assert "then run: hoptrace recover disk/trace.db" in collector.finish(signal.SIGTERM, status=1)
    assert "the events are kept" in host.cli("recover", "disk/trace.db", status=1).stderr
    filler.unlink()
    host.cli("recover", "disk/trace.db")
    run(*host, "cp", "disk/trace.db", ".")
    assert ticks() == list(range(10_100))
    assert view("info", "trace.db")["dropped"] == 0


@pytest.mark.privileged
def test_a_burst_does_not_let_the_spool_take_the_traces_disk(host, io):
    host.mount_disk("disk", "64M")  # 60 MB as records, and a third of that as rows
    host.cli("record", io, "--on-full=wait", "-o", "disk/t.db", WORKER, "threads", 1, 1_500_000)
    assert run(*host, "sqlite3", "disk/t.db", "SELECT count(*) FROM events").stdout == "1500000\n"


@pytest.mark.privileged
@pytest.mark.parametrize("bound", ["--retain=1h", "--max-size=10G"])
def test_a_flight_recorder_stays_within_a_disk_that_is_too_small(host, io, bound):
    host.mount_disk("disk", "32M")
    words = [io, bound, "--on-full=wait", "--shm-budget=4M", "-o", "disk/trace.db"]
    assert "expire early" in host.cli("record", *words, WORKER, "threads", 1, 2_500_000).stderr
    run(*host, "cp", "disk/trace.db", ".")
    ((stored, dropped, expired),) = rows("SELECT stored, dropped, expired FROM processes")
    assert (stored + expired, dropped) == (2_500_000, 0)
    assert stored > 200_000


@pytest.mark.privileged
def test_an_import_onto_a_full_disk_changes_nothing(host):
    host.mount_disk("disk", "2M")
    record(WORKER, "every_call", options=["-o", "small.db"])
    record(WORKER, "threads", 1, 200_000, options=["-o", "large.db"])
    host.cli("import", "small.db", "-o", "disk/trace.db")
    before = host.path("disk/trace.db").read_bytes()
    assert "disk is full" in host.cli("import", "large.db", "-o", "disk/trace.db", status=1).stderr
    assert host.path("disk/trace.db").read_bytes() == before


@pytest.mark.privileged
def test_a_full_temporary_folder_is_not_blamed_on_the_trace(host):
    host.mount_disk("scratch", "64K")
    record(WORKER, "threads", 1, 1_500_000, options=["--on-full=wait"])
    cli("export", "trace.db", "--to=jsonl", "--out=events.jsonl")
    for words in (
        ["export", "trace.db", "--to=jsonl"],
        ["sql", "trace.db", "SELECT * FROM events ORDER BY metadata"],
        ["report", "events.jsonl"],
    ):
        failed = run(*host, "env", "SQLITE_TMPDIR=scratch", HOPTRACE, *words, status=1)
        assert "the disk for temporary files is full; set SQLITE_TMPDIR" in failed.stderr


@pytest.mark.privileged
def test_a_finished_trace_opens_from_a_read_only_folder(host):
    os.mkdir("folder")
    record(WORKER, "every_call", options=["-o", "folder/trace.db"])
    run(*host, "mount", "--bind", "-o", "ro", "folder", "folder")
    assert host.cli("report", "folder/trace.db").stdout == cli("report", "folder/trace.db").stdout
    assert run(*host, "sqlite3", "folder/trace.db", "SELECT count(*) FROM hops").stdout == "2\n"
    assert "Read-only" in host.cli("record", "-o", "folder/trace.db", "true", status=1).stderr

"""The collect command, and its back ends."""

import contextlib
import ctypes
import os
import signal
import socket
import sqlite3
from pathlib import Path

import pytest
from product import (
    BUILD,
    HOPTRACE,
    SHM,
    WORKER,
    cli,
    column,
    rows,
    run,
    ticks,
    value,
    view,
    wait_until,
)


def test_either_side_may_start_first_and_each_collector_is_a_run(collect, worker, channel):
    process = worker()
    assert not process.ask(5)
    for run_id in ("first", "second"):
        collector = collect("--run", run_id)
        assert process.ask(5)
        collector.finish(signal.SIGTERM)
        assert not process.ask(5)
    assert ticks("run_id = 'first'") == [5, 6, 7, 8, 9]
    assert ticks("run_id = 'second'") == [15, 16, 17, 18, 19]
    process.finish()
    assert not list(SHM.glob(f"hoptrace.{channel}*"))
    assert os.listdir() == ["trace.db"]


def test_a_live_trace_is_readable_by_the_sqlite3_shell(collect, worker):
    collect()
    worker("every_call").finish()

    def shell(query):
        return run("sqlite3", "-cmd", ".timeout 5000", "trace.db", query).stdout

    wait_until(lambda: shell("SELECT count(*) FROM events") == "5\n")
    wait_until(lambda: shell("SELECT kind FROM hops ORDER BY 1") == "payload\nstream_chunk\n")
    assert shell("SELECT count(*), count(ended_ns) FROM runs") == "1|0\n"
    assert len(view("hops", "trace.db")) == 2

    worker("every_call").finish()  # late events of the same request
    wait_until(lambda: shell("SELECT count(*) FROM hops") == "4\n")
    assert shell("SELECT request_id FROM requests ORDER BY 1") == "r1\nr2\n"


def test_a_finished_trace_is_one_file_outside_wal(collect, worker):
    collector = collect()
    worker().ask(3)
    collector.finish(signal.SIGINT)
    assert os.listdir() == ["trace.db"]
    assert value("PRAGMA journal_mode") == "delete"
    assert value("PRAGMA integrity_check") == "ok"
    assert value("PRAGMA auto_vacuum") == 2


def test_an_attached_reader_is_a_warning_and_no_failure(collect, worker):
    collector = collect()
    with contextlib.closing(sqlite3.connect("trace.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
        worker().ask(3)
        assert "a reader has it open, so it stays in WAL mode" in collector.finish(signal.SIGINT)
    assert ticks() == [0, 1, 2]


def test_a_locked_trace_only_delays_loading(collect, worker):
    collector = collect()
    process = worker()
    with contextlib.closing(sqlite3.connect("trace.db", isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        process.ask(1000)
        assert "database is locked" in collector.stderr.readline()
    process.ask(1000)
    wait_until(lambda: value("SELECT count(*) FROM events") == 2000)
    collector.finish(signal.SIGINT)
    assert ticks() == list(range(2000))


def test_a_second_collector_is_refused(collect, channel):
    collect()
    refusal = cli("collect", "--channel", channel, "-o", "other.db", status=1).stderr
    assert "already has a collector" in refusal
    assert str(Path("trace.db").resolve()) in refusal
    assert "another hoptrace is writing" in cli("record", "--", "true", status=1).stderr
    assert not list(Path().glob("other.db*"))


def test_silence_is_explained(worker, channel):
    def silence(name):
        return cli("collect", "--channel", name, "--duration=50ms").stderr

    worker().ask(0)
    assert f"must start with HOPTRACE_CHANNEL={channel}x" in silence(channel + "x")
    assert "attached to it, but has recorded nothing" in silence(channel)


def kernel_allows_io_uring():
    io_uring_setup = 425
    fd = ctypes.CDLL(None).syscall(io_uring_setup, 1, ctypes.create_string_buffer(256))
    return fd >= 0 and not os.close(fd)


def test_auto_is_io_uring_wherever_the_kernel_allows_it():
    cli("record", "--", WORKER, "every_call")
    expected = "uring" if kernel_allows_io_uring() else "poll"
    assert view("info", "trace.db")["runs"][0]["io"] == expected


def test_poll_takes_over_where_io_uring_is_refused():
    jail = BUILD / "tests/without-io-uring"
    run(jail, HOPTRACE, "record", "--", WORKER, "threads", 1, 10)
    assert view("info", "trace.db")["runs"][0]["io"] == "poll"
    assert ticks() == list(range(10))
    assert "use --io poll" in run(jail, HOPTRACE, "record", "--io=uring", "true", status=1).stderr


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"HOPTRACE_RUN": "mine", "SLURM_JOB_ID": "42"}, ["mine"]),
        ({"SLURM_JOB_ID": "42"}, ["42", "42-2"]),
    ],
)
def test_the_run_id_comes_from_the_environment(environment, expected):
    for _ in range(2):
        cli("record", "-o", "%h.db", "true", env={**os.environ, **environment})
    trace = f"{os.uname().nodename}.db"
    assert column("SELECT run_id FROM runs ORDER BY started_ns", trace=trace) == expected
    assert rows("SELECT DISTINCT host FROM runs", trace=trace) == [(os.uname().nodename,)]


def test_a_collector_tells_systemd_once_it_records(start, worker, channel):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        environment = {**os.environ, "NOTIFY_SOCKET": "notify"}
        start(HOPTRACE, "collect", "--channel", channel, env=environment)
        assert manager.recv(100) == b"READY=1"
        assert worker().ask(1)

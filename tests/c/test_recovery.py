"""What a killed collector leaves is stored exactly once."""

import os
import random
import shutil
import signal
import time

from product import SHM, cli, column, rows, ticks, value, view, wait_until


def test_recover_stores_the_spool_and_the_rings(collect, worker, channel, io):
    collector = collect(io)
    process = worker()
    process.ask(1000)
    wait_until(lambda: value("SELECT count(*) FROM events") == 1000)
    collector.finish(signal.SIGKILL, status=-9)
    process.ask(1000)
    process.finish(signal.SIGKILL, status=-9)

    assert "run: hoptrace recover trace.db" in cli("report", "trace.db").stderr
    refusal = cli("collect", "--channel", channel, "-o", "other.db", status=1).stderr
    assert "hoptrace recover" in refusal
    assert "2,000 events" in cli("recover", "trace.db").stderr
    assert ticks() == list(range(2000))
    assert os.listdir() == ["trace.db"]
    assert not list(SHM.glob(f"hoptrace.{channel}*"))
    assert "nothing to recover" in cli("recover", "trace.db").stderr


def test_kills_under_load_lose_and_repeat_nothing_uncounted(collect, worker, io):
    rng = random.Random(1)
    collector = collect(io)
    processes = [worker(), worker()]
    for _ in range(12):
        for process in processes:
            process.order(20_000)
        time.sleep(rng.choice([0.001, 0.005, 0.03, 0.15]) * rng.random())
        collector.finish(signal.SIGKILL, status=-9)
        collector = collect(io)
        assert all(process.answer() for process in processes)
    collector.finish(signal.SIGTERM)
    assert value("SELECT count(*) FROM runs") == 1
    assert column("SELECT stored + dropped FROM processes") == [240_000] * 2
    for pid, stored in rows("SELECT pid, stored FROM processes"):
        found = ticks(f"pid = {pid}")
        assert found == sorted(set(found))
        assert len(found) == stored
    assert value("PRAGMA integrity_check") == "ok"


def test_a_dead_collector_blocks_nobody_in_wait_mode(collect, worker, io):
    collect(io, "--on-full=wait", "--shm-budget=256K").finish(signal.SIGKILL, status=-9)
    assert worker().ask(100_000)
    cli("recover", "trace.db")
    assert rows("SELECT stored + dropped, stored > 0 FROM processes") == [(100_000, 1)]


def test_recording_into_an_unrecovered_trace_recovers_it_first(collect, worker):
    collect().finish(signal.SIGKILL, status=-9)
    worker("every_call").finish()
    assert "first storing what a killed collector left" in cli("record", "true").stderr
    assert rows("SELECT count(*), count(ended_ns) FROM runs") == [(2, 2)]
    assert value("SELECT count(*) FROM hops") == 2


def test_rings_lost_before_recovery_are_an_unknown_loss_not_zero(collect, worker, channel):
    collector = collect()
    worker().ask(10)
    wait_until(lambda: value("SELECT count(*) FROM events") == 10)
    collector.finish(signal.SIGKILL, status=-9)
    for path in SHM.glob(f"hoptrace.{channel}*"):
        path.unlink()
    assert "dropped an unknown number of events (rings_gone)" in cli("recover", "trace.db").stderr
    assert view("info", "trace.db")["dropped"] is None
    assert ticks() == list(range(10))


def test_a_deleted_spool_is_an_unknown_loss(collect, worker):
    collector = collect()
    process = worker()
    process.ask(10)
    collector.finish(signal.SIGKILL, status=-9)
    shutil.rmtree("trace.db-spool")
    collector = collect()
    process.ask(10)
    assert "an unknown number of events (spool_gone)" in collector.finish(signal.SIGTERM)
    assert ticks()[-10:] == list(range(10, 20))


def test_a_deleted_channel_is_an_unknown_loss(collect, worker, channel):
    collector = collect()
    (SHM / f"hoptrace.{channel}").unlink()
    assert not worker().ask(10)
    assert "an unknown number of events (channel_gone)" in collector.finish(signal.SIGTERM)

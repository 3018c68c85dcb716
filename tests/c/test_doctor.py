"""The doctor command. Each test names its own channel, so that it cleans nobody else's."""

import json
import os
import shutil
import signal
import sqlite3

from product import BUILD, HOPTRACE, SHM, cli, pick, run, ticks, view, wait_until


def channel_row(channel):
    (row,) = view("doctor", channel)["channels"]
    return row


def test_it_reports_what_a_recording_then_meets(channel):
    found = view("doctor", channel)
    cli("record", "true")
    (recording,) = view("info", "trace.db")["runs"]
    assert (found["io_uring"], found["clock"]) == (recording["io"] == "uring", recording["clock"])
    assert 0 < found["shm_free_bytes"] <= found["shm_bytes"] == shutil.disk_usage(SHM).total
    assert found["channels"] == []
    jail = BUILD / "tests/without-io-uring"
    assert "refused (Operation not permitted)" in run(jail, HOPTRACE, "doctor").stdout
    assert not json.loads(run(jail, HOPTRACE, "doctor", "--format=json").stdout)["io_uring"]


def test_it_follows_a_channel_through_its_states_and_spares_one_in_use(collect, worker, channel):
    def state():
        cli("doctor", "--clean", channel)
        return pick([channel_row(channel)], "state", "workers", "unsaved", "orphan_files")[0]

    process = worker()
    process.ask(0)
    assert state() == ("no collector", 0, 0, 0)
    collector = collect()
    process.ask(10)
    wait_until(lambda: len(ticks()) == 10)
    assert state() == ("recording", 1, 0, 0)
    collector.finish(signal.SIGKILL, status=-9)
    process.ask(25)
    assert state() == ("collector died", 1, 25, 0)
    assert f"hoptrace recover {os.path.realpath('trace.db')}" in cli("doctor", channel).stderr
    process.finish()
    assert pick([channel_row(channel)], "state", "unsaved", "orphan_files") == [("orphaned", 25, 4)]


def orphan(collect, worker):
    collect().finish(signal.SIGKILL, status=-9)
    worker("threads", 1, 1234).finish()


def test_clean_first_saves_what_an_orphan_holds(collect, worker, channel):
    orphan(collect, worker)
    assert "`hoptrace doctor --clean` saves what it can" in cli("doctor", channel).stderr
    assert "holds 1,234 unsaved events" in cli("doctor", "--clean", channel).stderr.split("\n")[0]
    assert ticks() == list(range(1234))
    assert not list(SHM.glob(f"hoptrace.{channel}*"))


def test_clean_warns_of_events_that_it_cannot_save(collect, worker, channel):
    orphan(collect, worker)
    os.remove("trace.db")
    warning, outcome = cli("doctor", "--clean", channel).stderr.splitlines()
    assert f"warning: channel '{channel}' holds 1,234 unsaved events" in warning
    assert "freed" in outcome
    assert not list(SHM.glob(f"hoptrace.{channel}*"))


def test_rings_without_their_control_segment_are_orphans_even_beside_a_new_one(
    collect, worker, channel
):
    orphan(collect, worker)
    (SHM / f"hoptrace.{channel}").unlink()
    collector = collect("-o", "new.db")
    process = worker()
    process.ask(5)
    assert pick([channel_row(channel)], "state", "orphan_files") == [("recording", 2)]
    assert "1,234 unsaved events" in cli("doctor", "--clean", channel).stderr
    assert channel_row(channel)["orphan_files"] == 0
    process.ask(5)
    collector.finish(signal.SIGTERM)
    assert ticks(trace="new.db") == list(range(10))


def test_clean_spares_the_rings_that_a_recovery_is_about_to_take(collect, worker, start, channel):
    orphan(collect, worker)
    lock = sqlite3.connect("trace.db", isolation_level=None)
    lock.execute("BEGIN IMMEDIATE")
    recovery = start(HOPTRACE, "recover", "trace.db")
    wait_until(lambda: channel_row(channel)["state"] == "collector died")
    recovery.stop()
    cli("doctor", "--clean", channel)
    lock.close()
    recovery.finish(signal.SIGCONT)
    assert ticks() == list(range(1234))


def test_a_recording_outlives_its_files_in_shm_and_clean_spares_it(collect, worker, channel):
    collector = collect("--spool-limit=4M", "--on-full=wait", "--shm-budget=256K")
    process = worker()
    process.ask(10)
    wait_until(lambda: len(ticks()) == 10)
    (SHM / f"hoptrace.{channel}").unlink()
    cli("doctor", "--clean", channel)
    assert pick([channel_row(channel)], "state", "orphan_files") == [("deleted in use", 0)]
    (names,) = SHM.glob(f"hoptrace.{channel}@*.n*")
    names.unlink()
    for _ in range(70):  # into a second segment, which needs the names again
        process.ask(500)
        wait_until(lambda: channel_row(channel)["unsaved"] == 0)
    collector.finish(signal.SIGTERM)
    assert ticks() == list(range(35_010))

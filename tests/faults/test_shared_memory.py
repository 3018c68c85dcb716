"""A small or full /dev/shm, and segments that are somebody else's."""

import os
import signal
import struct
import subprocess
import sys

import pytest
from product import (
    CROWD,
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

privileged = pytest.mark.privileged


def used_bytes(host):
    return sum(path.stat().st_blocks * 512 for path in host.path(SHM).glob("hoptrace.*"))


@privileged
def test_168_processes_and_their_own_memory_fit_in_64_mib(host, start, io):
    own_kib = 48 * 1024 // 168  # all that the default budget leaves
    run(*host, CROWD, 168, 1, own_kib, stdin=subprocess.DEVNULL)
    job = start(*host, HOPTRACE, "record", io, "--", CROWD, 168, 600, own_kib)
    assert job.stdout.readline() == "all\n"
    assert 168 * 32 * 1024 < used_bytes(host) <= 16 << 20
    assert "nothing dropped" in job.finish()
    assert rows("SELECT count(*), min(stored), max(stored) FROM processes") == [(168, 600, 600)]
    assert not list(host.path(SHM).iterdir())


@privileged
def test_a_full_shm_means_counted_drops_and_one_warning(host, start, io):
    script = f"echo ready; read line; {WORKER} threads 2 5000; {CROWD} 20 50 0 </dev/null"
    job = start(*host, HOPTRACE, "record", io, "--on-full=wait", "--", "sh", "-ec", script)
    assert job.stdout.readline() == "ready\n"
    host.fill(SHM)
    job.order(0)
    (warning,) = [line for line in job.finish().splitlines() if "warning" in line]
    assert "dropped 11,000 events (shm_full): /dev/shm was full" in warning
    assert sorted(column("SELECT dropped FROM processes")) == [50] * 20 + [10_000]


@privileged
def test_recording_goes_on_once_shm_has_room_again(host, collect, worker, io):
    collector = collect(io, on=host)
    early = worker(on=host)
    early.ask(10)
    filler = host.fill(SHM)
    late = worker(on=host)
    late.ask(10)
    collector.await_message("losses have begun (shm_full)")
    early.ask(10)
    late.ask(10)
    filler.unlink()
    asked = 20
    while not ticks(f"pid = {late.pid}"):
        asked += late.ask(1)
    assert "losses have begun" not in collector.finish(signal.SIGTERM)
    assert ticks(f"pid = {early.pid}") == list(range(20))
    assert value("SELECT stored + dropped FROM processes WHERE pid = ?", late.pid) == asked
    assert value("SELECT command FROM processes WHERE pid = ?", late.pid).endswith("obey")


@privileged
def test_rings_do_not_grow_into_what_the_program_may_still_need(host, collect, worker):
    host.path(SHM / "tensors").write_bytes(bytes(50 << 20))
    collector = collect(on=host)
    collector.stop()
    worker(on=host).ask(200_000)
    assert used_bytes(host) < 256 << 10
    collector.send_signal(signal.SIGCONT)
    assert "(shm_full)" in collector.finish(signal.SIGTERM)
    assert value("SELECT stored + dropped FROM processes") == 200_000


@privileged
def test_a_shm_that_is_full_from_the_start_is_named_and_harms_no_worker(host, worker):
    host.fill(SHM)
    job = host.cli("record", "sh", "-c", f"{WORKER} every_call && echo ran && exit 3", status=3)
    (warning,) = job.stderr.splitlines()
    assert "/dev/shm is full" in warning
    assert job.stdout == "ran\n"
    assert "/dev/shm is full" in host.cli("collect", "--channel=c", status=1).stderr
    assert not worker(on=host).ask(10)
    assert os.listdir(host.path(SHM)) == ["filler"]


@privileged
def test_another_users_channel_is_refused_on_both_sides(worker, channel):
    control = SHM / f"hoptrace.{channel}"
    control.touch(0o666)
    os.chown(control, 65534, 65534)
    assert "belongs to another user" in cli("collect", "--channel", channel, status=1).stderr
    assert not worker().ask(10)
    script = f"import hoptrace; hoptrace.attach('{channel}')"
    assert "belongs to another user" in run(sys.executable, "-c", script, status=1).stderr
    assert view("doctor", "--clean", channel)["channels"][0]["state"] == "another user's"
    assert control.stat().st_size == 0


def set_version(control, version):
    with control.open("r+b", buffering=0) as file:
        file.seek(6)
        file.write(struct.pack("H", version))


def test_a_channel_of_another_version_is_refused(worker, channel):
    worker().ask(0)
    set_version(SHM / f"hoptrace.{channel}", 99)
    assert "another version of hoptrace" in cli("collect", "--channel", channel, status=1).stderr
    assert view("doctor", "--clean", channel)["channels"][0]["state"] == "another version"


def test_a_client_of_another_version_is_turned_away_and_named(collect, worker, channel, io):
    collector = collect(io)
    collector.stop()
    set_version(SHM / f"hoptrace.{channel}", 99)  # so that the worker finds a version not its own
    assert not worker().ask(10)
    set_version(SHM / f"hoptrace.{channel}", 1)
    collector.send_signal(signal.SIGCONT)
    wait_until(lambda: value("SELECT count(*) FROM losses") > 0)
    assert "has a libhoptrace of another version" in collector.finish(signal.SIGTERM)
    assert rows("SELECT cause, count FROM losses") == [("other_version", None)]

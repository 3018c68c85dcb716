"""Many processes and threads, and pids that tell nothing apart."""

import os
import signal

import pytest
from product import CROWD, SHM, WORKER, column, rows, ticks, value, wait_until

TRANSIENT_DESCRIPTORS = 8  # segments, names and folders that it has open for a moment


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def segments(channel):
    return list(SHM.glob(f"hoptrace.{channel}@*.*"))


def end_cleanly(collector, channel):
    collector.finish(signal.SIGTERM)
    assert not list(SHM.glob(f"hoptrace.{channel}*"))
    assert value("SELECT sum(dropped) FROM processes") == 0


def test_256_processes_at_once(collect, worker, channel, io):
    collector = collect(io, "--shm-budget=16M")
    before = descriptors(collector)
    crowd = worker(256, 200, 0, program=CROWD)
    assert crowd.stdout.readline() == "all\n"
    wait_until(lambda: value("SELECT count(*) FROM events") == 256 * 200)
    assert sum(path.stat().st_size for path in segments(channel)) <= 16 << 20
    assert descriptors(collector) <= before + TRANSIENT_DESCRIPTORS
    crowd.finish()
    end_cleanly(collector, channel)
    assert (
        rows("SELECT count(*), count(DISTINCT metadata) FROM events GROUP BY pid")
        == [(200, 200)] * 256
    )


def test_10000_short_threads_share_one_ring(collect, worker, channel, io):
    collector = collect(io)
    process = worker("short_threads", 10_000, 2)
    assert process.ask(0)
    assert descriptors(process) == 3
    wait_until(lambda: len(segments(channel)) <= 2)
    process.finish()
    end_cleanly(collector, channel)
    assert rows("SELECT pid, metadata, count(*) FROM events GROUP BY 1, 2") == [
        (process.pid, f'{{"chunk_id":{number}}}', 10_000) for number in range(2)
    ]


def test_2000_short_processes_pass_through_half_as_many_slots(collect, worker, channel, io):
    collector = collect(io, "--shm-budget=64M")
    before = descriptors(collector)
    for _ in range(4):
        worker("short_processes", 500, 3).finish()
        wait_until(lambda: not segments(channel))
    assert descriptors(collector) <= before + TRANSIENT_DESCRIPTORS
    end_cleanly(collector, channel)
    assert (
        rows("SELECT count(*), min(stored), max(stored) FROM processes GROUP BY ppid")
        == [(500, 3, 3)] * 4
    )
    assert rows("SELECT count(*) FROM events GROUP BY metadata") == [(2000,)] * 3


@pytest.mark.privileged
def test_workers_in_pid_namespaces_of_their_own_are_all_pid_1(collect, worker, channel, io):
    collector = collect(io)
    jail = ("unshare", "--pid", "--fork", "--kill-child")
    first, second = worker(on=jail), worker("hung", on=jail)
    first.ask(10)
    second.ask(20)
    first.finish()
    wait_until(lambda: value("SELECT count(ended_ns) FROM processes") == 1)
    second.ask(20)
    second.finish()
    end_cleanly(collector, channel)
    assert rows("SELECT pid, command, stored FROM processes ORDER BY stored") == [
        (1, f"{WORKER} obey", 10),
        (1, f"{WORKER} hung", 41),
    ]


@pytest.mark.privileged
def test_a_pid_that_is_used_again_is_a_new_process(collect, worker, channel, io):
    collector = collect(io)
    collector.stop()  # so that both slots are taken at once
    again = "echo 99 > /proc/sys/kernel/ns_last_pid"
    script = f"{again}; {WORKER} killed 7; {again}; {WORKER} threads 1 5; true"
    worker("-c", script, program="sh", on=("unshare", "--pid", "--fork")).finish()
    collector.send_signal(signal.SIGCONT)
    end_cleanly(collector, channel)
    assert rows("SELECT pid, stored FROM processes ORDER BY started_ns") == [(100, 8), (100, 5)]
    assert column("SELECT command FROM processes ORDER BY started_ns") == [
        f"{WORKER} killed 7",
        f"{WORKER} threads 1 5",
    ]
    assert ticks() == [*range(7), *range(5)]

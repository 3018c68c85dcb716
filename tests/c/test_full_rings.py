"""Drop and wait modes, and the books that both keep."""

import signal
import time
from pathlib import Path

import pytest
from product import SHM, WORKER, cli, column, record, rows, ticks, value, view, wait_until


def test_drops_are_counted_exactly_and_named_by_every_view(collect, worker, channel, io):
    collector = collect("--shm-budget=2M", io)
    process = worker()
    collector.send_signal(signal.SIGSTOP)
    assert process.ask(100_000)
    assert sum(path.stat().st_size for path in SHM.glob(f"hoptrace.{channel}*")) <= 2 << 20
    process.finish()
    collector.send_signal(signal.SIGCONT)
    summary = collector.finish(signal.SIGTERM)

    ((stored, dropped),) = rows("SELECT stored, dropped FROM processes")
    assert stored + dropped == 100_000
    assert ticks() == list(range(stored))
    assert view("info", "trace.db")["dropped"] == dropped > 0
    loss = f"dropped {dropped:,} events (ring_full)"
    assert loss in summary
    assert loss in cli("report", "trace.db").stdout
    for command in ("stages", "hops", "spans", "requests"):
        assert loss in cli(command, "trace.db").stderr


def test_wait_mode_outlasts_a_pause(collect, worker, io):
    collector = collect("--shm-budget=256K", "--on-full=wait", io)
    process = worker()
    collector.send_signal(signal.SIGSTOP)
    process.order(100_000)
    time.sleep(0.5)
    collector.send_signal(signal.SIGCONT)
    assert process.answer()
    collector.finish(signal.SIGINT)
    assert ticks() == list(range(100_000))
    assert value("SELECT dropped FROM processes") == 0


def test_wait_mode_gives_up_on_a_stopped_collector(collect, worker, io):
    collector = collect(io, "--shm-budget=256K", "--on-full=wait")
    collector.send_signal(signal.SIGSTOP)
    assert worker().ask(100_000)
    collector.send_signal(signal.SIGCONT)
    collector.finish(signal.SIGINT)
    assert rows("SELECT stored + dropped, dropped > 0 FROM processes") == [(100_000, 1)]


def test_a_span_that_began_in_a_full_ring_still_ends(collect, worker):
    collector = collect("--shm-budget=256K")
    collector.send_signal(signal.SIGSTOP)
    worker("spans", 50_000).finish()
    collector.send_signal(signal.SIGCONT)
    collector.finish(signal.SIGINT)
    assert rows("SELECT stored + dropped, dropped > 0 FROM processes") == [(50_000, 1)]
    assert value("SELECT count(*) - count(duration_ns) FROM spans") == 0


def test_a_thread_that_gets_no_ring_is_counted(collect, worker):
    collector = collect("--shm-budget=256K")
    processes = [worker() for _ in range(5)]
    assert all(process.ask(10) for process in processes)
    collector.finish(signal.SIGINT)
    assert column("SELECT stored + dropped FROM processes") == [10] * 5
    assert set(column("SELECT cause FROM losses")) == {"no_shared_memory"}


def test_a_burst_over_several_spool_segments_is_whole(io):
    record(WORKER, "threads", 1, 1_800_000, options=[io])
    assert rows(
        "SELECT count(*), sum(json_extract(metadata, '$.chunk_id')), min(event_name) FROM events"
    ) == [(1_800_000, sum(range(1_800_000)), "tick")]


def test_in_a_flood_every_request_is_paired_even_one_that_spans_it():
    record(WORKER, "requests", 100_000)
    assert rows("SELECT count(*), count(DISTINCT request_id), sum(chunk_id) FROM hops") == [
        (400_001, 100_001, 600_000)
    ]
    assert value("SELECT count(*) FROM requests") == 100_001
    assert value("SELECT min(duration_ns) FROM hops") >= 0


@pytest.mark.unsanitized  # ThreadSanitizer's own start-up writes a file
@pytest.mark.parametrize("blocks", [0, 100, 2000])
def test_a_file_size_limit_kills_no_worker(blocks):
    record("sh", "-c", f"ulimit -f {blocks}; exec {WORKER} threads 1 100000")
    assert rows("SELECT stored, dropped FROM processes") == [
        (100_000, 0) if blocks else (0, 100_000)
    ]


def test_an_ended_threads_grown_ring_goes_back_to_the_budget(collect, worker, channel):
    collector = collect()
    collector.send_signal(signal.SIGSTOP)
    assert worker("short_threads", 1, 100_000).ask(0)
    collector.send_signal(signal.SIGCONT)
    wait_until(lambda: value("SELECT count(*) FROM events") == 100_000)
    wait_until(lambda: not list(SHM.glob(f"hoptrace.{channel}@*.r*")))


def rounds_a_second(process):
    """Under a trickle of events, every round of the drain lengthens the spool."""
    sizes = set()
    began = time.monotonic()
    while time.monotonic() - began < 1:
        assert process.ask(1)
        sizes.add(sum(path.stat().st_size for path in Path("trace.db-spool").iterdir()))
        time.sleep(0.004)
    return len(sizes) / (time.monotonic() - began)


def test_a_trickle_is_drained_seldom_while_rings_can_grow(collect, worker):
    collect("--shm-budget=4M")
    process = worker()
    rounds_a_second(process)
    assert rounds_a_second(process) < 20


def commits_a_second(process):
    counts = set()
    began = time.monotonic()
    while time.monotonic() - began < 2:
        assert process.ask(1)
        counts.add(value("SELECT count(*) FROM events"))
        time.sleep(0.004)
    return (len(counts) - 1) / (time.monotonic() - began)


def test_a_trickle_is_committed_every_other_round(collect, worker):
    collect()
    process = worker()
    assert commits_a_second(process) < 7
    wait_until(lambda: commits_a_second(process) > 4)


@pytest.mark.parametrize("option", ["--retain=1h", "--max-size=1G"])
def test_a_trickle_is_committed_every_round_if_a_chunk_may_expire(collect, worker, option):
    collect(option)
    process = worker()
    wait_until(lambda: commits_a_second(process) > 7)


def test_a_trickle_is_drained_often_once_rings_cannot_grow(collect, worker):
    collect("--shm-budget=256K")
    process = worker()
    rounds_a_second(process)
    wait_until(lambda: rounds_a_second(process) > 20)

"""Threads, fork, exec, _exit and kills of a C worker."""

import signal

import pytest
from product import SHM, WORKER, cli, column, record, rows, ticks, value, view, wait_until


def test_each_thread_keeps_its_events_in_order(io):
    record(WORKER, "threads", 6, 30_000, options=[io, "--shm-budget=4M"])
    tids = column("SELECT DISTINCT tid FROM events")
    assert len(tids) == 6
    for tid in tids:
        assert ticks(f"tid = {tid}") == list(range(30_000))


def test_ended_threads_pass_their_ring_on(collect, worker, channel):
    collector = collect("--on-full=wait")
    process = worker("short_threads", 1000, 2)
    assert process.ask(0)
    assert len(list(SHM.glob(f"hoptrace.{channel}@*.r*"))) == 1
    process.finish()
    collector.finish(signal.SIGTERM)
    assert rows("SELECT count(*), count(DISTINCT tid) FROM events") == [(2000, 1000)]


def test_a_child_keeps_stage_and_labels_and_disowns_its_parents_span(io):
    record(WORKER, "fork_in_span", options=[io])
    assert rows("SELECT name, stage, items, parent_id FROM spans ORDER BY start_ns") == [
        ("around", "parent-stage", 1, None),
        ("in-child", "parent-stage", 0, None),
    ]
    parent, child = rows(
        "SELECT pid, ppid, labels, stored, dropped FROM processes ORDER BY started_ns"
    )
    assert child[1:] == (parent[0], '{"side":"parent"}', 1, 0)
    assert column("SELECT pid FROM spans ORDER BY start_ns") == [parent[0], child[0]]


def test_forks_beside_recording_threads_lose_and_repeat_nothing(io):
    record(WORKER, "fork_beside_threads", 3, 50_000, options=[io])
    assert rows("SELECT event_name, count(*), count(DISTINCT pid) FROM events GROUP BY 1") == [
        ("forked", 30, 30),
        ("tick", 150_000, 1),
    ]


def test_exec_starts_a_new_process_under_the_same_pid():
    record(WORKER, "then_exec")
    before, after = rows("SELECT pid, command, stored FROM processes ORDER BY started_ns")
    assert before[1:] == (f"{WORKER} then_exec", 1)
    assert after == (before[0], f"{WORKER} threads 1 5", 5)
    assert rows("SELECT name, duration_ns FROM spans") == [("never-ended", None)]


def test_a_killed_worker_loses_nothing_and_its_span_is_unfinished(io):
    record(WORKER, "killed", 20_000, options=[io], status=-signal.SIGKILL)
    assert ticks() == list(range(20_000))
    assert view("spans", "trace.db")[0]["unfinished"] == 1
    assert "1 span is unfinished" in cli("report", "trace.db").stdout


@pytest.mark.parametrize("ending", [None, signal.SIGKILL])
def test_a_dead_workers_memory_is_freed_while_the_collector_runs(collect, worker, channel, ending):
    collect()
    process = worker()
    assert process.ask(10)
    assert list(SHM.glob(f"hoptrace.{channel}@*.*"))
    process.finish(ending, status=-(ending or 0))
    wait_until(lambda: not list(SHM.glob(f"hoptrace.{channel}@*.*")))
    wait_until(lambda: value("SELECT count(ended_ns) FROM processes") == 1)

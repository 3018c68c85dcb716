"""Kills at random instants, and what the trace says afterwards."""

import dataclasses
import os
import random
import shutil
import signal
import sqlite3
import time
from pathlib import Path

import pytest
from audit import audit
from product import COUNTER, SHM, cli, pick, record_python, rows, ticks, value, view, wait_until
from soak import soak


def test_a_short_soak_balances_the_books(io, tmp_path):
    kills, total = soak(7, 120, [io.removeprefix("--io=")], tmp_path)
    assert total.faults == {}
    assert total.stored > 0
    assert min(kills["worker"], kills["collector"]) > 20


@pytest.mark.parametrize(
    ("tampering", "fault"),
    [
        ("DELETE FROM _span WHERE id = (SELECT min(id) FROM _span)", "lost"),
        (
            "INSERT INTO _piece SELECT request, first_event + 1, 1 FROM _piece WHERE events > 1",
            "duplicated",
        ),
        ("UPDATE _process SET expired = 1", "miscounted"),
        ("UPDATE _shape SET head = replace(head, 'ddd', 'dxd')", "torn"),
        ("DELETE FROM _occurrence", "unpaired"),
    ],
)
def test_the_audit_finds_each_kind_of_fault(collect, worker, tampering, fault):
    collector = collect("--on-full=wait")
    counter = worker("ledger", 1, 20, program=COUNTER)
    wait_until(lambda: value("SELECT count(*) FROM events") > 20)
    counter.finish(signal.SIGTERM)
    collector.finish(signal.SIGTERM)
    assert audit({counter.pid: "ledger"}).faults == {}
    connection = sqlite3.connect("trace.db", isolation_level=None)
    connection.execute(tampering)
    connection.close()
    assert fault in audit({counter.pid: "ledger"}).faults


def test_workers_killed_in_full_flow_lose_nothing_and_others_go_on(collect, worker, io):
    rng = random.Random(3)
    collector = collect("--on-full=wait", io)
    bystander = worker("bystander", 1, 5, program=COUNTER)
    ledgers = {bystander.pid: "bystander"}
    for number in range(15):
        victim = worker(f"ledger-{number}", 1, 10**9, program=COUNTER)
        ledgers[victim.pid] = ledger = Path(f"ledger-{number}")
        while not (ledger.exists() and any(ledger.read_bytes())):
            pass
        time.sleep(0.001 * rng.random())
        victim.finish(signal.SIGKILL, status=-9)
    bystander.finish(signal.SIGTERM)
    collector.finish(signal.SIGTERM)
    result = audit(ledgers)
    assert dataclasses.astuple(result)[1:] == (0,) * 7
    stood = view("report", "trace.db", "--no-timelines")["unfinished"]
    assert set(pick(stood, "state")) == {("died",)}
    assert {row["pid"] for row in stood if row["where"] == "eight"} == {
        pid for (pid,) in rows("SELECT pid FROM spans WHERE duration_ns IS NULL")
    }


def test_report_says_where_a_killed_worker_stood():
    record_python("""
        import contextlib, os, signal, time
        for style in ("spans", "marks"):
            if os.fork() == 0:
                hoptrace.set_stage(style)
                with hoptrace.request("earlier"), hoptrace.span("done"):
                    hoptrace.mark("encoder_start")
                    hoptrace.mark("encoder_end")
                with hoptrace.request("fatal"), contextlib.ExitStack() as stack:
                    if style == "spans":
                        stack.enter_context(hoptrace.span("step"))
                        stack.enter_context(hoptrace.span("decode"))
                    else:
                        hoptrace.mark("encoder_start")
                    time.sleep(0.05)
                    os.kill(os.getpid(), signal.SIGKILL)
            os.wait()
        hoptrace.mark("encoder_start", request_id="given up")
    """)
    stood = view("report", "trace.db")["unfinished"]
    assert sorted(pick(stood, "stage", "state", "where", "request_id", "open")) == [
        ("marks", "died", "encoder_start", "fatal", 1),
        ("spans", "died", "step > decode", "fatal", 2),
    ]
    assert min(row["open_ms"] for row in stood) >= 50
    assert "step > decode" in cli("report", "trace.db").stdout
    assert pick(view("report", "trace.db", "--stage=marks")["unfinished"], "stage") == [("marks",)]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_killed_with_nothing_open_is_told_from_those_that_ended(method):
    record_python(f"""
        import multiprocessing, os, signal
        def work(number):
            hoptrace.set_labels(worker=number)
            hoptrace.received("thinker", request_id="r", stage="talker")
            with hoptrace.span("decode", request_id="r", stage="talker"):
                pass
            if number == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        if __name__ == "__main__":
            for number in range(3):
                context = multiprocessing.get_context("{method}")
                process = context.Process(target=work, args=[number])
                process.start()
                process.join()
    """)
    stood = view("report", "trace.db")["unfinished"]
    assert pick(stood, "state", "stage", "where", "request_id", "labels") == [
        ("died", "talker", "after decode", "r", {"worker": 1})
    ]


def test_report_shows_a_hung_worker_while_it_hangs(collect, worker):
    collector = collect()
    process = worker("hung")
    wait_until(lambda: value("SELECT count(*) FROM spans") == 1)
    assert pick(view("report", "trace.db")["unfinished"], "pid", "state", "where") == [
        (process.pid, "running", "stuck")
    ]
    collector.finish(signal.SIGTERM)
    assert pick(view("report", "trace.db")["unfinished"], "state") == [("left running",)]


def test_an_unrecovered_trace_does_not_claim_that_nothing_was_dropped(collect, worker):
    collector = collect()
    worker().ask(10)
    wait_until(lambda: len(ticks()) == 10)
    assert view("info", "trace.db")["dropped"] == 0
    collector.finish(signal.SIGKILL, status=-9)
    assert view("info", "trace.db")["dropped"] is None
    assert "nothing dropped" not in cli("report", "trace.db").stdout
    for words in (["stages"], ["sql", "SELECT 1"], ["export", "--to=jsonl"]):
        assert "run: hoptrace recover trace.db" in cli(words[0], "trace.db", *words[1:]).stderr


def test_a_trace_whose_spool_is_gone_says_so_and_can_be_finished(collect, worker):
    collector = collect()
    worker("every_call").finish()
    wait_until(lambda: value("SELECT count(*) FROM events") == 5)
    collector.finish(signal.SIGKILL, status=-9)
    shutil.rmtree("trace.db-spool")
    assert "never finished this trace" in cli("hops", "trace.db").stderr
    assert "(spool_gone)" in cli("recover", "trace.db").stderr
    assert rows("SELECT count(ended_ns), (SELECT count(*) FROM hops) FROM runs") == [(1, 2)]
    assert os.listdir() == ["trace.db"]


def test_a_collector_that_takes_over_pairs_what_the_killed_one_had_waiting(collect, worker, io):
    collector = collect(io)
    worker("every_call").finish()
    wait_until(lambda: value("SELECT count(*) FROM events") == 5)
    collector.finish(signal.SIGKILL, status=-9)
    collect(io)
    wait_until(lambda: value("SELECT count(*) FROM hops") == 2)


def test_a_collector_that_takes_over_does_not_say_that_no_worker_came(collect, worker, channel):
    collector = collect()
    worker("every_call").finish()
    wait_until(lambda: value("SELECT count(ended_ns) FROM processes") == 1)
    time.sleep(0.3)  # until its slot is free
    collector.finish(signal.SIGKILL, status=-9)
    assert "no worker" not in cli("collect", "--channel", channel, "--duration=50ms").stderr


def test_workers_record_as_soon_as_a_collector_says_that_it_has_started(
    collect, worker, channel, io
):
    process = worker()
    for run in range(3):
        assert not process.ask(1)
        collector = collect(f"--run={run}", io)
        assert process.ask(1)
        collector.finish(signal.SIGTERM)
    assert rows("SELECT run_id, event_name, metadata FROM events ORDER BY 1") == [
        (str(run), "tick", f'{{"chunk_id":{2 * run + 1}}}') for run in range(3)
    ]
    process.finish()
    assert not list(SHM.glob(f"hoptrace.{channel}*"))


def test_a_copy_of_the_main_file_alone_knows_that_it_is_unfinished(collect, worker):
    collector = collect()
    worker().ask(10)
    wait_until(lambda: len(ticks()) == 10)
    assert "still recording" in cli("report", "trace.db").stdout
    collector.finish(signal.SIGKILL, status=-9)
    shutil.copy("trace.db", "copy.db")
    assert "never finished this trace" in cli("report", "copy.db").stdout
    assert "(spool_gone)" in cli("recover", "copy.db").stderr


def test_a_spool_is_recovered_without_its_trace(collect, worker, channel):
    cli("record", "true")
    collector = collect()
    collector.stop()
    worker("every_call").finish()
    collector.finish(signal.SIGKILL, status=-9)
    for path in Path().glob("trace.db*"):
        if path.is_file():
            path.unlink()
    assert "hoptrace recover trace.db" in cli("collect", "--channel", channel, status=1).stderr
    assert "(trace_gone)" in cli("recover", "trace.db").stderr
    assert rows("SELECT DISTINCT run_id, count(*) FROM hops") == [("recovered", 2)]


def test_renaming_a_live_trace_ends_the_recording_and_loses_nothing(collect, worker, io):
    collector = collect(io)
    process = worker()
    process.ask(100)
    wait_until(lambda: len(ticks()) == 100)
    collector.stop()
    os.rename("trace.db", "rotated.db")
    process.ask(100)
    collector.send_signal(signal.SIGCONT)
    assert "was deleted or renamed" in collector.finish(status=1)
    assert ticks(trace="rotated.db") == list(range(200))
    assert view("info", "rotated.db")["dropped"] == 0
    collector = collect(io)
    process.ask(1)
    collector.finish(signal.SIGTERM)
    assert ticks() == [200]


def test_deleting_a_live_trace_ends_the_recording(collect, channel):
    collector = collect()
    collector.stop()
    shutil.rmtree("trace.db-spool")
    for path in Path().glob("trace.db*"):
        path.unlink()
    collector.send_signal(signal.SIGCONT)
    assert "was deleted or renamed" in collector.finish(status=1)
    assert not list(SHM.glob(f"hoptrace.{channel}*"))

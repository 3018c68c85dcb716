"""hoptrace.record and hoptrace.open, used from this very process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from product import (
    SHM,
    column,
    event,
    pick,
    record_python,
    run,
    value,
    view,
    wait_until,
    write_events,
    write_script,
)

import hoptrace


def test_record_covers_this_process_and_its_children_and_then_lets_go():
    for run_id in ("one", "two"):
        with hoptrace.record("trace.db", run=run_id, on_full="wait") as trace:
            assert hoptrace.enabled()
            channel = os.environ["HOPTRACE_CHANNEL"]
            hoptrace.sent("b", stage="a", request_id="r")
            run(sys.executable, write_script("hoptrace.received('a', stage='b', request_id='r')"))
        assert not hoptrace.enabled()
        hoptrace.mark("unheard")
    assert "HOPTRACE_CHANNEL" not in os.environ
    assert not list(SHM.glob(f"hoptrace.{channel}*"))
    assert pick(trace.hops(), "src", "dst", "count", "unmatched") == [("a", "b", 2, 0)]
    assert trace.info(run="two")["events"] == 2


def test_an_exception_still_finishes_the_trace():
    def fail():
        with hoptrace.record("trace.db"), hoptrace.span("doomed"):
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert column("SELECT duration_ns >= 0 FROM spans") == [1]
    assert os.listdir() == ["trace.db"]


def test_a_span_from_an_earlier_recording_touches_nothing_in_the_next():
    with hoptrace.record("first.db"):
        old = hoptrace.span("old", items=9).__enter__()
    with hoptrace.record("trace.db"):
        new = hoptrace.span("new").__enter__()
        old.__exit__(None, None, None)
    new.__exit__(None, None, None)
    assert column("SELECT coalesce(parent_id, duration_ns, items) FROM spans") == [None]


def test_a_collector_that_cannot_start_says_why():
    with (
        pytest.raises(hoptrace.HoptraceError, match="No such file"),
        hoptrace.record("no/trace.db"),
    ):
        pytest.fail("the block ran")
    with pytest.raises(hoptrace.HoptraceError, match="1 to 64 letters"):
        hoptrace.attach("no good")


def test_losses_become_warnings():
    with pytest.warns(hoptrace.HoptraceWarning, match="dropped 1 event "), hoptrace.record():
        hoptrace.mark(None)


def test_inside_hoptrace_record_it_borrows_the_process():
    record_python("""
        import os, sys
        hoptrace.mark("before")
        with hoptrace.record("inner.db"):
            if os.fork() == 0:
                sys.exit()
            os.wait()
            hoptrace.mark("inside")
        hoptrace.mark("after")
    """)
    assert column("SELECT event_name FROM events ORDER BY timestamp_ns") == ["before", "after"]
    assert column("SELECT event_name FROM events", trace="inner.db") == ["inside"]


def test_the_collector_finishes_the_trace_when_the_script_is_killed():
    script = write_script("""
        import os
        with hoptrace.record("trace.db"):
            hoptrace.mark("last words")
            os.kill(os.getpid(), 9)
    """)
    run(sys.executable, script, status=-signal.SIGKILL)
    wait_until(lambda: not Path("trace.db-spool").exists())
    assert value("SELECT event_name FROM events") == "last words"


def test_open_gives_every_view_as_the_command_line_does():
    path = write_events(
        [event("in", 0), event("out", 2), event("stage_hop_sent", 3, to_stage="b", request="-r")]
    )
    trace = hoptrace.open(Path(path))
    for name in ("report", "info", "requests", "stages", "hops", "spans", "why"):
        assert getattr(trace, name)() == view(name, Path(path).resolve())
    assert pick(trace.stages(pairs=[("in", "out")], by="pid"), "pid", "total_ms") == [(1, 2.0)]
    assert pick(trace.timeline("-r"), "event_name") == [("stage_hop_sent",)]
    assert trace.sql("-- a comment\nSELECT count(*) AS n FROM events", request="r") == [{"n": 2}]
    assert "timelines" not in trace.report(timelines=False)
    trace.export("copy.jsonl")
    assert hoptrace.open("copy.jsonl").requests() == trace.requests()
    assert pick(trace.why(from_="in", to="out", request="r", no_align=True), "total_ms") == [(2,)]
    assert trace.merge("all.db").requests(no_align=False) == trace.requests()
    assert hoptrace.open("all.db", path).diff()[0]["count_b"] == 2
    trace.html("report.html")
    assert Path("report.html").read_text("utf-8").startswith("<!doctype html>")
    with pytest.raises(hoptrace.HoptraceError, match="no such table"):
        trace.sql("SELECT * FROM missing")
    with pytest.raises(FileNotFoundError):
        hoptrace.open("missing.db")


def test_the_package_runs_as_the_program():
    version = subprocess.check_output([sys.executable, "-m", "hoptrace", "--version"], text=True)
    assert version == f"hoptrace {hoptrace.__version__}\n"


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_pool_from_one_block_is_recorded_in_the_next(method):
    script = write_script(f"""
        import multiprocessing, os
        def work(name):
            hoptrace.mark(name)
        if __name__ == "__main__":
            pool = None
            for name in "ab":
                with hoptrace.record():
                    pool = pool or multiprocessing.get_context("{method}").Pool(1)
                    pool.apply(work, [name])
                    channel = os.environ["HOPTRACE_CHANNEL"]
            print(channel)
    """)
    channel = run(sys.executable, script).stdout.strip()
    assert column("SELECT event_name FROM events ORDER BY 1") == ["a", "b"]
    wait_until(lambda: not list(SHM.glob(f"hoptrace.{channel}*")))


def test_a_script_can_bound_its_trace():
    with hoptrace.record("trace.db", retain=90, max_size="1G", spool_limit=8 << 20) as trace:
        pass
    (recording,) = trace.info()["runs"]
    assert (recording["retain_ms"], recording["max_bytes"]) == (90_000, 1 << 30)

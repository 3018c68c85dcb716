"""The calls of hoptrace.event_recorder, used from this very process."""

import asyncio
import contextvars
import os
import sys
import threading
import time
import types
from pathlib import Path

import pytest
from product import START_NS, cli, column, event, exported, pick, rows, run, view, write_events

import hoptrace
from hoptrace import event_recorder
from hoptrace.event_recorder import emit, get_active_stage, reset_active_stage, set_active_stage

recorder = event_recorder.get_recorder()


@pytest.fixture(autouse=True)
def _leave_no_run():
    yield
    recorder.stop()
    reset_active_stage(None)


def finish(folder="."):
    recorder.stop()
    return exported(folder)


def tick(name="tick", stage=None, **more):
    emit(request_id="r", stage=stage, event_name=name, **more)


def test_an_event_is_stored_as_its_request_event_would_be_written():
    recorder.start("run", ".", "a")
    fields = {
        "request_id": "r",
        "stage": "b",
        "event_name": "x",
        "timestamp_ns": START_NS + 1,
        "metadata": {"sizes": [1, 2.5]},
    }
    emit(**fields)
    recorder.emit(**{**fields, "metadata": types.MappingProxyType(fields["metadata"])})
    line = event_recorder.RequestEvent(**fields, run_id="run", pid=os.getpid()).to_dict()
    assert finish() == [line, line]


def test_only_what_lies_between_start_and_stop_is_recorded(caplog):
    def state():
        return recorder.is_active(), recorder.active_run_id(), recorder.active_path()

    os.symlink("real", "link")
    path = os.path.realpath("real/%h/trace.db")
    tick("before")
    assert (state(), recorder.stop()) == ((False, None, None), None)
    assert recorder.start("run", Path("link/%h"), "a") == path
    assert recorder.start(run_id="run", event_dir="elsewhere", stage="b") == path
    assert recorder.stop(run_id="another") is None
    assert "run is active, not another" in caplog.text
    assert state() == (True, "run", path)
    assert "HOPTRACE_CHANNEL" not in os.environ
    tick()
    assert recorder.stop(run_id="run") == path
    tick("after")
    assert state() == (False, None, None)
    assert pick(exported(path), "event_name", "stage") == [("tick", "a")]
    assert sorted(os.listdir()) == ["link", "real"]
    assert os.listdir("real/%h") == ["trace.db"]


@pytest.mark.parametrize("run_id", ["-x y/é" * 40, "\0\udc80", "", 7])
def test_any_run_id_will_do(run_id):
    recorder.start(run_id, ".", "a")
    assert recorder.active_run_id() == run_id
    tick()
    ((stored,),) = pick(finish(), "run_id")
    assert stored.startswith({"\0\udc80": r"\x00\udc80", "": "run_"}.get(run_id, str(run_id)))


def test_the_stage_comes_from_the_call_the_binding_the_block_or_start():
    recorder.start("run", ".", "started")
    tick()
    with hoptrace.stage("block"):
        tick()
        token = set_active_stage("bound")
        tick()
        tick(stage="given")
    for target in (tick, lambda: contextvars.Context().run(tick)):
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()
    contextvars.Context().run(tick)
    asyncio.run(asyncio.to_thread(tick))
    reset_active_stage(token)
    tick()
    assert [line["stage"] for line in finish()] == [
        *("started", "block", "bound", "given", "started", "started", "bound", "bound", "started")
    ]


def test_bindings_nest_and_none_clears_them():
    set_active_stage("outer")
    reset_active_stage(set_active_stage("inner"))
    assert (get_active_stage(), contextvars.Context().run(get_active_stage)) == ("outer", None)
    reset_active_stage(None)
    assert get_active_stage() is None


def test_a_model_path_is_an_interval_with_its_clock():
    recorder.start("run", ".", "thinker")
    before_ns = time.monotonic_ns()
    event_recorder.emit_model_path_start("r")
    event_recorder.emit_model_path_end("r", status="ok")
    first, last = (line["metadata"] for line in finish())
    assert before_ns <= first.pop("monotonic_ns") <= last.pop("monotonic_ns")
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert first == {"clock": "CLOCK_MONOTONIC", "host_boot_id": boot_id}
    assert last == {**first, "status": "ok"}
    assert pick(view("stages", "."), "stage", "interval", "count") == [
        ("thinker", "model_path_start->model_path_end", 1)
    ]


def test_a_buffer_keeps_the_time_of_capture_and_reads_nothing_while_off():
    buffer = event_recorder.RequestEventBuffer()
    snapshots = (
        event_recorder.RequestEventSnapshot(request_id=name, metadata={"n": name}) for name in "ab"
    )
    buffer.capture("off", snapshots, {})
    recorder.start("run", ".", "a")
    buffer.capture("batch", snapshots, {"n": None, "size": 2})
    captured_ns = time.time_ns()
    buffer.flush(stage="vocoder")
    buffer.flush(stage="vocoder")
    first, second = sorted(finish(), key=lambda line: line["request_id"])
    assert first["timestamp_ns"] == second["timestamp_ns"] <= captured_ns
    assert pick([second], "event_name", "stage", "request_id") == [("batch", "vocoder", "b")]
    assert second["metadata"].pop("monotonic_s") <= time.monotonic()
    assert second["metadata"] == {"n": "b", "size": 2, "worker": threading.current_thread().name}


def test_an_event_for_another_run_is_left_out():
    assert recorder.capture_active_run_timestamp_ns() is None
    with hoptrace.record("outer.db"):
        outer, _ = recorder.capture_active_run_timestamp_ns()
        tick("outer", expected_run_id=outer)
        tick("stale", expected_run_id="run")
    recorder.start("run", ".", "a")
    run_id, now_ns = recorder.capture_active_run_timestamp_ns()
    tick("stale", expected_run_id=outer)
    tick("fresh", expected_run_id=run_id, timestamp_ns=now_ns)
    assert pick(finish(), "event_name", "timestamp_ns") == [("fresh", now_ns)]
    assert pick(exported("outer.db"), "event_name") == [("outer",)]


def test_a_bad_call_is_counted_and_never_raises():
    recorder.start("run", ".", "a")
    emit("r", "a", "positional")
    tick(None)
    tick(timestamp_ns="soon")
    tick(colour="red")
    recorder.stop()
    assert pick([view("info", ".")], "events", "dropped") == [(0, 4)]


def test_emit_keeps_no_reference():
    stage, run_id = (f"{name}-{os.getpid()}" for name in ("stage", "run"))
    recorder.start(run_id, ".", stage)
    tick()
    before = sys.getrefcount(stage), sys.getrefcount(run_id)
    for _ in range(100):
        tick(expected_run_id=run_id)
        token = set_active_stage(stage)
        tick()
        get_active_stage()
        reset_active_stage(token)
    assert (sys.getrefcount(stage), sys.getrefcount(run_id)) == before


def test_a_run_borrows_the_process_from_another_recording(caplog):
    with hoptrace.record("outer.db"):
        assert (recorder.is_active(), recorder.active_run_id()) == (True, None)
        assert recorder.stop() is None
        tick("before")
        recorder.start("run", "events", "a")
        assert "run run takes this process's events" in caplog.text
        tick("during")
        run(sys.executable, "-c", "import hoptrace; hoptrace.mark('child')")
        recorder.stop()
        tick("after")
    assert pick(exported("events"), "event_name") == [("during",)]
    assert pick(exported("outer.db"), "event_name") == [("before",), ("child",), ("after",)]
    assert "died" not in cli("report", "outer.db").stdout + cli("report", "events").stdout


def test_a_run_goes_on_after_a_record_block():
    recorder.start("run", ".", "a")
    with hoptrace.record("inner.db"):
        tick("inside")
    tick("after")
    assert pick(finish(), "event_name") == [("after",)]


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("file/events", "Not a directory"), ("/proc/sys", "cannot write"), ("bad", "trace.db")],
)
def test_a_folder_that_takes_no_trace_raises_and_ends_the_old_run(folder, cause):
    Path("file").touch()
    os.mkdir("bad")
    Path("bad/trace.db").write_text("precious")
    recorder.start("old", "old", "a")
    with pytest.raises(OSError, match=cause):
        recorder.start("new", folder, "a")
    assert not recorder.is_active()
    assert {path.name: path.read_text() for path in Path("bad").iterdir()} == {
        "trace.db": "precious"
    }


def test_a_folder_stands_for_its_trace_and_its_event_files_each_event_once():
    os.mkdir("events")
    lines = [event("one", 1), event("two", 2)]
    write_events(lines[:1], "events/events_a_1.jsonl")
    cli("import", "events", "-o", "events/trace.db")
    write_events(lines, "events/events_a_1.jsonl")
    recorder.start("live", "events", "a")
    tick()
    assert pick(finish("events"), "event_name") == [("one",), ("two",), ("tick",)]
    cli("import", "events", "-o", "events/trace.db")
    stored = column("SELECT event_name FROM events ORDER BY timestamp_ns", trace="events/trace.db")
    assert stored == ["one", "two", "tick"]


def test_hops_pair_by_their_event_names():
    recorder.start("run", ".", "a")
    tick("stage_hop_sent", metadata={"to_stage": "b"})
    tick("stage_input_received", "b", metadata={"from_stage": "a"})
    recorder.stop()
    assert view("hops", ".")[0]["count"] == 1
    assert rows("SELECT src, dst FROM hops") == [("a", "b")]

"""The C calls, from the worker to the SQL views."""

import json
import os
import string

import pytest
from product import BUILD, WORKER, column, pick, record, rows, run, ticks, value, view


@pytest.mark.parametrize("program", [WORKER, BUILD / "tests/worker-static"], ids=["so", "static"])
def test_every_call_reaches_its_view(program, io):
    record(program, "every_call", options=[io, "--run=one"], env={**os.environ, "RANK": "3"})
    assert rows("SELECT stage, event_name, metadata FROM events ORDER BY timestamp_ns") == [
        (
            "a",
            "hello",
            '{"i":-9223372036854775808,"d":0.25,"t":"say \\"hi\\"","s":"sym","nan":null ,'
            '"none":null}',
        ),
        ("a", "stage_hop_sent", '{"to_stage":"b"}'),
        ("a", "stage_stream_chunk_sent", '{"to_stage":"b","chunk_id":4,"d":0.25}'),
        ("b", "stage_input_received", '{"from_stage":"a"}'),
        ("b", "stage_stream_chunk_received", '{"from_stage":"a","chunk_id":4}'),
    ]
    assert rows(
        "SELECT s.name, p.name, s.stage, s.request_id, s.items, s.device, s.metadata "
        "FROM spans s LEFT JOIN spans p ON p.id = s.parent_id ORDER BY s.id"
    ) == [
        ("outer", None, "a", "r1", 3, None, '{"d":0.25}'),
        ("inner", "outer", "a", None, None, None, "{}"),
        ("kernel", "outer", "c", None, 2, "cuda:0", '{"k":[1]}'),
    ]
    assert rows("SELECT start_ns, duration_ns FROM spans WHERE name = 'kernel'") == [
        (1790000000000000001, 500)
    ]
    assert rows(
        "SELECT name, m.request_id FROM span_requests m JOIN spans ON id = span_id ORDER BY 1, 2"
    ) == [("kernel", "r1"), ("kernel", "r2"), ("outer", "r1")]
    assert rows("SELECT run_id, stage, name, value, metadata FROM gauges") == [
        ("one", "a", "depth", 1.5, '{"s":"sym"}')
    ]
    assert rows("SELECT src, dst, kind, chunk_id, duration_ns >= 0 FROM hops ORDER BY kind") == [
        ("a", "b", "payload", None, 1),
        ("a", "b", "stream_chunk", 4, 1),
    ]
    ((command, labels, *books),) = rows(
        "SELECT command, labels, stored, dropped, expired, ended_ns > started_ns FROM processes"
    )
    assert command == f"{program} every_call"
    assert json.loads(labels) == {"rank": 3, "model": "7", "replica": 2, "odd": "x,y"}
    assert books == [9, 0, 0, 1]


def test_texts_of_every_length_and_place_are_whole():
    record(WORKER, "every_length", options=["--on-full=wait"])
    letters = string.ascii_lowercase * 4
    expected = [
        (letters[:length] or None, {str(key): letters[:length] for key in range(gap % 11)})
        for length in range(100)
        for gap in range(16)
        for _ in ("start", "end")
    ]
    for table, order in (("events", "timestamp_ns"), ("spans", "id")):
        found = rows(f"SELECT request_id, metadata FROM {table} ORDER BY {order}")
        assert [(request, json.loads(metadata)) for request, metadata in found] == expected


def test_attributes_of_every_count_and_type_are_whole():
    record(WORKER, "every_count")
    found = rows("SELECT metadata FROM events ORDER BY timestamp_ns")
    assert [json.loads(metadata) for (metadata,) in found] == [
        {str(key): (key, key + 0.5, str(key))[(key + turn) % 3] for key in range(count)}
        for count in range(11)
        for turn in range(3)
    ]


def test_bad_calls_are_counted_and_bad_bytes_are_spelled_out():
    messages = record(WORKER, "bad_calls").stderr
    assert rows("SELECT event_name, request_id FROM events") == [("not \\xff utf-8", "\\xfe")]
    assert dict(rows("SELECT cause, count FROM losses")) == {
        "bad_call": 2,
        "unknown_name": 1,
        "label": 1,
    }
    assert rows("SELECT stored, dropped FROM processes") == [(1, 3)]
    assert "dropped 2 events (bad_call)" in messages


def test_what_is_too_long_is_cut_and_marked():
    assert "shortened 2 events (cut)" in record(WORKER, "oversized").stderr
    found = rows("SELECT event_name, request_id, metadata FROM events ORDER BY timestamp_ns")
    metadata = json.loads(found[0][2])
    assert (metadata["kept"], metadata["__truncated__"]) == (1, True)
    assert 60_000 < len(metadata["long"]) < 62_000
    assert (found[1][1][:1005], len(found[1][1])) == ("x" * 1004 + ".", 1024)
    assert found[1][2] == '{"__truncated__":true}'
    assert pick([view("info", "trace.db")], "cut", "dropped", "lost_span_ends") == [(2, 0, 0)]
    assert found[2][0] != found[3][0]
    assert len(found[2][0]) == len(found[3][0]) == 1024
    assert found[4][0] == "(too many names)"


def test_a_span_ended_by_another_thread_is_no_longer_a_parent():
    record(WORKER, "ends_in_other_threads", 300)
    assert rows("SELECT count(duration_ns), sum(items), count(parent_id) FROM spans") == [
        (300, 300, 0)
    ]


def test_an_end_that_is_loaded_before_its_begin_still_ends_it():
    record(WORKER, "end_before_begin")
    assert rows("SELECT name, items, duration_ns > 0 FROM spans") == [("late-begin", 7, 1)]
    assert value("SELECT duration_ns FROM requests") == value("SELECT duration_ns FROM spans")


def test_overlapping_spans_leave_no_stale_parent():
    record(WORKER, "overlapping_spans")
    assert rows("SELECT count(*), count(duration_ns) FROM spans") == [(202, 202)]
    assert column("SELECT parent_id FROM spans WHERE name = 'after'") == [None]
    assert not rows(
        "SELECT 1 FROM spans s JOIN spans p ON p.id = s.parent_id "
        "WHERE s.start_ns > p.start_ns + p.duration_ns"
    )


def test_overlapping_spans_reuse_the_places_of_ended_ones():
    """There are 64 places, and each of 201 spans begins while only the one before it is open."""
    record(WORKER, "overlapping_spans")
    ids = column("SELECT id FROM spans WHERE name = 'overlap' ORDER BY id")
    parents = column("SELECT parent_id FROM spans WHERE name = 'overlap' ORDER BY id")
    assert len(ids) == 201
    assert parents == [None, *ids[:-1]]


def test_spans_below_the_64th_have_that_one_for_their_parent():
    record(WORKER, "nested_spans")
    depths = rows(
        "SELECT s.items, p.items FROM spans s LEFT JOIN spans p ON p.id = s.parent_id ORDER BY s.id"
    )
    assert depths == 4 * [(0, None), *((depth, min(depth - 1, 63)) for depth in range(1, 70))]


@pytest.mark.unsanitized  # ThreadSanitizer holds signals back until a safe moment
def test_a_signal_handler_that_interrupts_a_call_is_a_counted_drop():
    emitted = int(record(WORKER, "signal_handlers").stdout)
    assert rows("SELECT pid IS NOT NULL, stored + dropped FROM processes") == [(1, emitted)]
    assert column("SELECT cause FROM losses") == ["reentry"]


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_stamps_lie_within_50_microseconds_of_the_wall_clock(clock):
    bounds = record(WORKER, "clock_readings", options=["--clock", clock]).stdout.splitlines()
    stamps = column("SELECT timestamp_ns FROM events ORDER BY 1")
    for line, stamp in zip(bounds, stamps, strict=True):
        before, after = map(int, line.split())
        assert before - 50_000 <= stamp <= after + 50_000
    assert view("info", "trace.db")["runs"][0]["clock"] in (
        "monotonic",
        clock.replace("auto", "tsc"),
    )


def test_attach_switches_channel(collect, channel):
    collector = collect()
    output = run(WORKER, "attaching", env={**os.environ, "TEST_CHANNEL": channel}).stdout
    collector.finish(15)
    assert output == "-22 0\n"
    assert ticks() == [1, 3]


@pytest.mark.unsanitized  # to ThreadSanitizer, mapping a segment under its readers is a race
def test_attach_harms_no_ring_of_threads_that_record_meanwhile():
    """Each thread's one call that is under way may find recording off."""
    published = int(record(BUILD / "tests/wanderer", 8, 300).stdout)
    assert "damaged" not in column("SELECT cause FROM losses")
    assert 0 <= published - value("SELECT count(*) FROM spans") <= 8 * 300 < published


@pytest.mark.heavy
@pytest.mark.unsanitized  # ThreadSanitizer has a thread that wakes by the clock
def test_events_make_no_system_calls_and_no_channel_means_no_files():
    def calls(count, *launcher):
        run(*launcher, "strace", "-f", "-o", "calls", WORKER, "spans", count)
        with open("calls") as file:
            return file.readlines()

    assert not [line for line in calls(1000) if "/dev/shm" in line]
    launcher = (BUILD / "tools/hoptrace", "record", "--")
    # Less than a quarter of the first ring, so that the collector needs no waking.
    assert len(calls(400, *launcher)) == len(calls(1, *launcher))
    assert value("SELECT count(*) FROM spans") == 401

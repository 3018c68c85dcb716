"""The export is loaded into Perfetto's own trace processor, which accepts nearly any file, so
what it then holds is compared with the trace."""

import collections
import json
import pty
import random
import subprocess
import sys
from pathlib import Path

import pytest
from product import (
    ROOT,
    START_NS,
    cli,
    event,
    record,
    record_python,
    rows,
    span,
    value,
    view,
    write_events,
)
from trace_processor import TraceProcessor, fields

PROBLEMS = "SELECT name FROM stats WHERE value AND (severity != 'info' OR name GLOB '*misplaced*')"
SPANS = (
    "SELECT extract_arg(arg_set_id, 'debug.span_id'), name, ts, nullif(dur, -1) FROM slice "
    "WHERE category IN ('span', 'gpu') ORDER BY 1"
)
NESTING = (
    "SELECT extract_arg(c.arg_set_id, 'debug.span_id'), extract_arg(p.arg_set_id, 'debug.span_id') "
    "FROM slice c JOIN slice p ON p.id = c.parent_id WHERE c.category IN ('span', 'gpu')"
)
ARROWS = (
    "SELECT extract_arg(a.arg_set_id, 'debug.stage'), extract_arg(b.arg_set_id, 'debug.stage'), "
    "extract_arg(a.arg_set_id, 'debug.request_id'), b.ts, "
    "extract_arg(b.arg_set_id, 'debug.hop_ns') "
    "FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in"
)


@pytest.fixture(scope="module")
def processor():
    with TraceProcessor() as process:
        yield process
        process.kill()


@pytest.fixture
def load(processor):
    def load(*words):
        cli("export", *words, "--to=perfetto", "--out=out.pftrace")
        processor.load("out.pftrace")
        assert processor.rows(PROBLEMS) == []
        return processor.rows

    return load


def imported(lines):
    cli("import", write_events(lines))
    return "trace.db"


def slices(query, category, columns="name, ts, dur"):
    return sorted(query(f"SELECT {columns} FROM slice WHERE category = '{category}'"))


def assert_whole(query):
    """Everything in trace.db is there, once and to the nanosecond."""
    assert query(SPANS) == rows("SELECT id, name, start_ns, duration_ns FROM spans ORDER BY id")
    assert set(query(NESTING)) <= set(rows("SELECT id, parent_id FROM spans"))
    assert slices(query, "mark") == sorted(rows("SELECT event_name, timestamp_ns, 0 FROM events"))
    assert slices(query, "interval") == sorted(
        rows("SELECT open_event || '->' || close_event, open_ns, duration_ns FROM intervals")
    )
    assert slices(query, "request") == sorted(
        rows("SELECT request_id, start_ns, duration_ns FROM requests WHERE complete")
    )
    assert sorted(query(ARROWS)) == sorted(
        rows("SELECT src, dst, request_id, received_ns, duration_ns FROM hops")
    )
    assert sorted(
        query("SELECT name, ts, value FROM counter JOIN track t ON t.id = track_id")
    ) == sorted(rows("SELECT stage || ': ' || name, timestamp_ns, value FROM gauges"))


def hop(request, sent_ms, received_ms, **where):
    return [
        event("stage_hop_sent", sent_ms, "a", request, 1, to_stage="b", **where),
        event("stage_input_received", received_ms, "b", request, 2, from_stage="a", **where),
    ]


def gauge(name, at_ms, level, **more):
    return {**event(name, at_ms, request=None, **more), "type": "gauge", "value": level}


@pytest.mark.heavy
def test_a_recorded_pipeline_arrives_whole(load):
    record(sys.executable, ROOT / "docs/examples/pipeline.py")
    query = load("trace.db")
    assert_whole(query)
    assert len(query(ARROWS)) > 300
    assert set(query(NESTING)) == set(rows("SELECT id, parent_id FROM spans WHERE parent_id"))
    assert sorted(query("SELECT name, pid FROM process WHERE pid")) == sorted(
        rows("SELECT DISTINCT stage, pid FROM events")
    )
    assert sorted(
        query(
            "SELECT DISTINCT tid FROM slice JOIN thread_track t ON t.id = track_id "
            "JOIN thread USING (utid)"
        )
    ) == sorted(rows("SELECT DISTINCT tid FROM events"))

    for options in (["--stage=vocoder"], ["--request=req-7"], ["--since=+0.3s", "--until=+0.9s"]):
        query = load("trace.db", *options)
        for name, found in (
            ("hops", query(ARROWS)),
            ("spans", query(SPANS)),
            ("stages", slices(query, "interval")),
        ):
            assert len(found) == sum(row["count"] for row in view(name, "trace.db", *options))
        assert 0 < len(query(SPANS)) < value("SELECT count(*) FROM spans")


@pytest.mark.heavy
def test_the_check_sees_a_file_that_has_lost_packets(load, processor):
    load(imported([span("work", 0, 5, id=1), *hop("r", 1, 2)]))
    Path("cut.pftrace").write_bytes(Path("out.pftrace").read_bytes()[:250])
    processor.load("cut.pftrace")
    with pytest.raises(AssertionError):
        assert_whole(processor.rows)


@pytest.mark.heavy
def test_asyncio_tasks_keep_their_slices_and_their_children(load):
    record_python("""
        import asyncio, random

        async def serve(number):
            with hoptrace.request(f"r{number}"), hoptrace.span("serve"):
                for _ in range(3):
                    with hoptrace.span("step"):
                        await asyncio.sleep(random.random() / 100)

        async def main():
            with hoptrace.span("main"):
                await asyncio.gather(*map(serve, range(200)))

        asyncio.run(main())
    """)
    query = load("trace.db")
    assert_whole(query)
    steps = set(rows("SELECT id, parent_id FROM spans WHERE name = 'step'"))
    assert len(steps) == 600
    assert steps <= set(query(NESTING))


@pytest.mark.heavy
def test_any_overlap_tie_or_depth_loses_no_slice(load):
    rng = random.Random(5)
    lines = [span("deep", 100, 1, id=n, parent=n - 1 or None, pid=2) for n in range(1, 700)]
    for n in range(1000, 4000):
        length = rng.choice([None] + 20 * [0, 1, 2, 3, 10, 30])
        parent = rng.choice([None, n - 1, n - 2, n + 1, n])
        device = rng.choice([None, None, "cuda:0"])
        lines.append(
            span("s", n // 50 + rng.randrange(3), length, id=n, parent=parent, device=device)
        )
    for n in range(600):
        start = rng.randrange(50)
        lines += [
            event("x_start", start, request=f"r{n}"),
            event("x_end", start + rng.randrange(4), request=f"r{n}"),
        ]
        lines += hop(f"r{n}", start + 1, start + rng.randrange(3))[:: rng.choice([1, -1])]
    query = load(imported(lines))
    assert_whole(query)
    assert (
        len(slices(query, "early_hop"))
        == value("SELECT count(*) FROM hops WHERE duration_ns < 0")
        > 0
    )


@pytest.mark.heavy
def test_gpu_spans_get_a_track_for_each_device_and_stream(load):
    lines = [
        span("launch", 0, 1, id=1),
        span("outer", 2, 9, id=2, parent=1, device="cuda:0", stream=0),
        span("inner", 3, 2, id=3, parent=2, device="cuda:0", stream=0),
        span("copy", 3, 2, id=4, parent=2, device="cuda:0", stream=7),
        span("hung", 4, None, id=5, device="cuda:1"),
        *(gauge("gpu_used_mb", 1, n, device=f"cuda:{n}") for n in (0, 1)),
        event("pool", 2, request=None, pool="full", capacity=100, available=60, evictable=15),
    ]
    query = load(imported(lines))
    assert query(
        "SELECT s.name, t.name, depth, dur FROM slice s JOIN process_track t ON t.id = track_id "
        "WHERE category = 'gpu' ORDER BY 1"
    ) == [
        ("copy", "GPU cuda:0 stream 7", 0, 2_000_000),
        ("hung", "GPU cuda:1", 0, -1),
        ("inner", "GPU cuda:0 stream 0", 1, 2_000_000),
        ("outer", "GPU cuda:0 stream 0", 0, 9_000_000),
    ]
    assert query(
        "SELECT name, value FROM counter JOIN process_counter_track t ON t.id = track_id ORDER BY 1"
    ) == [("a: full pool usage", 0.25), ("a: gpu_used_mb cuda:0", 0), ("a: gpu_used_mb cuda:1", 1)]


@pytest.mark.heavy
def test_equal_pids_on_several_hosts_stay_apart(load):
    hosts = [f"node{n}" for n in range(120)]
    lines = [
        {**span(host, n, 500, id=n + 1, pid=7), "host": host, "tid": 8}
        for n, host in enumerate(hosts)
    ]
    query = load(imported(lines))
    assert query(
        "SELECT s.name, p.name FROM slice s JOIN thread_track t ON t.id = track_id "
        "JOIN thread USING (utid) JOIN process p USING (upid) ORDER BY ts"
    ) == [(host, f"a on {host}") for host in hosts]
    assert query("SELECT pid FROM process WHERE pid ORDER BY 1 LIMIT 2") == [(7,), (10_000_007,)]


@pytest.mark.heavy
def test_metadata_keeps_its_types_and_names_their_text(load):
    name = 'a"b\n</script>\x1b[2J é漢' + "x" * 200
    deep = [1]
    for _ in range(30):
        deep = [deep]
    metadata = {
        "int": -3, "big": 2**70, "real": 0.5, "yes": True, "text": name, "none": None, "": 1,
        "list": [float("nan"), {"k": "v"}, []], "empty": {}, "deep": deep,
    }  # fmt: skip
    lines = [
        {**event(name, 0, stage=name, request=name), "metadata": metadata},
        span("batch", 1, 1, id=1, items=2, requests=["p", "q"]),
    ]
    query = load(imported(lines))
    assert_whole(query)
    found = dict(
        query(
            "SELECT substr(key, 7), coalesce(int_value, real_value, string_value) FROM slice "
            "JOIN args USING (arg_set_id) WHERE category IN ('mark', 'span') AND key GLOB 'debug.*'"
            "AND key != 'debug.stage'"
        )
    )
    assert found == {
        "request_id": name,
        "metadata.int": -3,
        "metadata.big": str(2**70),
        "metadata.real": 0.5,
        "metadata.yes": 1,
        "metadata.text": name,
        "metadata.none": "null",
        'metadata.""': 1,
        "metadata.list[0]": "NaN",
        "metadata.list[1].k": "v",
        "metadata.list[2]": "[]",
        "metadata.empty": "{}",
        "metadata.deep" + 15 * "[0]": "[" * 16 + "1" + "]" * 16,
        "span_id": 1,
        "items": 2,
        "request_ids[0]": "p",
        "request_ids[1]": "q",
    }


@pytest.mark.heavy
def test_losses_travel_with_the_file(load):
    Path("events.jsonl").write_text(json.dumps(event("tick", 0)) + "\nnot JSON\n")
    ((text,),) = slices(load("events.jsonl"), "loss", "name")
    assert text.startswith("skipped 1 bad line")


def track_events(path):
    packets = [dict(fields(packet)) for _, packet in fields(Path(path).read_bytes())]
    return [(packet[8], dict(fields(packet[11]))) for packet in packets if 11 in packet]


def test_every_row_becomes_packets_and_what_cannot_is_named():
    lines = [
        *hop("r", 1, 2),
        *(span("s", n, 3, id=n + 1, long="x" * 20_000, more=[{"a": None}]) for n in range(10)),
        span("hung", 4, None, id=20, device="cuda:0", requests=["r", "q"]),
        event("loose", 1, request=None),
        gauge("depth", 1, 3),
        gauge("depth", 2, float("nan")),
        event("ancient", -2 * START_NS / 1e6, request=None),
    ]
    result = cli("export", write_events(lines), "--to=perfetto", "--out=out")
    events = [found for _, found in track_events("out")]
    begins, ends, instants, counters = 11 + 2, 10 + 2, 3, 1
    assert collections.Counter(found[9] for found in events) == {
        1: begins,
        2: ends,
        3: instants,
        4: counters,
    }
    assert (
        [found[47] for found in events if 47 in found]
        == [found[48] for found in events if 48 in found]
        != []
    )
    assert "left out 1 record from before 1970" in result.stderr
    assert "left out 1 gauge value that is NaN" in result.stderr


def test_a_request_ends_at_its_response_as_in_the_views():
    names = "request_admission", "terminal_response", "logged"
    lines = [event(name, at + n) for at in (0, 10) for n, name in enumerate(names)]
    cli("export", write_events(lines), "--to=perfetto", "--out=out")
    edges = [(at - START_NS) / 1e6 for at, found in track_events("out") if found[9] in (1, 2)]
    assert edges == [0, 1, 10, 11]


@pytest.mark.heavy
def test_labels_and_numbers_lose_their_json_spelling(load):
    record_python("""hoptrace.set_labels(**{'a"b': 'c"d'}); hoptrace.mark("m", stage="s")""")
    assert load("trace.db")("SELECT name FROM process WHERE pid") == [('s a"b=c"d',)]
    Path("events.jsonl").write_text(json.dumps(event("e", 0, n=1e30)).replace("e+30", "E30"))
    assert load("events.jsonl")("SELECT real_value FROM args WHERE key GLOB '*.n'") == [(1e30,)]


def test_an_empty_export_says_so():
    result = cli(
        "export", write_events([event("e", 0)]), "--to=perfetto", "--out=out", "--since=+1h"
    )
    assert "nothing to export" in result.stderr
    assert track_events("out") == []


def test_a_terminal_gets_advice_instead_of_bytes():
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "wb") as terminal:
        words = ["export", write_events([event("e", 0)]), "--to=perfetto"]
        result = cli(
            *words, status=2, capture_output=False, stdout=terminal, stderr=subprocess.PIPE
        )
    assert "--out trace.pftrace" in result.stderr

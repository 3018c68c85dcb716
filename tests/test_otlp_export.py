"""What a trace becomes in OpenTelemetry's terms."""

import gzip
import json
import math
import sys
from collections import Counter
from pathlib import Path

import otlp
import pytest
from otlp import check_whole, contents, decode_json, derived_ids, export, named
from product import ROOT, cli, column, event, record, record_python, rows, span, write_events

own_settings = otlp.own_settings

CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{CALLER[0]}-{CALLER[1]}-01"


def sent(at_ms, stage, to, chunk=None, **more):
    if chunk is None:
        return event("stage_hop_sent", at_ms, stage, to_stage=to, **more)
    return event("stage_stream_chunk_sent", at_ms, stage, to_stage=to, chunk_id=chunk, **more)


def received(at_ms, stage, source, chunk=None, **more):
    if chunk is None:
        return event("stage_input_received", at_ms, stage, from_stage=source, **more)
    name = "stage_stream_chunk_received"
    return event(name, at_ms, stage, from_stage=source, chunk_id=chunk, **more)


def on(host, *lines):
    return write_events([{**line, "host": host} for line in lines], f"{host}.jsonl")


def test_a_recorded_pipeline_has_the_requests_spans_intervals_and_hops_of_the_views():
    record(sys.executable, ROOT / "docs/examples/pipeline.py", options=["--run=demo"])
    spans = check_whole(export("trace.db"))
    queries = {
        "request": "SELECT request_id, start_ns, duration_ns FROM requests",
        "span": "SELECT request_id, start_ns, duration_ns FROM spans",
        "interval": "SELECT request_id, open_ns, duration_ns FROM intervals",
        "hop": "SELECT request_id, min(sent_ns, received_ns), max(duration_ns, 0) FROM hops",
    }
    assert {one.kind for one in spans} == set(queries)
    for kind, query in queries.items():
        found = [
            (one.request, one.raw.start_time_unix_nano, one.duration_ns)
            for one in spans
            if one.kind == kind
        ]
        assert sorted(found) == sorted(rows(query)), kind
    for one in spans:
        trace, root = derived_ids(one.request, "demo")
        assert one.trace == trace
        assert (one.id == root) == (one.kind == "request") == (not one.parent)
    by_id = {one.id: one for one in spans}
    assert {by_id[one.parent].name for one in spans if one.name == "compress"} == {"render"}
    assert {(one.resource["service.name"], one.resource["process.pid"]) for one in spans} == set(
        rows("SELECT DISTINCT stage, pid FROM events")
    )

    result = cli("export", "trace.db", "--to=otlp")
    as_json = [one for line in result.stdout.splitlines() for one in decode_json(line)]
    assert contents(as_json) == contents(spans)
    piped = cli("export", "trace.db", "--to=otlp-proto", encoding=None).stdout
    assert contents(otlp.decode_binary(piped)) == contents(spans)
    gauges = len(column("SELECT 1 FROM gauges"))
    assert f"no place for {gauges} gauge values and 0 marks" in result.stderr


@pytest.mark.parametrize("run", ["run", None])
def test_trace_ids_are_the_sha_256_of_run_and_request_of_any_length(run):
    names = ["é" + "x" * length for length in range(140)]
    spans = export(write_events([event("request_admission", 0, "a", n, run=run) for n in names]))
    assert {one.request: one.key for one in spans} == {n: derived_ids(n, run or "") for n in names}


def test_metadata_keeps_its_types_in_both_encodings():
    deep = "bottom"
    for _ in range(60):
        deep = {"in": deep}
    typed = {
        "text": 'a "quote", \\ \n\x1b and é😀',
        'odd "key"\n': -(2**63),
        "yes": True,
        "no": False,
        "zero": 0,
        "real": 1.0,
        "tiny": 2.5e-300,
        "nothing": None,
        "infinite": [math.inf, -math.inf, None, [], {}, [1, "two"]],
        "map": {"a": {"b": [1.5]}, "": ""},
    }
    metadata = {**typed, "nan": math.nan, "huge": 2**70, "deep": deep, "hoptrace.kind": 1, "": 2}
    path = write_events([{**span("work", 0, 1, id=1), "metadata": metadata}])
    for (one,) in export(path), decode_json(cli("export", path, "--to=otlp").stdout):
        found = one.attributes
        assert repr({key: found[key] for key in typed}) == repr(typed)
        assert math.isnan(found["nan"])
        assert found["huge"] == str(2**70)
        assert "bottom" in str(found["deep"])
        assert (found["hoptrace.metadata.hoptrace.kind"], found["hoptrace.metadata."]) == (1, 2)


def test_metadata_that_is_too_large_is_counted_and_one_that_is_no_object_is_kept():
    large = {"small": 1, "large": "x" * 200_000, **{f"k{i}": i for i in range(1100)}}
    lines = [
        {**span("large", 0, 1, id=1), "metadata": large},
        {**span("list", 0, 1, id=2), "metadata": [1, 2]},
    ]
    spans = export(write_events(lines))
    kept = named(spans, "large")
    assert kept.attributes["small"] == 1
    assert len(kept.attributes) - 1 + kept.raw.dropped_attributes_count == len(large)
    assert named(spans, "list").attributes["metadata"] == [1, 2]


def test_intervals_and_hops_carry_the_metadata_of_both_ends():
    lines = [
        event("encoder_start", 0, size=4, phase="before"),
        event("encoder_end", 2, phase="after"),
        event("ask", 2),
        event("tell", 3),
        sent(4, "a", "b", 0, bytes=10),
        received(7, "b", "a", 0, pid=2),
        received(8, "b", "a", 1, pid=2),
        sent(9, "a", "b", 1),
    ]
    spans = check_whole(export(write_events(lines), "--pair=ask:tell"))
    encoder = named(spans, "encoder")
    assert (encoder.ms, encoder.attributes["size"], encoder.attributes["phase"]) == (
        (0, 2),
        4,
        "after",
    )
    assert named(spans, "ask->tell").ms == (2, 1)
    hop, early = sorted((one for one in spans if one.name == "a->b"), key=lambda one: one.ms)
    assert (hop.ms, hop.attributes["bytes"], hop.resource["process.pid"]) == ((4, 3), 10, 2)
    assert (early.ms, early.attributes["hoptrace.hop.early_ns"]) == ((8, 0), 1_000_000)
    assert named(spans, "request").marks == []


def test_a_mark_is_an_event_of_the_innermost_span_of_its_thread():
    record_python(
        """
        import threading
        def elsewhere():
            hoptrace.mark("on another thread", request_id="r", stage="other")
        hoptrace.set_labels(replica=3)
        with hoptrace.request("r"):
            hoptrace.mark("before")
            with hoptrace.span("outer", items=8):
                with hoptrace.span("inner"):
                    hoptrace.mark("within", metadata={"n": 1})
                    thread = threading.Thread(target=elsewhere)
                    thread.start()
                    thread.join()
                hoptrace.mark("between")
            try:
                with hoptrace.span("fails"):
                    raise KeyError
            except KeyError:
                hoptrace.mark("lonely_start")
        """
    )
    spans = check_whole(export("trace.db"))
    assert {one.name: (one.marks, one.error) for one in spans} == {
        "request": (["before", "on another thread", "lonely_start"], None),
        "outer": (["between"], None),
        "inner": (["within"], None),
        "fails": ([], "KeyError"),
    }
    assert otlp.attributes(named(spans, "inner").raw.events[0].attributes) == {"n": 1}
    assert otlp.attributes(named(spans, "request").raw.events[1].attributes) == {
        "hoptrace.stage": "other"
    }
    assert named(spans, "outer").attributes["hoptrace.items"] == 8
    assert named(spans, "outer").resource["hoptrace.label.replica"] == 3


def test_a_flood_of_marks_is_shared_among_spans_and_lines_of_bounded_size():
    lines = [event("token", i, n=i, pad="x" * (2000 if i < 600 else 0)) for i in range(3000)]
    text = cli("export", write_events(lines), "--to=otlp").stdout
    assert max(map(len, text.splitlines())) < 2**20
    spans = check_whole([one for line in text.splitlines() for one in decode_json(line)])
    assert max(len(one.marks) for one in spans) == 1000
    numbers = [otlp.attributes(mark.attributes)["n"] for one in spans for mark in one.raw.events]
    assert sorted(numbers) == list(range(3000))


def test_a_batch_is_one_span_that_a_copy_in_each_request_links_to():
    lines = [
        span("loop", 0, 10, id=1),
        span("step", 1, 5, id=2, parent=1, requests=["a", "b"], items=2),
        span("kernel", 2, 1, id=3, parent=2, device="cuda:0"),
        span("sample", 4, 1, id=4, parent=2, requests=["a"]),
        span("detokenize", 7, 1, id=5, parent=1, requests=["b"]),
        span("another loop", 20, 1, id=6),
    ]
    spans = check_whole(export(write_events(lines)))
    loop, kernel = named(spans, "loop"), named(spans, "kernel")
    steps = {one.request: one for one in spans if one.name == "step"}
    assert (steps[None].trace, steps[None].parent, steps[None].kind) == (*loop.key, "span")
    assert (kernel.trace, kernel.parent) == steps[None].key
    assert kernel.attributes["hoptrace.device"] == "cuda:0"
    for request in "ab":
        copy = steps[request]
        assert (copy.trace, copy.kind, copy.ms) == (derived_ids(request)[0], "batch", (1, 5))
        assert copy.links == [steps[None].key]
    assert named(spans, "sample").parent == steps["a"].id
    assert named(spans, "detokenize").links == [loop.key]
    assert named(spans, "another loop").trace != loop.trace


def test_a_span_without_a_request_follows_its_parent_into_a_callers_trace():
    lines = [
        span("handle", 0, 9, id=1, requests=["r"], traceparent=TRACEPARENT),
        span("library", 1, 7, id=2, parent=1),
        span("deeper", 2, 5, id=3, parent=2),
        span("callback", 3, 1, id=4, parent=3, requests=["r"]),
    ]
    spans = export(write_events(lines))
    chain = [named(spans, name) for name in ("request", "handle", "library", "deeper", "callback")]
    assert {one.trace for one in spans} == {CALLER[0]}
    assert [one.parent for one in chain] == [CALLER[1]] + [one.id for one in chain[:-1]]


def test_spans_whose_parents_are_lost_or_form_a_cycle_are_still_written():
    lines = [
        span("orphan", 0, 1, id=1, parent=99),
        span("orphan in a request", 0, 1, id=2, parent=99, requests=["r"]),
        span("hen", 0, 1, id=3, parent=4),
        span("egg", 0, 1, id=4, parent=3),
    ]
    spans = export(write_events(lines))
    assert {"hen", "egg"} < {one.name for one in spans}
    assert len(check_whole([one for one in spans if one.name not in ("hen", "egg")])) == 3


def test_an_unfinished_span_lasts_until_its_process_was_killed():
    source = """
        import os
        with hoptrace.span("loop"), hoptrace.span("stuck", request_id="r"):
            os.kill(os.getpid(), 9)
    """
    record_python(source, status=-9)
    spans = check_whole(export("trace.db"))
    (ended_ns,) = column("SELECT ended_ns FROM processes WHERE pid")
    for one in named(spans, "loop"), named(spans, "stuck"):
        assert one.attributes["hoptrace.unfinished"] is True
        assert (one.raw.end_time_unix_nano, one.error) == (ended_ns, "its end was never recorded")


def test_each_use_of_an_id_has_a_root_that_says_how_it_ended():
    lines = [
        event("request_admission", 0, user="ann"),
        event("terminal_response", 1, finish_reason="stop"),
        event("request_admission", 2),
        event("workload", 3, failure_reason="client_abort"),
        event("terminal_response", 4),
        event("request_admission", 5),
        event("terminal_response", 8, success=False),
        event("request_admission", 9),
    ]
    roots = check_whole(export(write_events(lines)))
    assert {one.trace for one in roots} == {derived_ids("r")[0]}
    assert [(one.ms, one.error, "hoptrace.incomplete" in one.attributes) for one in roots] == [
        ((0, 1), None, False),
        ((2, 2), "client_abort", False),
        ((5, 3), "unknown", False),
        ((9, 0), None, True),
    ]
    assert (roots[0].attributes["user"], roots[0].attributes["finish_reason"]) == ("ann", "stop")


def test_a_root_ends_at_the_response_as_in_the_views():
    lines = [
        event("request_admission", 0),
        event("terminal_response", 2),
        span("clean up", 1, 5, id=1, requests=["r"]),
        event("request_admission", 10),
        event("terminal_response", 13),
        event("logged", 19),
    ]
    spans = check_whole(export(write_events(lines)))
    assert [one.ms for one in spans if one.kind == "request"] == [(0, 2), (10, 3)]
    assert named(spans, "clean up").ms == (1, 5)


def test_a_key_is_one_attribute_however_it_is_escaped():
    line = json.dumps(span("work", 0, 1, id=1, raw=1, é=2, inner={"raw": 3, "é": 4}))
    Path("events.jsonl").write_text(line.replace("raw", "é"), encoding="utf-8")
    found = export("events.jsonl")[0].attributes
    assert (found["é"], found["inner"]) == (2, {"é": 4})


def test_a_traceparent_gives_the_trace_the_parent_the_flags_and_the_state():
    unsampled = f"01-{'1' * 32}-{'2' * 16}-00-more"
    lines = [
        event("request_admission", 0, traceparent=TRACEPARENT, tracestate="a=1,b=2"),
        span("work", 1, 1, id=1, requests=["r"]),
        event("terminal_response", 3),
        event("request_admission", 4),
        event("later", 5, traceparent=unsampled),
    ]
    spans = export(write_events(lines))
    first, second = [one for one in spans if one.kind == "request"]
    assert (first.trace, first.parent, first.raw.flags) == (*CALLER, 0x301)
    work = named(spans, "work")
    assert (work.trace, work.parent, work.raw.flags) == (*first.key, 0x101)
    assert first.raw.trace_state == work.raw.trace_state == "a=1,b=2"
    assert (second.trace, second.parent, second.raw.flags) == ("1" * 32, "2" * 16, 0x300)


def test_a_malformed_traceparent_is_counted_and_not_used():
    bad = [
        TRACEPARENT.upper(),
        TRACEPARENT[:-1],
        TRACEPARENT + "-00",
        "ff" + TRACEPARENT[2:],
        TRACEPARENT.replace(CALLER[0], "0" * 32),
        TRACEPARENT.replace(CALLER[1], "0" * 16),
        TRACEPARENT.replace("-", "_"),
        7,
    ]
    path = write_events([event("a", 0, request=str(text), traceparent=text) for text in bad])
    assert [(one.trace, one.parent) for one in export(path)] == [
        (derived_ids(text)[0], "") for text in bad
    ]
    assert f"{len(bad)} requests have a traceparent" in cli("export", path, "--to=otlp").stderr


@pytest.mark.parametrize(
    ("origin", "opening"),
    [
        ("coordinator", ["request_admission", "send"]),
        ("coordinator", ["request_admission"]),
        ("coordinator", ["send"]),
        ("gateway", ["send"]),
    ],
)
def test_hosts_that_export_unaided_make_one_tree(origin, opening):
    start = {
        "request_admission": event("request_admission", 0, origin),
        "send": sent(1, origin, "b"),
    }
    a = on("a", *map(start.get, opening), received(20, origin, "c", 0))
    b = on(
        "b",
        span("wait", 1, 2, id=1, requests=["r"], stage="b"),
        received(2, "b", origin),
        *(sent(3 + i, "b", "c", chunk) for i, chunk in enumerate([0, 1, 1, "last"])),
    )
    c = on(
        "c",
        *(received(10 + i, "c", "b", chunk) for i, chunk in enumerate([0, "last", 1, 1])),
        span("wait", 1, 2, id=1, requests=["r"], stage="c"),
        sent(19, "c", origin, 0),
    )
    spans = export(a) + export(b) + export(c)
    if "send" not in opening:
        named(spans, "coordinator->b").links.clear()
    by_key = {one.key: one for one in check_whole(spans)}
    assert {one.trace for one in spans} == {derived_ids("r")[0]}
    assert [one.resource["host.name"] for one in spans if not one.parent] == ["a"]
    links = [(by_key[one.links[0]].ms[0], one.ms[0]) for one in spans if one.links]
    assert sorted(links)[-5:] == [(3, 10), (4, 12), (5, 13), (6, 11), (19, 20)]
    (visit,) = [one for one in spans if one.kind == "visit" and one.resource["host.name"] == "c"]
    assert by_key[visit.trace, visit.parent].ms == (3, 0)

    together = Counter(one.kind for one in check_whole(export(a, b, c, "--no-align")))
    assert together == {"request": 1, "span": 2, "hop": 5 + ("send" in opening)}


def test_a_root_in_a_callers_trace_links_to_where_hosts_that_were_not_told_put_their_share():
    a = on("a", event("request_admission", 0, traceparent=TRACEPARENT), sent(1, "a", "b"))
    told = export(on("b", received(2, "b", "a", traceparent=TRACEPARENT)))
    untold = export(on("c", received(2, "b", "a")))
    root, send = named(export(a), "request"), named(export(a), "a->b")
    assert (named(told, "visit").trace, named(told, "visit").parent) == send.key
    assert [trace for trace, _ in root.links] == [named(untold, "visit").trace]


def test_filters_choose_spans_and_leave_no_parent_missing():
    lines = [
        span("outer", 0, 9, id=1, requests=["r"]),
        span("inner", 5, 1, id=2, parent=1, requests=["r"], stage="b"),
        span("other", 20, 1, id=3, requests=["s"]),
        span("loop", 30, 9, id=4),
        span("step", 35, 1, id=5, parent=4, stage="b"),
        span("again", 40, 1, id=6, requests=["r"], run="second"),
    ]
    path = write_events(lines)
    for option, names in {
        "--request=r": ["again", "inner", "outer", "request", "request"],
        "--run=second": ["again", "request"],
        "--stage=b": ["inner", "request", "step"],
        "--since=+33ms": ["again", "request", "step"],
        "--until=+1ms": ["outer", "request"],
    }.items():
        assert sorted(one.name for one in check_whole(export(path, option))) == names, option


def test_the_environment_adds_to_the_resource(monkeypatch):
    path = on("a", event("mark", 0, "talker"))
    monkeypatch.setenv("OTEL_SERVICE_NAME", "omni")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=x, team = a%2Cb ,host.name=node")
    assert export(path)[0].resource == {
        "service.name": "omni",
        "service.instance.id": "a:1",
        "team": "a,b",
        "host.name": "node",
        "process.pid": 1,
        "hoptrace.run_id": "run",
        "hoptrace.stage": "talker",
    }
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team")
    assert "key=value" in cli("export", path, "--to=otlp", status=1).stderr


def test_a_trace_of_the_first_format_has_all_its_spans():
    Path("old.db").write_bytes(gzip.decompress((ROOT / "tests/data/format-1.db.gz").read_bytes()))
    found = [one.name for one in export("old.db") if one.kind == "span"]
    assert found
    assert sorted(found) == sorted(column("SELECT name FROM spans", trace="old.db"))

"""Python's recording calls."""

import json
import os
import string
import sys

import pytest
from product import (
    START_NS,
    column,
    pick,
    record_python,
    rows,
    run,
    value,
    view,
    write_script,
)

EVERY_CALL = f"""
    hoptrace.set_stage("thinker")
    hoptrace.set_labels(replica=0, model_name="tts")
    with hoptrace.stage("talker"), hoptrace.request("req-1"):
        hoptrace.mark("encoder_start", metadata={{"batch_size": 4}}, timestamp_ns={START_NS + 1})
        with hoptrace.span("decode", items=8, metadata={{"boxes": 0, "model": "m"}}) as span:
            span.set(items=7, metadata={{"boxes": 3}})
            span.set(metadata={{"late": True}})
            hoptrace.add_span("vae_decode", {START_NS}, 500, items=2, device="cuda:1")
        hoptrace.sent("vocoder", chunk_id=0)
        hoptrace.sent("vocoder", metadata={{"to_stage": "elsewhere", "bytes": 9}})
        hoptrace.received("talker", chunk_id=0, stage="vocoder")
        with hoptrace.span("step", request_ids=iter(["a", 7, "a"])):
            pass
    hoptrace.gauge("queue_depth", 12, metadata={{"queue": "in"}})
    hoptrace.mark("alone", request_id=5)
    print(hoptrace.enabled())
"""


def test_every_call_reaches_its_view():
    assert record_python(EVERY_CALL).stdout == "True\n"
    assert rows(
        "SELECT request_id, stage, event_name, metadata FROM events ORDER BY timestamp_ns"
    ) == [
        ("req-1", "talker", "encoder_start", '{"batch_size":4}'),
        ("req-1", "talker", "stage_stream_chunk_sent", '{"to_stage":"vocoder","chunk_id":0}'),
        ("req-1", "talker", "stage_hop_sent", '{"to_stage":"vocoder","bytes":9}'),
        ("req-1", "vocoder", "stage_stream_chunk_received", '{"from_stage":"talker","chunk_id":0}'),
        ("5", "thinker", "alone", "{}"),
    ]
    assert value("SELECT min(timestamp_ns) FROM events") == START_NS + 1
    assert rows("SELECT id, parent_id, request_id, name, items, device, metadata FROM spans") == [
        (1, None, "req-1", "decode", 7, None, '{"model":"m","boxes":3,"late":true}'),
        (2, 1, "req-1", "vae_decode", 2, "cuda:1", "{}"),
        (3, None, None, "step", None, None, "{}"),
    ]
    assert column("SELECT request_id FROM span_requests WHERE span_id = 3 ORDER BY 1") == ["7", "a"]
    assert rows("SELECT stage, name, value, metadata FROM gauges") == [
        ("thinker", "queue_depth", 12.0, '{"queue":"in"}')
    ]
    assert value("SELECT labels FROM processes") == '{"replica":0,"model_name":"tts"}'


def test_with_no_channel_it_is_off_and_silent():
    result = run(sys.executable, write_script(EVERY_CALL))
    assert (result.stdout, result.stderr) == ("False\n", "")
    assert os.listdir() == ["script.py"]


def test_a_wrong_call_raises_nothing_and_is_counted():
    messages = record_python("""
        class Unprintable:
            def __str__(self):
                raise ValueError
        hoptrace.mark()
        hoptrace.mark(None)
        hoptrace.mark("a", "b")
        hoptrace.mark("a", no_such_keyword=1)
        hoptrace.mark(Unprintable())
        hoptrace.mark("a", request_id=Unprintable())
        hoptrace.mark("a", timestamp_ns="noon")
        hoptrace.mark("a", timestamp_ns=2**64)
        hoptrace.gauge("a", "high")
        hoptrace.gauge("a")
        hoptrace.sent(None)
        hoptrace.add_span("a", None, 1)
        with hoptrace.span("a", request_ids=5), hoptrace.span():
            hoptrace.add_span("a", 1, -1)
        with hoptrace.stage(Unprintable()), hoptrace.request(Unprintable()):
            hoptrace.set_labels(odd=Unprintable())
            hoptrace.mark("survivor")
    """).stderr
    assert rows("SELECT event_name, stage, request_id FROM events") == [
        ("survivor", "unknown", None)
    ]
    assert dict(rows("SELECT cause, count FROM losses")) == {"bad_call": 14, "bad_record": 1}
    assert "dropped 14 events (bad_call)" in messages


def test_odd_but_meaningful_arguments_are_kept():
    record_python("""
        import enum, uuid
        import numpy as np
        class Stage(str, enum.Enum):
            A = "a"
        with hoptrace.request(uuid.UUID(int=1)):
            for chunk in ("first", np.int64(2), 2**70):
                hoptrace.sent("b", chunk, stage=Stage.A)
                hoptrace.received(Stage.A, chunk, stage="b")
        hoptrace.mark("nul\\0 \\udc80 é", request_id="x\\0y")
        with hoptrace.span("s", items="many"):
            hoptrace.gauge("g", np.float32(0.5))
    """)
    assert rows("SELECT DISTINCT request_id, src, dst FROM hops") == [
        ("00000000-0000-0000-0000-000000000001", "a", "b")
    ]
    assert column("SELECT chunk_id FROM hops ORDER BY sent_ns") == ["first", 2, 2.0**70]
    assert (
        value("SELECT event_name FROM events WHERE request_id = 'x\\x00y'") == "nul\\x00 \\udc80 é"
    )
    assert rows("SELECT items, metadata FROM spans") == [(None, '{"items":"many"}')]
    assert value("SELECT value FROM gauges") == 0.5


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_record_under_their_own_pid_with_the_labels(method):
    output = record_python(
        """
        import multiprocessing, os, sys
        def work(number):
            os.environ["RANK"] = str(number)
            with hoptrace.span("work", metadata={"pid": os.getpid()}):
                pass
        if __name__ == "__main__":
            hoptrace.set_labels(text="1", odd="a=b,c%41 é", ratio=0.5, flag=True, replica=1)
            hoptrace.set_labels(replica=2)
            with hoptrace.span("parent", metadata={"pid": os.getpid()}):
                context = multiprocessing.get_context(sys.argv[1])
                children = [context.Process(target=work, args=(n,)) for n in range(3)]
                for child in children:
                    child.start()
                for child in children:
                    child.join()
        """,
        method,
    )
    assert "4 spans from 4 processes" in output.stderr
    assert rows("SELECT DISTINCT pid = json_extract(metadata, '$.pid'), parent_id FROM spans") == [
        (1, None)
    ]
    labels = [json.loads(text) for text in column("SELECT labels FROM processes")]
    assert sorted(label.pop("rank", -1) for label in labels) == [-1, 0, 1, 2]
    expected = {"text": "1", "odd": "a=b,c%41 é", "ratio": 0.5, "flag": True, "replica": 2}
    assert labels == [expected] * 4
    assert set(pick(view("spans", "trace.db", "--by=rank"), "name", "rank")) == {
        ("parent", None),
        *(("work", rank) for rank in range(3)),
    }


def test_the_hot_calls_run_no_python_code():
    output = record_python("""
        import sys
        frames = []
        sys.setprofile(lambda frame, kind, _: kind == "call" and frames.append(frame))
        with hoptrace.stage("s"), hoptrace.request("r"), hoptrace.span("s", items=1) as span:
            hoptrace.mark("m", metadata={"a": [1, {"b": 2.0}]})
            hoptrace.sent("t", chunk_id=1)
            hoptrace.gauge("g", 1)
            span.set(items=2)
        sys.setprofile(None)
        print(frames)
    """).stdout
    assert output == "[]\n"
    assert value("SELECT stored FROM processes") == 4


def test_no_call_leaks_an_object():
    output = record_python("""
        import contextlib, gc, sys
        import numpy as np
        class Holder:
            pass
        @hoptrace.span(items=1)
        def decorated():
            yield
        def calls(n):
            holder = Holder()
            metadata = {"a": np.zeros(2), "n": np.int8(1), 2: 10**30, "h": holder}
            metadata["s"] = "\\udc80" * 900
            s = hoptrace.span("s", metadata=metadata)
            with hoptrace.stage("s"), hoptrace.request(n), s:
                holder.span = s
                s.set(items="x", metadata=metadata)
                s.set(metadata=[n])
                hoptrace.mark("m\\0", metadata=metadata, request_id=n)
                hoptrace.sent(7, chunk_id=str(n))
                hoptrace.add_span("a", n, n, request_ids=[n, None, str(n)])
                hoptrace.gauge("g", str(n))
                list(decorated())
            with contextlib.suppress(KeyError), hoptrace.span("failing"):
                raise KeyError
        def blocks_after(count):
            older = hoptrace.span("overlap").__enter__()
            for n in range(count):
                calls(n)
                newer = hoptrace.span("overlap").__enter__()
                older.__exit__(None, None, None)
                older = newer
            gc.collect()
            # It keeps up to 4,096 names that NumPy and the importer look up, by their addresses.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            return sys.getallocatedblocks()
        before = blocks_after(3000)
        print(blocks_after(3000) - before)
    """).stdout
    assert int(output) < 10


def test_what_a_signal_handler_raises_is_not_swallowed():
    output = record_python("""
        import signal
        def on_alarm(*_):
            raise TimeoutError
        class Slow:
            def __repr__(self):
                signal.raise_signal(signal.SIGALRM)
        def interrupted():
            raise KeyboardInterrupt
            yield
        signal.signal(signal.SIGALRM, on_alarm)
        for call in (
            lambda: hoptrace.mark("m", metadata={"o": Slow()}),
            lambda: hoptrace.request(Slow()),
            lambda: hoptrace.span("s", request_ids=interrupted()),
        ):
            try:
                call()
            except BaseException as error:
                print(type(error).__name__)
    """).stdout
    assert output.split() == ["TimeoutError", "TimeoutError", "KeyboardInterrupt"]


def test_a_wrong_set_marks_its_span_and_drops_nothing():
    record_python("with hoptrace.span('s') as span: span.set(boxes=3)")
    assert rows("SELECT metadata, stored, dropped FROM spans, processes") == [
        ('{"__truncated__":true}', 1, 0)
    ]


def test_a_name_that_could_not_be_published_at_first_loses_nothing_later():
    record_python("""
        import resource
        hoptrace.mark("first")
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        stage = hoptrace.stage("named without descriptors")
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        with stage:
            hoptrace.mark("first")
    """)
    assert rows("SELECT stored, dropped FROM processes") == [(2, 0)]


@pytest.mark.parametrize("letter", ["y", "\u20ac", "\U0001f600"])
def test_long_request_ids_stay_apart(letter):
    record_python(f"""
        ids = [{letter!r} * 1500 + end for end in "12"]
        for request in ids:
            hoptrace.mark("m", request_id=request)
        with hoptrace.span("batch", request_ids=ids):
            pass
    """)
    found = rows("SELECT request_id FROM events ORDER BY 1")
    assert found == rows("SELECT request_id FROM span_requests ORDER BY 1")
    assert found[0] != found[1]
    assert "\\x" not in found[0][0]


def test_a_collector_pairs_only_the_first_spans_of_an_endless_request():
    done = record_python("""
        for number in range(500_010):
            hoptrace.add_span("step", 10**18 + number, 1, request_id="r")
    """)
    assert "1 request has more than 500,000 events or spans" in done.stderr
    assert rows("SELECT duration_ns, complete FROM requests") == [(500_000, 0)]
    assert pick(view("requests", "trace.db"), "duration_ms", "spans") == [(0.50001, 500_010)]


def test_the_package_has_no_lazy_names_and_leaves_slow_imports_alone():
    script = (
        "import sys, hoptrace; hoptrace.cuda.span; print('__getattr__' in vars(hoptrace), "
        "{'dataclasses', 'inspect', 'json', 'subprocess'} & set(sys.modules))"
    )
    assert run(sys.executable, "-S", "-c", script).stdout == "False set()\n"


def test_request_ids_of_every_length_arrive_whole():
    record_python("""
        import string
        for length in range(1, 95):
            hoptrace.mark("m", request_id=string.printable[:length])
    """)
    assert column("SELECT request_id FROM events ORDER BY 1") == [
        string.printable[:length] for length in range(1, 95)
    ]


def test_the_short_way_records_what_the_general_way_does():
    """A timestamp_ns, even None, sends a call the general way."""
    record_python("""
        import contextlib, itertools
        class Text(str):
            pass
        requests = [None, "", "r", "r" * 64, "r" * 65, f"a{chr(0)}b", "é", 7, Text("t")]
        metadatas = [None, {}, {"k": "v" * 40, "n": -1, "f": 0.5, "b": True, "z": None},
                     {"to_stage": "x", "chunk_id": 1}, {"n": 2**64}, {"k": "v" * 600}, [1]]
        chunks = [None, 0, -2**63, 2**63, True, "c"]
        for general, scoped in itertools.product([False, True], repeat=2):
            with contextlib.ExitStack() as scopes:
                if scoped:
                    scopes.enter_context(hoptrace.stage("scoped"))
                    scopes.enter_context(hoptrace.request("scoped-request"))
                extra = {"timestamp_ns": None} if general else {}
                for request, stage, metadata in itertools.product(
                    requests, [None, "", "own"], metadatas
                ):
                    given = dict(request_id=request, stage=stage, metadata=metadata, **extra)
                    hoptrace.mark("name", **given)
                    for chunk in chunks:
                        hoptrace.sent("peer", chunk, **given)
                        hoptrace.received("peer", chunk_id=chunk, **given)
                hoptrace.sent("peer", 1, chunk_id=2, **extra)
    """)
    found = rows("SELECT request_id, stage, event_name, metadata FROM events ORDER BY timestamp_ns")
    assert len(found) == 4 * 9 * 3 * 7 * 13
    assert found[: len(found) // 2] == found[len(found) // 2 :]
    assert rows("SELECT count FROM losses WHERE cause = 'bad_call'") == [(4,)]

"""ship --otlp with a trace that is being written."""

import os
import random
import re
import signal
import sys
import time
from collections import Counter

import otlp
import pytest
from otlp import Answer, check_whole, contents, export, named
from product import HOPTRACE, cli, leak_checked, value, wait_until, write_script

own_settings, receiver = otlp.own_settings, otlp.receiver

LONG_AGO = "timestamp_ns=time.time_ns() - 10**11"
OBEY = """
import os, sys, time
from hoptrace import mark, received, sent, span
hoptrace.set_stage("a")
def serve(request):
    with hoptrace.request(request):
        mark("request_admission")
        with span("work"):
            mark("token")
        sent("b")
        received("a", stage="b")
        mark("terminal_response")
    with span("idle"):
        pass
while not hoptrace.enabled():
    time.sleep(0.01)
for line in sys.stdin:
    exec(line)
    print("on", flush=True)
"""


@pytest.fixture
def program(worker):
    script = write_script(OBEY)
    return lambda: worker(script, program=sys.executable)


@pytest.fixture
def follow(start, receiver):
    def follow():
        words = "ship", "trace.db", "--otlp", receiver.url, "--follow", "--interval=50ms"
        process = start(HOPTRACE, *words, env=leak_checked())
        process.await_message("shipping trace.db")
        return process

    return follow


def await_span(receiver, name, request=None):
    wait_until(lambda: (name, request) in {(one.name, one.request) for one in receiver.spans()})


def ship(receiver, *options):
    return cli("ship", "trace.db", "--otlp", receiver.url, *options).stderr


def test_a_request_waits_for_its_response_even_across_restarts(collect, program, follow, receiver):
    collector, server, shipper = collect(), program(), follow()
    server.ask("mark('request_admission', request_id='slow'); sent('b', request_id='slow')")
    server.ask("serve('quick')")
    await_span(receiver, "request", "quick")
    assert "1 request is under way" in shipper.finish(signal.SIGTERM)
    assert "sent 0 spans" in ship(receiver)
    assert {one.request for one in receiver.spans()} == {"quick", None}

    shipper = follow()
    server.ask("received('a', stage='b', request_id='slow')")
    server.ask("mark('terminal_response', request_id='slow')")
    await_span(receiver, "request", "slow")
    server.finish()
    collector.finish(signal.SIGTERM)
    shipper.finish(signal.SIGINT)
    assert "sent 0 spans" in ship(receiver)
    assert contents(receiver.spans()) == contents(check_whole(export("trace.db")))


def test_what_comes_after_a_request_was_sent_is_added_to_its_trace(
    collect, program, follow, receiver
):
    collect()
    server, _ = program(), follow()
    server.ask("serve('r')")
    await_span(receiver, "request", "r")
    server.ask("mark('straggler', request_id='r'); hoptrace.add_span('gpu', 1, 1, request_id='r')")
    await_span(receiver, "gpu", "r")
    server.ask("serve('r')")
    wait_until(lambda: sum(one.name == "request" for one in receiver.spans()) == 2)
    spans = [one for one in check_whole(receiver.spans()) if one.request]
    assert Counter(one.name for one in spans) == {
        "request": 2,
        "work": 2,
        "a->b": 2,
        "gpu": 1,
        "marks": 1,
    }
    assert named(spans, "marks").marks == ["straggler"]
    assert len({one.trace for one in spans}) == 1


def test_a_request_without_a_response_goes_once_it_is_quiet(collect, program, follow, receiver):
    collect()
    server, _ = program(), follow()
    ago = "timestamp_ns=time.time_ns() - 10**10"
    server.ask(f"mark('load_start', request_id='loading', {ago})")
    server.ask(f"mark('done', request_id='quiet', {ago})")
    await_span(receiver, "request", "quiet")
    assert len(receiver.spans()) == 1
    server.ask(f"mark('load_end', request_id='loading', {ago})")
    await_span(receiver, "load", "loading")
    assert len(check_whole(receiver.spans())) == 3


def test_an_unanswered_request_gets_its_root_before_retention_takes_it(collect, program, receiver):
    collect("--retain=500s")
    server = program()
    for request, ago_s in ("old", 380), ("young", 100):
        ago = f"timestamp_ns=time.time_ns() - {ago_s} * 10**9"
        server.ask(f"mark('request_admission', request_id='{request}', {ago})")
    wait_until(lambda: value("SELECT count(*) FROM events") == 2)
    assert "1 request is under way" in ship(receiver)
    root = named(receiver.spans(), "request")
    assert (root.request, root.marks) == ("old", ["request_admission"])


def test_a_follower_may_start_before_its_collector(collect, program, start, receiver):
    words = HOPTRACE, "ship", "trace.db", "--otlp", receiver.url, "--follow", "--interval=50ms"
    stopped, shipper = (start(*words, env=leak_checked()) for _ in range(2))
    stopped.await_message("waiting for a collector")
    stopped.finish(signal.SIGTERM)
    shipper.await_message("waiting for a collector")
    collect()
    program().ask("serve('r')")
    await_span(receiver, "request", "r")


def test_a_long_request_goes_in_parts_and_its_root_last(collect, program, follow, receiver):
    collect()
    server, shipper = program(), follow()
    server.ask(f"mark('request_admission', request_id='long', {LONG_AGO})")
    await_span(receiver, "marks", "long")
    server.ask(f"mark('a_start', request_id='long', {LONG_AGO}); mark('a_end', request_id='long')")
    await_span(receiver, "a", "long")
    shipper.finish(signal.SIGTERM)
    assert "request" not in {one.name for one in receiver.spans()}
    follow()
    server.ask("mark('terminal_response', request_id='long')")
    await_span(receiver, "request", "long")
    spans = check_whole(receiver.spans())
    assert named(spans, "request").duration_ns > 10**11
    assert [mark for one in spans for mark in one.marks] == [
        "request_admission",
        "terminal_response",
    ]


@pytest.fixture
def record(program):
    """Has one process make calls for the request "r", and waits until they are stored."""
    server, count = None, 0

    def record(*calls):
        nonlocal server, count
        server, count = server or program(), count + len(calls)
        server.ask(f"with hoptrace.request('r'): {'; '.join(calls)}")
        wait_until(lambda: value("SELECT count(*) FROM events") == count)

    return record


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("mark('x_start')", "mark('x_end')", "x"),
        ("mark('x_end')", "mark('x_start', timestamp_ns=time.time_ns() - 9 * 10**10)", "x"),
        ("mark('ask')", "mark('answer')", "ask->answer"),
        ("sent('b')", "received('a', stage='b')", "a->b"),
        ("received('b', chunk_id=1)", "sent('a', chunk_id=1, stage='b')", "b->a"),
    ],
)
def test_a_part_that_goes_ahead_leaves_out_half_a_pair(
    collect, record, receiver, first, second, name
):
    collector = collect()
    record(f"mark('request_admission', {LONG_AGO})", first, "mark('after')")
    for _ in range(2):
        ship(receiver, "--pair=ask:answer")
        assert [one.marks for one in receiver.spans()] == [["request_admission", "after"]]
    record(second, "mark('terminal_response')")
    collector.finish(signal.SIGTERM)
    ship(receiver, "--pair=ask:answer")
    assert sorted((one.name, one.marks) for one in check_whole(receiver.spans())) == sorted(
        [("marks", ["request_admission", "after"]), (name, []), ("request", ["terminal_response"])]
    )


def test_half_a_pair_goes_with_the_end_of_its_request(collect, record, receiver):
    collector = collect()
    record(f"mark('request_admission', {LONG_AGO})", "mark('x_start')", "sent('b')")
    ship(receiver)
    record(f"mark('note', {LONG_AGO})", "mark('y_start')")
    ship(receiver)
    assert [one.marks for one in receiver.spans()] == [["request_admission"], ["note"]]
    collector.finish(signal.SIGTERM)
    ship(receiver)
    assert [(one.kind, one.marks) for one in check_whole(receiver.spans())[2:]] == [
        ("send", []),
        ("request", ["x_start", "y_start"]),
    ]


@pytest.mark.parametrize(
    ("options", "wait_s", "young_s"),
    [([], 600, 480), (["--retain=1200s"], 300, 180), (["--max-size=1G"], 60, 0)],
)
def test_half_a_pair_does_not_wait_for_ever(collect, record, receiver, options, wait_s, young_s):
    def ago(seconds):
        return f"timestamp_ns=time.time_ns() - {seconds} * 10**9"

    collector = collect(*options)
    record(
        f"mark('request_admission', {ago(wait_s + 20)})",
        f"mark('old_start', {ago(wait_s + 10)})",
        f"mark('young_start', {ago(young_s)})",
        "mark('alive')",
    )
    ship(receiver)
    assert named(receiver.spans(), "marks").marks == ["request_admission", "old_start", "alive"]
    collector.finish(signal.SIGTERM)
    ship(receiver)
    assert named(check_whole(receiver.spans()), "request").marks == ["young_start"]


def test_half_a_pair_goes_before_retention_even_if_nothing_else_is_new(
    collect, program, follow, receiver
):
    collect("--retain=24s")
    server, _ = program(), follow()
    server.ask("held = span('long', request_id='r').__enter__(); mark('x_start', request_id='r')")
    server.ask("mark('due', request_id='r', timestamp_ns=time.time_ns() - 7 * 10**9)")
    wait_until(lambda: any("x_start" in one.marks for one in receiver.spans()))
    assert sorted(mark for one in receiver.spans() for mark in one.marks) == ["due", "x_start"]


def test_half_a_pair_that_expires_is_reported_once(collect, program, receiver):
    collect("--max-size=4M", "--on-full=wait")
    server, written, warnings = program(), 2, []
    server.ask("held = span('long', request_id='r').__enter__(); mark('x_start', request_id='r')")
    server.ask(f"mark('due', request_id='r', {LONG_AGO})")
    stored = "SELECT total(expired) + (SELECT count(*) FROM events) FROM processes"
    while value("SELECT total(expired) FROM processes") < 2000:
        wait_until(lambda written=written: value(stored) == written)
        warnings += re.findall("up to .* expired", ship(receiver))
        server.ask("for _ in range(250): mark('fill', metadata={'a': os.urandom(400).hex()})")
        written += 250
    assert warnings == ["up to 1 event expired"]


def test_only_the_newest_halves_wait_and_sends_do_not_crowd_out_an_interval(
    collect, record, receiver
):
    collect()
    sends = [f"sent('b', chunk_id={chunk})" for chunk in range(100)]
    record(f"mark('request_admission', {LONG_AGO})", "mark('x_start')", *sends)
    ship(receiver)
    spans = receiver.spans()
    assert [one.attributes["chunk_id"] for one in spans if one.kind == "send"] == list(range(36))
    assert named(spans, "marks").marks == ["request_admission"]


@pytest.mark.parametrize("runs", [(["--pair=ask:answer"], []), ([], ["--pair=ask:answer"])])
def test_a_mark_goes_once_though_the_pairs_change_between_runs(collect, record, receiver, runs):
    collector = collect()
    record(f"mark('request_admission', {LONG_AGO})", "mark('x_start')", "mark('ask')")
    ship(receiver, *runs[0])
    collector.finish(signal.SIGTERM)
    ship(receiver, *runs[1])
    marks = [mark for one in check_whole(receiver.spans()) for mark in one.marks]
    assert sorted(marks) == ["ask", "request_admission", "x_start"]


def test_marks_go_ahead_of_the_open_span_around_them(collect, program, follow, receiver):
    collect("--retain=16s")
    server, _ = program(), follow()
    server.ask("held = span('long', request_id='r').__enter__(); mark('inside', request_id='r')")
    await_span(receiver, "marks", "r")
    server.ask("held.__exit__(None, None, None); mark('terminal_response', request_id='r')")
    await_span(receiver, "request", "r")
    spans = check_whole(receiver.spans())
    ahead, around = named(spans, "marks"), named(spans, "long")
    assert (ahead.marks, ahead.parent, around.marks) == (["inside"], around.id, [])


ENDS = [
    ("x_start", "a", {}),
    ("x_end", "a", {}),
    ("stage_hop_sent", "a", {"to_stage": "b"}),
    ("stage_input_received", "b", {"from_stage": "a"}),
    ("stage_complete", "b", {}),
]


def test_rows_that_change_the_pairing_lose_no_end_and_send_none_alone_after_its_pair(
    collect, program, receiver
):
    collector, server, rng = collect("--on-full=wait"), program(), random.Random(1)
    began_ns, requests, tags = time.time_ns() - 10**11, range(40), {}
    for request in requests:
        server.ask(f"mark('request_admission', request_id='{request}', timestamp_ns={began_ns})")
    for _ in range(8):
        for request in [*requests, *requests]:
            name, stage, metadata = rng.choice(ENDS)
            tag = f"tag{len(tags)}"
            tags[tag] = name
            server.ask(
                f"mark('{name}', stage='{stage}', metadata={metadata | {tag: 1}}, "
                f"request_id='{request}', timestamp_ns={began_ns + rng.randrange(1, 10**9)})"
            )
        wait_until(lambda: value("SELECT count(*) FROM events") == len(requests) + len(tags))
        ship(receiver)
    collector.finish(signal.SIGTERM)
    ship(receiver)

    spans, seen = receiver.spans(), set()
    assert len({one.key for one in spans}) == len(spans)
    for one in spans:
        alone = {key for mark in one.raw.events for key in otlp.attributes(mark.attributes)}
        alone |= one.attributes.keys() if one.kind in ("send", "receive") else set()
        assert not alone & seen
        # A receive may open an interval too, but it is still owed as the end of a hop.
        for tag in (alone | one.attributes.keys()) & tags.keys():
            if (one.kind, tags[tag]) != ("interval", "stage_input_received"):
                seen.add(tag)
    assert seen == tags.keys()


def test_an_interval_that_opens_after_the_response_is_waited_for(collect, record, receiver):
    collector, lately = collect(), "timestamp_ns=time.time_ns() - 5 * 10**9"
    names = "request_admission", "failed_start", "terminal_response", "cleanup_start"
    record(*(f"mark('{name}', {lately})" for name in names))
    assert "1 request is under way" in ship(receiver)
    record(f"mark('cleanup_end', {lately})")
    wait_until(lambda: "under way" not in ship(receiver))
    collector.finish(signal.SIGTERM)
    assert contents(receiver.spans()) == contents(export("trace.db"))


def test_open_spans_go_when_they_end_or_their_process_dies(collect, program, follow, receiver):
    collector, killed, lingering, shipper = collect(), program(), program(), follow()
    opening = "held = [span(n, request_id=r) for n, r in %s]; [s.__enter__() for s in held]"
    killed.ask(opening % [("loop", None), ("stuck", "k"), ("slow", "s")])
    lingering.ask(opening % [("daemon", None)])
    killed.ask("mark('inside', request_id='s'); serve('first')")
    await_span(receiver, "request", "first")
    assert {one.name for one in receiver.spans()} == {"request", "work", "a->b", "idle"}

    # It runs its exit handlers first, and is seen to be gone last.
    stop = "libc.__cxa_finalize(None); os.kill(os.getpid(), signal.SIGSTOP)"
    lingering.order(f"import ctypes, os, signal; libc = ctypes.CDLL(None); {stop}")
    os.waitid(os.P_PID, lingering.pid, os.WSTOPPED | os.WNOWAIT)
    killed.ask("held[2].__exit__(None, None, None); mark('terminal_response', request_id='s')")
    await_span(receiver, "slow", "s")
    killed.kill()
    await_span(receiver, "loop")
    lingering.kill()
    await_span(receiver, "daemon")
    collector.finish(signal.SIGTERM)
    shipper.finish(signal.SIGTERM)
    ship(receiver)
    spans = receiver.spans()
    assert {one.name for one in spans if one.error} == {"loop", "stuck", "daemon"}
    assert named(spans, "slow").marks == ["inside"]
    assert contents(spans) == contents(check_whole(export("trace.db")))


def test_steady_traffic_arrives_whole_through_kills_and_an_outage(
    collect, program, follow, receiver
):
    collector, server = collect("--on-full=wait"), program()
    receiver.answers = [Answer(), Answer(503), Answer(), Answer(0)]
    for turn in range(4):
        shipper = follow()
        server.order(f"[(serve(f'{turn}-{{i}}'), time.sleep(0.001)) for i in range(400)]")
        posts = len(receiver.posts)
        wait_until(lambda posts=posts: len(receiver.posts) > posts)
        server.answer()
        shipper.finish(signal.SIGKILL, status=-signal.SIGKILL)
    server.finish()
    collector.finish(signal.SIGTERM)
    ship(receiver)
    spans = receiver.spans()
    repeats = len(spans) - len({one.key for one in spans})
    assert repeats <= 4 * max(len(post.spans()) for post in receiver.posts)
    assert contents({one.key: one for one in spans}.values()) == contents(export("trace.db"))


CHAOS = """
import random
def stir(seed, steps, held=[]):
    rng = random.Random(seed)
    for step in range(steps):
        request, other = rng.sample("abcdefgh", 2)
        ago = 10**11 * (request < "e")
        at = lambda: {"request_id": request, "timestamp_ns": time.time_ns() - ago}
        tag = {"tag": f"{seed}.{step}"}
        owner = rng.choice([{}, {"request_id": request}, {"request_ids": [request, other]}])
        action = rng.randrange(8)
        if action < 3:
            mark(["request_admission", "terminal_response", "note"][action], metadata=tag, **at())
        elif action == 3:
            mark("x_start", **at()), mark("x_end", metadata=tag, **at())
        elif action == 4:
            sent("a", chunk_id=1000 * seed + step, request_id=request)
            received("a", chunk_id=1000 * seed + step, request_id=request, metadata=tag)
        elif action < 7 or not held:
            held.append(span("s", metadata=tag, **owner).__enter__())
        if action > 5:
            held.pop().__exit__(None, None, None)
"""


def test_however_requests_are_cut_into_parts_each_span_and_mark_is_sent_once(
    collect, program, receiver
):
    def census(spans):
        marks = [mark for one in spans for mark in one.raw.events]
        return Counter((mark.name, mark.time_unix_nano) for mark in marks) + Counter(
            (one.key, one.duration_ns, one.error)
            for one in spans
            if one.kind not in ("request", "marks")
        )

    collector, servers = collect("--on-full=wait"), [program(), program()]
    servers[0].ask(f"[mark('request_admission', request_id=r, {LONG_AGO}) for r in 'abcdefgh']")
    for seed in range(24):
        if seed == 12:
            servers[0].kill()
            servers[0] = program()
        servers[seed % 2].ask(f"'stir' in dir() or exec({CHAOS!r}, globals()); stir({seed}, 40)")
        stored = f"SELECT count(*) FROM events WHERE metadata LIKE '%\"{seed}.%'"
        wait_until(lambda stored=stored: value(stored))
        ship(receiver)
        # A commit can fall between the ends of an interval.
        server, at = servers[seed % 2], f"request_id='{'abcd'[seed % 4]}', {LONG_AGO}"
        server.ask(f"mark('x_start', metadata={{'tag': 'cut {seed}.'}}, {at})")
        stored = f"SELECT count(*) FROM events WHERE metadata LIKE '%cut {seed}.%'"
        wait_until(lambda stored=stored: value(stored))
        ship(receiver)
        server.ask(f"mark('x_end', {at})")
    collector.finish(signal.SIGTERM)
    ship(receiver)
    assert len(receiver.posts) > 12
    spans, whole = check_whole(receiver.spans()), export("trace.db")
    assert census(spans) == census(whole)
    assert {one.key for one in spans if one.kind == "request"} == {
        one.key for one in whole if one.kind == "request"
    }


def test_what_a_killed_collector_left_goes_after_recovery(collect, program, receiver):
    collector, server = collect(), program()
    server.ask("serve('r')")
    server.finish()
    collector.finish(signal.SIGKILL, status=-signal.SIGKILL)
    assert "hoptrace recover trace.db" in ship(receiver)
    cli("recover", "trace.db")
    assert "warning" not in ship(receiver)
    assert contents(receiver.spans()) == contents(export("trace.db"))
    assert len(receiver.spans()) == 4


def test_an_outage_does_not_keep_the_collector_from_finishing_the_trace(
    collect, program, follow, receiver
):
    collector, server, shipper = collect(), program(), follow()
    receiver.policy = lambda post: Answer(503)
    server.ask("serve('r')")
    shipper.await_message("trying again")
    server.finish()
    assert "warning" not in collector.finish(signal.SIGTERM)
    assert value("PRAGMA journal_mode") == "delete"
    receiver.policy = lambda post: Answer()
    await_span(receiver, "request", "r")


def test_retention_that_overtakes_the_bookmark_is_reported(collect, program, receiver):
    collector, server = collect("--retain=1s"), program()

    def let_expire(request):
        before = value("SELECT total(expired) FROM processes")
        server.ask(f"mark('lost', request_id='{request}'); mark('lost', request_id='{request}')")
        wait_until(lambda: value("SELECT total(expired) FROM processes") == before + 2)

    let_expire("before the first run")
    server.ask("hoptrace.gauge('alive', 1)")
    assert "warning" not in ship(receiver)
    wait_until(lambda: value("SELECT total(expired) FROM processes") == 3)
    let_expire("between two runs")
    assert "retention overtook shipping: up to 2 events expired unsent" in ship(receiver)
    assert "warning" not in ship(receiver)
    collector.finish(signal.SIGTERM)


def test_a_follower_outlasts_its_trace_being_replaced(program, collect, follow, receiver):
    shipper = None
    for request in "old", "new":
        collector, server = collect(), program()
        shipper = shipper or follow()
        server.ask(f"serve('{request}')")
        server.finish()
        collector.finish(signal.SIGTERM)
        await_span(receiver, "request", request)
        os.rename("trace.db", f"{request}.db")
        shipper.await_message("waits until it can be read")
    assert contents(receiver.spans()) == contents(export("old.db") + export("new.db"))

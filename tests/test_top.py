"""`top` runs in tmux, on a socket of its own, and is judged by what the screen shows."""

import os
import random
import re
import select
import signal
import sys
from pathlib import Path

import pytest
from product import (
    HOPTRACE,
    PATIENCE_S,
    START_NS,
    cli,
    event,
    run,
    span,
    value,
    view,
    wait_until,
    write_events,
    write_script,
)

HOSTILE = "\x1b[2J\x1b]0;owned\x07%s%n\n\u202e漢字"
HOSTILE_SHOWN = r"\x1b[2J\x1b]0;owned\x07%s%n\n\u202e漢字"

OBEDIENT = """
    import sys, time

    hoptrace.set_stage("worker")
    for line in sys.stdin:
        exec(line)
        print("on", flush=True)
"""


@pytest.fixture
def obedient(worker):
    script = write_script(OBEDIENT)

    def obedient():
        process = worker(script, program=sys.executable)
        process.ask("while not hoptrace.enabled(): pass")
        return process

    return obedient


def imported(lines, trace="trace.db"):
    cli("import", write_events(lines), "-o", trace)
    return trace


def once(*words):
    return cli("top", "trace.db", *words).stdout


def cells(screen, start):
    (line,) = [line for line in screen.splitlines() if re.match(start, line)]
    return [cell for cell in re.split(r"\s{2,}", re.sub("[▁-█]", " ", line)) if cell]


def pipeline(requests):
    """One every 50 ms; the n-th works for n / 10 ms."""
    for n in range(1, requests + 1):
        at, where = 50 * n, {"request": f"r{n}"}
        yield event("request_admission", at, **where)
        yield event("stage_hop_sent", at + 1, to_stage="b", **where)
        yield event("stage_input_received", at + 3, "b", pid=2 + n % 2, from_stage="a", **where)
        yield span("work", at + 3, n / 10, id=n, stage="b", pid=2 + n % 2)
        yield event("stage_complete", at + 3 + n / 10, "b", pid=2 + n % 2, **where)
        yield event("terminal_response", at + 4 + n / 10, **where)
        yield {**event("depth", at, request=None), "type": "gauge", "value": n}


def test_the_figures_are_those_of_the_views(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    imported(
        [*pipeline(101), event("pool", 60, request=None, pool="full", capacity=8, available=2)]
    )
    screen = once()
    assert screen == once("--once")
    assert re.match(r"trace.db  finished  run +last 10 s  20", screen)
    assert "708 stored   0 dropped" in screen
    (work,) = view("spans", "trace.db")
    latencies = [f"{work['p50_ms']:.2f} ms", f"{work['p95_ms']:.2f} ms", "10.1 ms"]
    assert cells(screen, "b +work") == ["b", "work", "20.1", *latencies, "10%"]
    assert cells(screen, "b +stage_input")[2:] == ["20.1", *latencies, "10%"]
    assert cells(screen, "a +to b")[1:] == ["to b (payload)", "20.1", *["2.00 ms"] * 3, "4%"]
    assert cells(screen, " +end to end")[1:5] == ["20.1", "9.10 ms", "13.6 ms", "14.1 ms"]
    assert cells(screen, "a +depth")[1:6] == ["depth, pid 1", "20.1", "101", "1", "101"]
    assert cells(screen, "a +full pool usage")[3] == "0.75"
    assert cells(once("--by=pid"), "b +work +2")[3:5] == ["9.97", "5.10 ms"]
    assert cells(once("--pair=request_admission:stage_hop_sent"), "a +request_adm")[3] == "1.00 ms"


def test_only_the_window_counts_and_a_flood_is_sampled(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    old = [span("old", 0, 1, id=1), span("flood", 1, 900, id=2)]
    flood = (span("flood", 30_000 + n / 10, 1 + n % 2 * n / 1e5, id=n + 3) for n in range(80_000))
    imported([*old, *flood])
    assert "old" not in once().split("SPANS")[1]
    rate, _, p95, most, _ = cells(once(), "a +flood")[2:]
    assert (rate, most) == ("8.00k", "1.80 ms")
    assert p95 in ("~1.71 ms", "~1.72 ms", "~1.73 ms")
    assert cells(once("--window=1m"), "a +flood")[5] == "900 ms"


def test_a_stage_keeps_its_own_rows_and_the_hops_that_touch_it():
    elsewhere = [
        event("stage_hop_sent", 60, "c", pid=5, to_stage="d"),
        event("stage_input_received", 61, "d", pid=6, from_stage="c"),
        span("waits", 60, None, id=90, stage="c", pid=5),
        span("hangs", 60, None, id=91, stage="b", pid=2),
    ]
    imported([*pipeline(3), *elsewhere])
    words = {"end to end", "to b", "to d", "work", "stage_input", "depth", "waits", "hangs"}
    for stage, expected in {
        "a": {"to b", "depth"},
        "b": {"to b", "work", "stage_input", "hangs"},
        "c": {"to d", "waits"},
        "e": set(),
    }.items():
        screen = once("--stage", stage)
        assert {word for word in words if word in screen} == {"end to end", *expected}, screen
        assert ("no stage is named 'e'" in screen) == (stage == "e")


def test_times_may_start_at_zero():
    imported(span("s", 1000 * n - START_NS / 1e6, 0, id=n + 1) for n in range(9))
    assert re.search(r"^a +s +1\.12 ", once(), re.MULTILINE)


def test_every_open_span_is_found_among_finished_ones():
    rng = random.Random(3)
    ids = rng.sample(range(1, 3000), 2000)
    open_ids = {*rng.sample(ids, 300), min(ids), max(ids)}
    imported(
        span("hung", 0, None, id=n, pid=n) if n in open_ids else span("done", 0, 1, id=n, pid=5000)
        for n in ids
    )
    assert {int(pid) for pid in re.findall(r"(\d+) +\S+ .s +hung ", once())} == open_ids


def test_too_many_names_are_owned_up_to(terminal):
    imported(span(f"s{n}", 0, 1, id=n + 1) for n in range(9000))
    assert len(re.findall(r"^a +s\d+ ", once(), re.MULTILINE)) == 8192
    terminal.start("trace.db")
    terminal.shows("only the first 8,192 names are shown")
    terminal.press("Space", "Space", "q")
    terminal.ends_in_order()


def test_what_is_no_trace_is_refused():
    assert "No such file" in cli("top", "missing.db", status=1).stderr
    assert "hoptrace import" in cli("top", write_events([event("e", 0)]), status=1).stderr
    assert "give one trace" in cli("top", status=2).stderr
    assert "at least 10ms" in cli("top", "trace.db", "--interval=1ms", status=2).stderr
    assert "100ms to 7d" in cli("top", "trace.db", "--window=8d", status=2).stderr
    cli("record", "--", "true")
    assert "No worker has recorded anything yet" in once()


def test_ncurses_is_needed_only_for_the_screen(terminal):
    assert "ncurses" not in run("ldd", HOPTRACE).stdout
    Path("libncursesw.so.6").write_text("broken")
    terminal.start(imported(pipeline(1)), before="LD_LIBRARY_PATH=.", size=(200, 20))
    terminal.shows("apt install libncursesw6; or use --once", "^status 1")


def test_an_unknown_terminal_is_named(terminal):
    terminal.start(imported(pipeline(1)), before="TERM=nonesuch")
    terminal.shows("does not know the terminal 'nonesuch'", "^status 1")


def test_a_hung_worker_is_plain_to_see(terminal, collect, obedient):
    terminal.start("trace.db")
    terminal.shows("trace.db  waiting", "does not exist yet")
    collector = collect()
    healthy, hung, never_ending, marking = (obedient() for _ in range(4))
    terminal.shows("trace.db  live", "No worker has recorded")

    healthy.ask("main = hoptrace.span('main'); main.__enter__()")
    healthy.order("while True: hoptrace.mark('beat'); time.sleep(0.1)")
    never_ending.ask("first = hoptrace.span('load'); first.__enter__()")
    marking.ask("hoptrace.mark('encode_start', request_id='r-1')")
    hung.ask("with hoptrace.span('decode'): pass")
    hung.ask("a = hoptrace.span('step', request_id='r-7'); a.__enter__()")
    hung.ask("b = hoptrace.span('decode'); b.__enter__()")
    screen = terminal.shows(
        rf"^! pid {hung.pid} \(worker\) stuck for [\d.]+ s in step > decode, usually [\d.]+ .s$",
        rf"{hung.pid} +STUCK +[\d.]+ s +step > decode +r-7 +2 ",
        rf"{never_ending.pid} +STUCK .* load ",
        rf"{marking.pid} +STUCK .* after encode_start +r-1 ",
        r"^4 processes +[1-9]\d* records/s",
    )
    assert re.search(rf"{healthy.pid} +busy +[\d.]+ s +main ", screen)

    hung.ask("b.__exit__(None, None, None); a.__exit__(None, None, None)")
    never_ending.kill()
    terminal.shows(rf"{hung.pid} +idle", rf"^! pid {never_ending.pid} \(worker\) died in load$")
    collector.finish(signal.SIGTERM)
    terminal.shows("trace.db  finished", rf"{marking.pid} +left running", without="STUCK")

    os.remove("trace.db")
    terminal.shows("does not exist yet")
    imported(pipeline(3))
    terminal.shows("21 stored", "to b", without="decode")
    terminal.press("q")
    terminal.ends_in_order()


def test_it_reads_only_what_is_new(terminal, collect, obedient, worker):
    collect("--on-full=wait")
    sleeper = obedient()
    sleeper.ask("with hoptrace.span('first'): pass")
    sleeper.ask("hoptrace.gauge('set_once', 7)")
    worker("spans", 400_000).finish()
    wait_until(lambda: value("SELECT total(stored) FROM processes") > 400_000)
    terminal.start("trace.db", "--window=1s", "--interval=200ms")
    terminal.shows(r"set_once, pid \d+ +0 +7 ")

    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{terminal.pid}/io").read_text())[1])

    # Its id is lower than those of all the spans that were stored meanwhile.
    sleeper.ask("late = hoptrace.span('late'); late.__enter__()")
    terminal.shows(r"(busy|STUCK) .* late ")
    terminal.press("Space")
    terminal.shows("paused")
    before = bytes_read()
    sleeper.ask("late.__exit__(None, None, None)")
    wait_until(lambda: value("SELECT duration_ns FROM spans WHERE name = 'late'"))
    terminal.press("Space", "Space")
    terminal.shows(rf"{sleeper.pid} +idle", "paused")
    size = sum(path.stat().st_size for path in Path().glob("trace.db*") if path.is_file())
    assert 0 < bytes_read() - before < size / 10


def test_a_pair_counts_once_however_its_events_arrive(terminal, collect, obedient):
    collect()
    a = obedient()
    terminal.start("trace.db", "--window=10m")
    a.ask("t = time.time_ns() - 10**9")
    for number, (name, at_ms) in enumerate(
        [("x_end", 10), ("x_start", 0), ("tick", 20), ("tick", 30), ("x_start", 40), ("x_end", 70)]
    ):
        a.ask(f"hoptrace.mark('{name}', request_id='r', timestamp_ns=t + {at_ms} * 10**6)")
        terminal.shows(rf" {number + 1} stored")
    terminal.shows(r"x_start->x_end .* 20\.0 ms +29\.0 ms +30\.0 ms")


def test_when_a_quiet_collector_ends_its_last_rows_return(terminal, collect, obedient):
    collector = collect()
    obedient().ask("hoptrace.add_span('old', time.time_ns() - 60 * 10**9, 10**6)")
    terminal.start("trace.db")
    terminal.shows(" 1 stored", without="SPANS")
    collector.finish(signal.SIGTERM)
    terminal.shows("finished", r"^worker +old .* 1\.00 ms")


def test_rates_cover_the_rows_that_were_seen_though_they_expire(terminal, collect, obedient):
    collector, a = collect(), obedient()
    a.ask("hoptrace.add_span('seen', time.time_ns() - 500 * 10**9, 10**6)")
    wait_until(lambda: value("SELECT count(*) FROM spans"))
    collector.finish(signal.SIGTERM)
    terminal.start("trace.db", "--window=1d")
    terminal.shows("finished", "^worker +seen ")
    collect("--retain=1s")
    terminal.shows(" 1 expired", r"^worker +seen +0\.00[12]")

    terminal.press("Space")
    terminal.shows("paused")
    a.ask("while not hoptrace.enabled(): pass")
    a.ask("hoptrace.add_span('missed', time.time_ns(), 1)")
    wait_until(lambda: value("SELECT total(expired) FROM processes") == 2)
    terminal.press("Space")
    terminal.shows(" 2 expired", without="SPANS")


def test_drops_and_a_killed_collector_show(terminal, collect, worker):
    collector = collect("--shm-budget=1M")
    obeying = worker()
    wait_until(lambda: obeying.ask(1))
    terminal.start("trace.db")
    collector.stop()
    obeying.ask(200_000)
    collector.send_signal(signal.SIGCONT)
    terminal.shows(
        r" [1-9][\d,]+ dropped", r"^dropped [\d,]+ events \(", rf"{obeying.pid} .* \d+k$"
    )
    collector.kill()
    terminal.shows("trace.db  abandoned", "an unknown number dropped", "`hoptrace recover`")
    os.kill(terminal.pid, signal.SIGTERM)
    terminal.ends_in_order()


def test_keys_and_any_size(terminal):
    names = (span(f"s{n:02}", 1, 1 + n, id=1000 + n) for n in range(60))
    terminal.start(imported([*pipeline(4), *names]), size=(100, 30))
    terminal.shows(r"\[5\] SPANS \+\d+", "GAUGES", "s00", without="s59")
    terminal.press("s")
    terminal.shows("sort: p95", "s59", without="s00")
    terminal.press("5", "End")
    terminal.shows("s00", without="HOPS|s59")
    terminal.press("Home", "Down")
    terminal.shows("s58", without="s59")
    terminal.press("/", "s", "4", "q", "BSpace", "Enter")
    terminal.shows("s49", "s40", "^/s4 ", without="s39|s50")
    terminal.press("Escape")
    terminal.shows("s50")
    terminal.press("0", "p", "w")
    terminal.shows("last 60 s", r"to b \(payload\) +2 ", r"to b \(payload\) +3 ")

    for width, height in ((1, 1), (7, 3), (200, 2), (40, 12)):
        terminal.resize(width, height)
    terminal.shows(r"\Atrace.db  finished", r"^q quit.*\n\Z", r"s59 +1 +60\.0 ms$")
    terminal.resize(160, 100)
    terminal.shows(r"^q quit.*\n\Z", "s00", "s59", "busy$")
    terminal.press("C-c")
    terminal.ends_in_order()


def test_hostile_names_stay_text(terminal):
    lines = [
        span(HOSTILE, 0, 1, id=1, run=HOSTILE),
        span("漢" * 500, 0, 2, id=2, run=HOSTILE),
        span("open", 0, None, id=3, requests=[HOSTILE], run=HOSTILE),
        {**event("g", 0, request=None, run=HOSTILE), "type": "gauge", "value": float("nan")},
        {**event("h", 0, request=None, run=HOSTILE), "type": "gauge", "value": float("-inf")},
    ]
    terminal.start(imported(lines), size=(200, 20))
    screen = terminal.shows(r"g, pid 1 .* nan", r"h, pid 1 .* -inf", r"漢\.\.\. .* 2\.00 ms")
    assert screen.count(HOSTILE_SHOWN) == 3
    assert "owned" not in terminal.tmux("display", "-p", "#{pane_title}")
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", once())


@pytest.mark.parametrize("before", ["", "trap '' HUP;"])
def test_it_ends_with_its_terminal(terminal, before):
    terminal.start("trace.db", before=f"{before} ASAN_OPTIONS=detect_leaks=0")
    terminal.shows("waiting")
    ended = os.pidfd_open(terminal.pid)
    terminal.tmux("new", "-d", "cat", ";", "kill-session", "-t", "0")
    assert select.select([ended], [], [], PATIENCE_S)[0]
    os.close(ended)

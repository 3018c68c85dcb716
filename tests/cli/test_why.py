"""Critical paths through requests whose right answer is known to the nanosecond."""

import random

import pytest
from product import START_NS, cli, column, event, pick, view, write_events
from why_events import PIDS, between, first_line, hop, mark, path, through_a, work

FAN = between(
    0,
    40,
    *hop("front", "a", 0, 1),
    *hop("front", "b", 0, 2),
    *hop("front", "side", 0, 1),
    work("short", 1, 5, "a"),
    work("long", 2, 20, "b"),
    work("unawaited", 1, 38.5, "side"),
    work("afterwards", 39.5, 100, "side"),
    *hop("a", "join", 6, 7),
    *hop("b", "join", 22, 25),
    work("merge", 25, 10, "join"),
    *hop("join", "front", 35, 39),
)


def test_the_path_takes_the_later_branch_and_not_one_that_nobody_waits_for():
    assert path(FAN) == [
        (2, "transfer", "b", "payload"),
        (20, "work", "b", "long"),
        (3, "transfer", "join", "payload"),
        (10, "work", "join", "merge"),
        (4, "transfer", "front", "payload"),
        (1, "unexplained", "front", "received from join -> terminal_response"),
    ]


def test_end_to_end_time_stops_at_the_response_in_every_view():
    cli("import", write_events(FAN))
    assert pick(view("requests", "trace.db"), "duration_ms") == [(40,)]
    assert column("SELECT duration_ns FROM requests") == [40_000_000]
    assert view("report", "trace.db")["end_to_end"]["max_ms"] == 40


def stream(produce_ms, consume_ms, latency_ms=1):
    events, free_ms = [], 0
    for chunk in range(3):
        sent_ms = (chunk + 1) * produce_ms
        begin_ms = max(free_ms, sent_ms + latency_ms)
        free_ms = begin_ms + consume_ms
        events += [
            work("produce", sent_ms - produce_ms, produce_ms, "front"),
            *hop("front", "a", sent_ms, begin_ms, chunk),
            work("consume", begin_ms, consume_ms, "a"),
        ]
    return events


@pytest.mark.parametrize(
    ("times_ms", "expected"),
    [((10, 2), (30, 1, 2)), ((2, 10), (2, 1, 30)), ((5, 4.9, 50), (15, 50, 4.9))],
    ids=["slow producer", "slow consumer", "slow link"],
)
def test_of_overlapping_streamed_stages_only_the_slower_counts_in_full(times_ms, expected):
    found = path(stream(*times_ms))
    assert [row[3] for row in found] == ["produce", "stream_chunk", "consume"]
    assert tuple(row[0] for row in found) == expected


def test_a_hop_is_queueing_only_while_its_receiver_is_busy():
    busy = through_a("other", 0, 30) + through_a("r", 10, 5, wait_ms=22)
    assert path(busy)[:2] == [
        (3, "transfer", "a", "payload"),
        (20, "queueing", "a", "behind other input"),
    ]
    idle = through_a("other", 0, 3) + through_a("r", 10, 5, wait_ms=22)
    assert path(idle)[0] == (23, "transfer", "a", "payload")


@pytest.mark.parametrize(
    ("received_ms", "kind"),
    [(lambda n, rng: 1 + 5 * n, "queueing"), (lambda n, rng: n + rng.uniform(1, 99), "transfer")],
)
def test_a_backlog_needs_no_spans_but_a_link_that_varies_is_none(received_ms, kind):
    rng = random.Random(1)
    events = [
        line for n in range(200) for line in hop("a", "b", n, received_ms(n, rng), request=f"r{n}")
    ]
    largest = view("why", write_events(events))[0]
    assert (largest["kind"], largest["share"] > 0.95) == (kind, True)


def test_waiting_for_a_turn_or_for_a_batch_is_queueing():
    events = [
        work("step", 0, 5, "a"),
        work("prefill", 6, 8, "a", "other"),
        work("step", 15, 5, "a"),
        work("batch", 30, 5, "a", requests=["r", "other"]),
        work("gpu_queue", 35, 2, "a"),
    ]
    assert path(events) == [
        (5, "work", "a", "step"),
        (2, "unexplained", "a", "end of step -> start of step"),
        (8, "queueing", "a", "before step"),
        (5, "work", "a", "step"),
        (10, "queueing", "a", "before batch"),
        (5, "work", "a", "batch"),
        (2, "queueing", "a", "gpu_queue"),
    ]


def test_a_span_waits_for_its_last_child_and_not_for_a_sibling():
    events = [
        work("parent", 0, 20, "a", id=1),
        work("slow", 1, 17, "a", id=2, parent=1),
        work("quick", 2, 5, "a", id=3, parent=1),
        work("kernel", 10, 6, "a", id=4, parent=2, device="cuda:0"),
    ]
    assert [(row[0], row[3]) for row in path(events)] == [
        (1, "parent"),
        (9, "slow"),
        (6, "kernel on cuda:0"),
        (2, "slow"),
        (2, "parent"),
    ]


def test_intervals_count_as_work_and_the_innermost_wins():
    names = ["stage_input_received", "scheduler_queue_enter", "scheduler_prefill_start"]
    names += ["scheduler_prefill_end", "stage_complete"]
    events = [mark(name, at, "a") for name, at in zip(names, (0, 1, 5, 15, 45), strict=True)]
    assert [(row[0], row[1], row[3]) for row in path(events)] == [
        (1, "work", "stage_input_received->stage_complete"),
        (4, "queueing", "scheduler_queue_enter->scheduler_prefill_start"),
        (10, "work", "scheduler_prefill"),
        (30, "work", "scheduler_prefill_end->stage_complete"),
    ]


def test_without_hops_order_leads_from_process_to_process():
    calls = [work("first", 2, 10, "a"), work("second", 13, 5, "b")]
    for events in (between(0, 20, *calls), [work("call", 0, 20, "front"), *calls]):
        found = [row for row in path(events) if row[2] != "front" and row[1] == "work"]
        assert found == [(10, "work", "a", "first"), (5, "work", "b", "second")]


def test_a_send_that_is_stamped_after_its_receive_still_leads_to_its_sender():
    events = [work("make", 0, 10, "a"), *hop("a", "b", 12, 11), work("use", 11, 4, "b")]
    assert [(row[0], row[2]) for row in path(events)] == [(10, "a"), (1, "a"), (4, "b")]


AUDIO = between(
    0,
    90,
    *hop("a", "front", 9, 10, 0, modality="text"),
    *hop("b", "front", 28, 30, 0, modality="audio"),
    *hop("b", "front", 80, 81, 1, modality="audio"),
    work("speak", 12, 16, "b"),
)
FIRST_AUDIO = "stage_stream_chunk_received[stage=front, modality=audio]"


def test_from_and_to_bound_the_path_and_the_ranking():
    options = ["--from", "request_admission", "--to", FIRST_AUDIO]
    events = AUDIO + through_a("silent", 100, 5)
    assert path(events, *options)[-2:] == [
        (16, "work", "b", "speak"),
        (2, "transfer", "front", "stream_chunk"),
    ]
    assert sum(row[0] for row in path(events, *options)) == 30
    assert pick(view("requests", "events.jsonl", *options), "request_id", "duration_ms") == [
        ("r", 30)
    ]
    assert "1 of 2 requests does not go from" in cli("why", "events.jsonl", *options).stderr


@pytest.mark.parametrize(
    ("options", "duration_ms"),
    [
        (["--from=speak", "--to=speak"], 16),
        (["--from=speak"], 78),
        (["--to=[chunk_id=1,pid=1]"], 81),
        ([f"--from={FIRST_AUDIO}", f"--to={FIRST_AUDIO}"], 51),
    ],
)
def test_what_can_be_selected(options, duration_ms):
    assert view("requests", write_events(AUDIO), *options)[0]["duration_ms"] == duration_ms
    assert sum(row[0] for row in path(AUDIO, *options)) == duration_ms


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--to=speak[stage"], 2, "NAME[KEY=VALUE,...]"),
        (["--to=speak[]"], 2, "NAME[KEY=VALUE,...]"),
        (["--from=nothing[stage=a]"], 1, "no event or span is named 'nothing'"),
        (["--request=missing"], 1, "there is no request 'missing'"),
        (["--request=r", "--to=speak[stage=a]"], 1, "lacks an event that --from or --to asks"),
        (["--show=path"], 2, "--request ID"),
        (["--show=all"], 2, "--show takes parts, slow"),
    ],
)
def test_bad_options_are_named(options, status, message):
    assert message in cli("why", write_events(AUDIO), *options, status=status).stderr


def test_a_join_that_collects_in_a_fixed_order_waits_for_the_slow_branch():
    events = [*hop("front", "a", 0, 1), *hop("front", "b", 0, 1), work("slow", 1, 40, "a")]
    events += [*hop("b", "front", 2, 42.1), *hop("a", "front", 41, 42)]
    assert max(path(events)) == (40, "work", "a", "slow")


def test_a_link_that_turns_slow_is_no_queue():
    rng = random.Random(2)
    events = [
        line
        for n in range(200)
        for line in through_a(f"r{n}", 10 * n, 0.3, wait_ms=rng.uniform(46, 54) * (n > 4))
    ]
    assert first_line(events).startswith("Most of the time is transfer from front to a")


def test_a_stall_is_told_from_the_queue_behind_it():
    events, free_ms, rng = [], 0, random.Random(3)
    for n in range(1000):
        work_ms = 500 if n in (300, 700) else rng.uniform(8, 12)
        wait_ms = max(free_ms - 20 * n - 1, 0)
        free_ms = 20 * n + 1 + wait_ms + work_ms
        events += through_a(f"r{n}", 20 * n, work_ms, wait_ms)
    assert "work in a (run) takes up to 500 ms in 2 of 1,000 requests" in first_line(events)


def test_an_open_span_on_an_event_loop_holds_nobody_up():
    events = [
        work(name, 2 * n + at_ms, 5, "a", f"r{n}")
        for n in range(50)
        for name, at_ms in (("auth", 0), ("render", 35))
    ]
    assert "unexplained time in a (end of auth -> start of render)" in first_line(events)


@pytest.mark.parametrize(
    "events",
    [
        [{**work("handle", 0, 50, "a"), "tid": 1}, {**work("infer", 5, 40, "a"), "tid": 2}],
        [mark("call_start", 0, "front"), work("infer", 5, 40, "a"), mark("call_end", 50, "front")],
        between(
            0,
            50,
            *hop("front", "a", 0, 5),
            work("infer", 5, 40, "a"),
            work("reply", 47, 2, "front"),
        ),
    ],
    ids=["thread pool", "marks around a call", "no hop back"],
)
def test_waiting_does_not_hide_the_work_that_is_waited_for(events):
    assert max(path(events)) == (40, "work", "a", "infer")


def test_requests_that_hang_come_first():
    events = through_a("whole", 0, 5)
    for n in range(9):
        events += [
            mark("request_admission", n, "front", request=f"r{n}"),
            work("db", n, None, "a", f"r{n}"),
        ]
    assert first_line(events) == "9 of 10 requests are unfinished; 9 stand in a, inside db."
    assert first_line(events, "--request=r3") == "r3 is unfinished, and stands in a, inside db."


def test_incomplete_requests_are_counted_and_can_be_asked_about():
    events = through_a("whole", 0, 5) + through_a("r", 50, 7)[:-3]
    assert "1 request lacks its start or its end" in cli("why", write_events(events)).stdout
    assert "1 request lacks" in cli("why", "events.jsonl", "--format=csv").stderr
    assert path(events)[-1] == (7, "work", "a", "run")


def test_of_an_id_that_is_used_again_the_slowest_is_explained():
    events = through_a("r", 0, 5) + through_a("r", 50, 20) + through_a("r", 100, 5)
    assert [row[0] for row in path(events)] == [1, 20, 1]
    assert [row[0] for row in path(events, "--since=+90ms")] == [1, 5, 1]
    events = [line for n in range(60) for line in through_a("r", 100 * n, 5 + n)]
    assert view("why", write_events(events))[0]["examples"] == ["r"]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([event("tick", 0, request=None)], [], "Nothing here has a request id"),
        ([event("tick", 0)], [], "No time passes"),
        (AUDIO, ["--since=+1h"], "No request passes the filters"),
        (AUDIO, ["--from=terminal_response", "--to=speak"], "No request has both events"),
    ],
)
def test_with_nothing_to_explain_it_says_what_to_do(events, options, message):
    assert message in first_line(events, *options)
    assert view("why", "events.jsonl", *options) == []


def test_an_empty_trace_says_how_to_record():
    cli("record", "--", "true")
    assert cli("why", "trace.db").stdout.startswith("The trace is empty; record one with")


def test_names_cannot_steer_the_terminal():
    events = [work("\x1b[2Jrun", 0, 5 + 50 * n, "a", f"\x1b]0;{n}\x07") for n in range(3)]
    report = cli("why", write_events(events)).stdout
    assert "\\x1b[2Jrun" in report
    assert "\x1b" not in report


def tangle(rng, request):
    """Anything at all: ties, early and unmatched hops, open spans, parents that are elsewhere."""
    events = []
    for _ in range(rng.randrange(1, 25)):
        at_ms, stages = rng.randrange(30), rng.sample(sorted(PIDS), 2)
        name = rng.choice(["x_start", "x_end", "request_admission", "terminal_response", "m"])
        events += rng.choice(
            [
                [mark(name, at_ms, stages[0], request=request)],
                hop(
                    *stages,
                    at_ms,
                    at_ms + rng.randrange(-2, 9),
                    rng.choice([None, 0, 1]),
                    request=request,
                )[rng.randrange(4) == 0 :],
                [work("s", at_ms, rng.choice([None, 0, 3, 9]), stages[0], request)],
            ]
        )
    spans = [line for line in events if "span_id" in line]
    for line in spans:
        line["parent_id"] = rng.choice([None, *(other["span_id"] for other in spans)])
    return events


def test_the_parts_of_any_request_add_up_to_its_time():
    rng = random.Random(6)
    cli("import", write_events([line for n in range(1500) for line in tangle(rng, f"r{n}")]))
    for options in ([], ["--from=m"], ["--from=x_start", "--to=s"]):
        requests = view("requests", "trace.db", *options)
        whole_ms = sum(row["duration_ms"] for row in requests if row["complete"])
        assert sum(row["total_ms"] for row in view("why", "trace.db", *options)) == whole_ms > 0
    for row in view("requests", "trace.db", "--limit=12"):
        reached_ns = row["start_ns"]
        for part in view("why", "trace.db", "--request", row["request_id"], "--show=path"):
            assert part["start_ns"] == reached_ns >= START_NS - 2_000_000
            reached_ns += round(part["duration_ms"] * 1e6)
        assert reached_ns == row["start_ns"] + round(row["duration_ms"] * 1e6)

"""Intervals, hops and requests, in the views and in SQL."""

import random

import pairing_model
import pytest
from numpy import percentile
from product import cli, event, pick, rows, span, view, write_events

NAMES = sorted(
    {name for pair in pairing_model.FIXED_PAIRS for name in pair} | {"x_start", "x_end", "other"}
)


def random_events(seed):
    rng = random.Random(seed)
    names = NAMES + [*pairing_model.SENDS, *pairing_model.RECEIVES] * 3
    return [
        event(
            rng.choice(names),
            rng.randrange(400) / 4,  # with ties
            stage=rng.choice("ab"),
            request=rng.choice(["long"] * 8 + [None, f"r{rng.randrange(30)}"] * 4),
            pid=rng.randrange(1, 4),
            run=rng.choice(["one", "two"]),
            to_stage=rng.choice("ab"),
            from_stage=rng.choice("ab"),
            chunk_id=rng.choice([0, 1, "1", "last", -5]),
        )
        for _ in range(6000)
    ]


def durations(pairs):
    return [(b["timestamp_ns"] - a["timestamp_ns"]) / 1e6 for a, b in pairs if a and b]


def check_row(row, pairs):
    ms = durations(pairs)
    assert (row["count"], row["unmatched"]) == (len(ms), len(pairs) - len(ms))
    assert row["total_ms"] == pytest.approx(sum(ms))
    figures = [row[key] for key in ("avg_ms", "p50_ms", "p95_ms", "p99_ms", "max_ms")]
    expected = [sum(ms) / len(ms), *percentile(ms, [50, 95, 99, 100])] if ms else [None] * 5
    assert figures == pytest.approx(expected, abs=1e-6)


def whole_pairs(model):
    return sorted(
        (a["run_id"], a["request_id"], a["timestamp_ns"], b["timestamp_ns"], a["pid"], key[0])
        for key, pairs in model.items()
        for a, b in pairs
        if a and b
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_events_pair_as_the_model_says(seed):
    events = random_events(seed)
    cli("import", write_events(events[:2500], "first.jsonl"))
    cli("import", write_events(events[2500:], "second.jsonl"))
    report = view("report", "trace.db")
    intervals, hops = pairing_model.intervals(events), pairing_model.hops(events)

    assert sorted(pick(report["stage_breakdown"], "stage", "interval")) == sorted(intervals)
    for row in report["stage_breakdown"]:
        check_row(row, intervals[row["stage"], row["interval"]])
    assert sorted(pick(report["hop_breakdown"], "src", "dst", "kind")) == sorted(hops)
    for row in report["hop_breakdown"]:
        check_row(row, pairs := hops[row["src"], row["dst"], row["kind"]])
        assert row["early"] == sum(ms < 0 for ms in durations(pairs))

    query = "SELECT run_id, request_id, open_ns, close_ns, pid, stage FROM intervals"
    assert sorted(rows(query)) == whole_pairs(intervals)
    query = "SELECT run_id, request_id, sent_ns, received_ns, src_pid, src FROM hops"
    assert sorted(rows(query)) == whole_pairs(hops)

    events.sort(key=lambda line: line["timestamp_ns"])
    assert report["request_count"] == len(report["timelines"]) == 31
    for request, timeline in report["timelines"].items():
        times = [line.pop("t_rel_ms") for line in timeline]
        assert times == sorted(times)
        # Equal times keep the order of the files, within a run.
        assert sorted(timeline, key=lambda line: line["run_id"]) == sorted(
            (line for line in events if line["request_id"] == request),
            key=lambda line: line["run_id"],
        )


def test_a_closer_prefers_its_own_process():
    path = write_events(
        [
            event("enc_start", 0, pid=1),
            event("enc_start", 1, pid=2),
            event("enc_end", 5, pid=2),
            event("enc_end", 10, pid=3),
            event("enc_end", 11, pid=3),
        ]
    )
    assert pick(view("stages", path), "total_ms", "max_ms", "unmatched", "unopened") == [
        (14, 10, 0, 1)
    ]


def test_a_receive_that_is_stamped_first_is_an_early_hop():
    path = write_events(
        [
            event("stage_input_received", 1, stage="b", from_stage="a"),
            event("stage_hop_sent", 1.5, to_stage="b"),
        ]
    )
    assert pick(view("hops", path), "count", "total_ms", "early", "unmatched") == [(1, -0.5, 1, 0)]


@pytest.mark.parametrize(
    ("received", "count"), [("1", 1), (1.0, 1), ("01", 0), (1.5, 0), (None, 0)]
)
def test_chunk_ids_match_by_value(received, count):
    path = write_events(
        [
            event("stage_stream_chunk_sent", 0, to_stage="b", chunk_id=1),
            event("stage_stream_chunk_received", 3, stage="b", from_stage="a", chunk_id=received),
        ]
    )
    assert pick(view("hops", path), "count", "unmatched") == [(count, 2 - 2 * count)]


def test_a_submission_needs_no_send_but_may_have_one():
    received = {"stage": "b", "from_stage": "coordinator"}
    events = [event("stage_input_received", 2, **received), event("stage_input_received", 2)]
    assert view("hops", write_events(events)) == []
    events.append(event("stage_hop_sent", 0, stage="coordinator", to_stage="b"))
    assert pick(view("hops", write_events(events)), "total_ms", "unmatched") == [(2, 0)]


def test_only_start_and_end_make_a_row_without_ever_closing():
    path = write_events([event("stage_input_received", 0), event("x_start", 1)])
    assert pick(view("stages", path), "interval", "count", "p50_ms", "unmatched") == [
        ("x_start->x_end", 0, None, 1)
    ]


def test_pair_adds_intervals_and_doubles_none():
    path = write_events([event(name, ms) for ms, name in enumerate(["x_start", "t", "x_end", "t"])])
    pairs = ["--pair=x_start:x_end", "--pair=t:t", "--pair=x_start:t", "--pair=x_start:t"]
    assert sorted(pick(view("stages", path, *pairs), "interval", "count", "total_ms")) == [
        ("t->t", 1, 2),
        ("x_start->t", 1, 1),
        ("x_start->x_end", 1, 2),
    ]
    assert "--pair t:typo never closes" in cli("stages", path, "--pair=t:typo").stderr


def test_each_admission_begins_an_occurrence_and_the_incomplete_are_left_out():
    names = ["terminal_response", "request_admission", "terminal_response", "request_admission"]
    events = [event(name, ms) for name, ms in zip(names, [0, 10, 14, 20], strict=True)]
    events += [event("work", 50), span("tail", 12, 5, id=1, requests=["r"])]
    events += [event("request_admission", 0, run="plain"), event("work", 2, run="plain")]
    cli("import", write_events(events))
    expected = [
        ("run", 3, 30, False),
        ("run", 2, 4, True),
        ("plain", 1, 2, True),
        ("run", 1, 0, False),
    ]
    assert (
        pick(view("requests", "trace.db"), "run_id", "occurrence", "duration_ms", "complete")
        == expected
    )
    query = "SELECT run_id, occurrence, duration_ns / 1e6, complete FROM requests ORDER BY 3 DESC"
    assert rows(query) == expected
    assert pick([view("report", "trace.db")["end_to_end"]], "count", "max_ms", "incomplete") == [
        (2, 4, 2)
    ]


def test_a_request_that_returns_after_many_others_is_still_one_request():
    others = (event("m", 1, request=f"other-{n}") for n in range(340_000))
    cli("import", write_events([event("x_start", 0), *others, event("x_end", 9)]))
    assert rows("SELECT request_id, duration_ns FROM intervals") == [("r", 9_000_000)]
    assert pick(view("requests", "trace.db", "--limit=2"), "request_id") == [("r",), ("other-0",)]

"""Comparing two traces or runs: the rows, the verdicts and the gate."""

import csv
import io
import math
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest
from product import HOPTRACE, cli, event, pick, record, span, strict_json, view, write_events

RELAY = Path(__file__).with_name("relay.py")
FIGURES = ("p50", "p95", "avg")
GATE = ["--fail-over=10%"]
USUAL_MS = {"encode": 10, "hop": 2, "decode": 20, "tidy": 0.05}


def pipeline(seed, count=200, run="run", start_ms=0, change=lambda part, number, ms: ms, **usual):
    draw = random.Random(seed)
    lines = []
    for number in range(count):
        ms = {
            part: change(part, number, value * draw.lognormvariate(0, 0.05))
            for part, value in {**USUAL_MS, **usual}.items()
        }
        common = {"request": f"r{number}", "run": run}
        start = start_ms + 100 * number
        sent = start + ms["encode"]
        received = sent + ms["hop"]
        lines += [
            event("request_admission", start, **common),
            event("encoder_start", start, **common),
            event("encoder_end", sent, **common),
            event("stage_hop_sent", sent, to_stage="b", **common),
            event("stage_input_received", received, "b", pid=2, from_stage="a", **common),
        ]
        for part in sorted(ms.keys() - {"encode", "hop"}):
            spanning = {"id": len(lines), "requests": [f"r{number}"], "stage": "b", "run": run}
            lines.append(span(part, received, ms[part], pid=2, **spanning))
            received += ms[part]
        lines.append(event("terminal_response", received, **common))
    return lines


def sides(after, before=None):
    return write_events(before or pipeline(1), "a.jsonl"), write_events(after, "b.jsonl")


def verdicts(*words):
    return {row["name"]: row["verdict"] for row in view("diff", *words)}


def alarms(*words):
    return {name: what for name, what in verdicts(*words).items() if what not in ("noise", "minor")}


def test_the_figures_are_those_of_the_other_views():
    paths = sides(pipeline(2, count=150, decode=30))
    found = {row["name"]: row for row in view("diff", *paths)}
    for side, path in zip("ab", paths, strict=True):
        others = {
            "encoder_start->encoder_end": view("stages", path)[0],
            "payload to b": view("hops", path)[0],
            "decode": view("spans", path)[0],
        }
        for name, row in others.items():
            ours = pick([found[name]], f"count_{side}", *(f"{k}_{side}_ms" for k in FIGURES))
            assert ours == pick([row], "count", *(f"{key}_ms" for key in FIGURES))
    assert found["decode"]["p50_change_pct"] == pytest.approx(50, abs=3)
    table = list(csv.DictReader(io.StringIO(cli("diff", *paths, "--format=csv").stdout)))
    assert [(row["name"], row["verdict"]) for row in table] == pick(
        found.values(), "name", "verdict"
    )
    screen = cli("diff", *paths, "--limit=2").stdout
    assert screen.startswith("A is a.jsonl\nB is b.jsonl\nend to end: p50 went from ")
    assert "decode" in screen
    assert "tidy" not in screen


@pytest.mark.parametrize(
    ("slower", "name", "named"),
    [
        ({"encode": 12}, "encoder_start->encoder_end", "interval encoder_start->encoder_end in a"),
        ({"hop": 3}, "payload to b", "hop payload to b from a"),
        ({"decode": 23}, "decode", "span decode in b"),
    ],
)
def test_the_gate_names_a_regression_and_passes_its_repair(slower, name, named):
    a, b = sides(pipeline(2, **slower))
    result = cli("diff", a, b, "--fail-over=10%", "--format=json", status=1)
    assert result.stderr.startswith(f"hoptrace: slower by over 10%: {named}: p50 went from ")
    assert [row["name"] for row in strict_json(result.stdout) if row["over_limit"]] == [name]
    assert verdicts(a, b, "--fail-over=60%")[name] == "slower"
    assert verdicts(b, a, "--fail-over=10%")[name] == "faster"


def test_a_slower_tail_is_found_behind_an_equal_median():
    def stall(part, number, ms):
        return ms * (3 if part == "decode" and number % 8 == 0 else 1)

    paths = sides(pipeline(2, 600, change=stall))
    assert alarms(*paths) == {"end to end": "tail slower", "decode": "tail slower"}
    assert "decode in b: p95" in cli("diff", *paths, "--fail-over=10%", status=1).stderr


def test_a_real_change_that_does_not_matter_is_minor_unless_it_recurs():
    paths = sides(pipeline(2, 1000, tidy=0.1, decode=20.6), pipeline(1, 1000))
    found = verdicts(*paths, "--fail-over=10%")
    assert (found["tidy"], found["decode"]) == ("minor", "minor")
    assert "span decode" in cli("diff", *paths, "--fail-over=1%", status=1).stderr

    def repeated(lines):
        tidying = [line for line in lines if line["event_name"] == "tidy"]
        return lines + [{**line, "span_id": None} for line in tidying] * 20

    assert alarms(*sides(repeated(pipeline(2, tidy=0.1)), repeated(pipeline(1)))) == {
        "tidy": "slower"
    }


def test_warming_up_and_a_stall_neither_raise_nor_hide_an_alarm():
    def disturb(part, number, ms):
        return ms * (50 if number < 3 or 100 <= number < 104 else 1)

    assert not alarms(*sides(pipeline(2, change=disturb)))
    assert verdicts(*sides(pipeline(2, change=disturb, decode=25)))["decode"] == "slower"


def test_rows_that_one_side_lacks_are_listed_and_fail_nothing():
    paths = sides(pipeline(2, added=0.5), pipeline(1, removed=0.5))
    assert alarms(*paths, "--fail-over=10%") == {"added": "only in B", "removed": "only in A"}
    (added,) = (row for row in view("diff", *paths) if row["name"] == "added")
    assert pick([added], "count_a", "count_b", "p50_a_ms", "p50_change_pct") == [
        (0, 200, None, None)
    ]


def test_a_gate_with_too_few_samples_fails():
    paths = sides(pipeline(2, 4, decode=200))
    assert set(verdicts(*paths).values()) == {"too few"}
    assert "nothing to judge" in cli("diff", *paths, "--fail-over=10%", status=1).stderr
    assert "span decode" in cli("diff", *sides(pipeline(2, 5, decode=200)), *GATE, status=1).stderr


def test_two_runs_of_a_trace_compare_in_order_of_time_or_as_named():
    runs = pipeline(2, run="x,new", start_ms=1e6, decode=30) + pipeline(1, run="old")
    path = write_events(runs)
    assert verdicts(path)["decode"] == "slower"
    assert cli("diff", path).stdout.startswith(f"A is {path}, run old\nB is {path}, run x,new\n")
    assert verdicts(path, "--runs=x,new,old")["decode"] == "faster"
    other = write_events(runs + pipeline(3, run="third"), "three.jsonl")
    assert "has 3 runs; choose two with --runs" in cli("diff", other, status=2).stderr
    assert not alarms(path, other, "--runs=old,third")
    assert not alarms(path, other, "--run=old")
    assert "there is no run 'none'" in cli("diff", other, "--runs=old,none", status=1).stderr
    assert "a comma between" in cli("diff", other, "--runs=old", status=2).stderr


def test_from_and_to_say_what_end_to_end_means():
    paths = sides(pipeline(2, decode=30))
    first = view("diff", *paths, "--from=encoder_end", "--to=stage_input_received[stage=b]")[0]
    assert first["name"] == "encoder_end->stage_input_received[stage=b]"
    assert (first["verdict"], first["p50_b_ms"]) == ("noise", pytest.approx(2, rel=0.03))
    assert "a.jsonl: --to: no event" in cli("diff", *paths, "--to=none", status=1).stderr


def test_filters_groups_and_pairs_apply_to_both_sides():
    paths = sides(pipeline(2, change=lambda part, number, ms: ms * (2 if number < 50 else 1)))
    assert not alarms(*paths, "--since=+5s")
    assert verdicts(*paths, "--until=+4s")["decode"] == "slower"
    assert "decode" not in verdicts(*paths, "--stage=a")
    assert "encoder_end->terminal_response" in verdicts(
        *paths, "--pair=encoder_end:terminal_response"
    )
    assert ("decode", 2) in pick(view("diff", *paths, "--by=pid"), "name", "pid")


def test_what_is_left_out_is_said_with_its_side():
    a, b = sides(pipeline(2)[:-1])
    with Path(b).open("a", encoding="utf-8") as file:
        file.write("junk\n")
    messages = cli("diff", a, b).stderr
    assert "b.jsonl: 1 of 200 requests is not complete" in messages
    assert "b.jsonl: skipped 1 bad line" in messages
    idle = write_events([event("tick", 0, request=None)], "idle.jsonl")
    assert "idle.jsonl: no finished request" in cli("diff", a, idle, status=1).stderr
    assert "give a second source" in cli("diff", a, status=2).stderr
    assert "would overwrite" in cli("diff", a, b, "--out", b, status=1).stderr


def test_names_stay_text_on_a_terminal():
    name = "\x1b[2Jx"
    result = cli(
        "diff", *sides(pipeline(2, **{name: 9}), pipeline(1, **{name: 3})), *GATE, status=1
    )
    assert "[2Jx" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr


def trips(seed, route, offset_ms=0, least_ms=5):
    """Each stage has a host of its name, and b's clock is ahead."""
    draw, lines = random.Random(seed), []
    for number in range(100):
        at, request = 100 * number, f"r{number}"
        lines.append(event("request_admission", at, route[0], request))
        for source, target in pairwise(route):
            lines.append(event("stage_hop_sent", at, source, request, to_stage=target))
            at += least_ms + draw.random() / 10
            lines.append(event("stage_input_received", at, target, request, from_stage=source))
        lines.append(event("terminal_response", at, route[-1], request))
    for line in lines:
        line["timestamp_ns"] += offset_ms * 10**6 * (line["stage"] == "b")
        line["host"] = line["stage"]
    return lines


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_time_between_hosts_is_no_surer_than_their_clocks(is_merged):
    paths = sides(trips(2, "aba", offset_ms=4), trips(1, "aba"))
    if is_merged:
        for path in paths:
            cli("merge", path, "-o", f"{path}.db")
        paths = [f"{path}.db" for path in paths]
    assert alarms(*paths, "--no-align") == {"payload to b": "slower", "payload to a": "faster"}
    assert not alarms(*paths, *GATE)
    assert not alarms(*paths, "--to=stage_input_received[stage=b]", *GATE)


def test_a_round_trip_needs_no_clocks_and_a_hop_only_those_of_its_ends():
    far = [{**line, "request_id": f"far-{line['request_id']}"} for line in trips(3, "aza", 0, 40)]
    rows = view("diff", *sides(trips(2, "aba", least_ms=1) + far, trips(1, "aba", 0, 1) + far))
    noise = {row["name"]: row["p50_noise_pct"] * row["p50_a_ms"] / 100 for row in rows}
    assert noise["payload to b"] == pytest.approx(2 * 1, rel=0.1)
    assert noise["payload to z"] == pytest.approx(2 * 40, rel=0.1)
    paths = sides(trips(2, "aba", least_ms=6), trips(1, "aba"))
    assert alarms(*paths) == {"end to end": "slower"}


def test_clocks_with_only_a_bound_fail_no_gate_unless_they_are_trusted():
    def with_work(lines):
        return lines + [{**span("work", n, 1, id=None), "host": "a"} for n in range(20)]

    one_way = trips(2, "ab", offset_ms=4), trips(1, "ab")
    assert "nothing to judge" in cli("diff", *sides(*one_way), *GATE, status=1).stderr
    paths = sides(*map(with_work, one_way))
    assert alarms(*paths) == {"end to end": "unclear", "payload to b": "unclear"}
    assert [row["p50_noise_pct"] for row in view("diff", *paths)] == [None, None, 0]
    assert "not aligned; --no-align trusts them" in cli("diff", *paths, *GATE).stderr
    assert "10%: end to end" in cli("diff", *paths, *GATE, "--no-align", status=1).stderr


def wandering(draw, count, memory, spread):
    level = draw.gauss(0, spread)
    for _ in range(count):
        level = memory * level + draw.gauss(0, spread * math.sqrt(1 - memory**2))
        yield math.exp(level + draw.gauss(0, 0.1))


def burst(draw, count):
    first, length = draw.randrange(count), draw.randrange(count * 2 // 5)
    for number in range(count):
        yield draw.lognormvariate(0, 0.1) * (3 if 0 <= number - first < length else 1)


def offset(draw, count):
    level = draw.gauss(0, 0.02)
    return (draw.lognormvariate(level, 0.02) for _ in range(count))


# With the least share of runs in which a doubling must fail the gate.
WORKLOADS = {
    "independent": (lambda draw, n: (draw.lognormvariate(0, 0.3) for _ in range(n)), 1),
    "heavy tail": (lambda draw, n: (draw.paretovariate(1.2) for _ in range(n)), 0.9),
    "two modes": (
        lambda draw, n: (draw.choice([1, 3]) * draw.gauss(1, 0.1) for _ in range(n)),
        0.9,
    ),
    "correlated": (lambda draw, n: wandering(draw, n, 0.9, 0.3), 0.7),
    "drifting": (lambda draw, n: wandering(draw, n, 0.995, 0.1), 0.9),
    "burst of load": (burst, 0.4),
    "steady offset": (offset, 1),
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_false_alarms_are_rare_and_a_doubling_is_not_missed(workload):
    durations, least_power = WORKLOADS[workload]
    draw, count, runs = random.Random(workload), 300, 12
    write_events(
        span("step", 10 * number, factor * ms, id=None, run=f"{run}x{factor}")
        for run in range(runs)
        for factor in (1, 2)
        for number, ms in enumerate(durations(draw, count))
    )
    cli("import", "events.jsonl")

    def fails(a, b):
        words = [HOPTRACE, "diff", "trace.db", f"--runs={a},{b}", *GATE]
        result = subprocess.run(words, capture_output=True, text=True, check=False)
        assert result.returncode == ("slower by over" in result.stderr), result.stderr
        return result.returncode

    pairs = [(a, (a + step) % runs) for a in range(runs) for step in (1, 5)]
    same = [fails(f"{a}x{factor}", f"{b}x{factor}") for a, b in pairs for factor in (1, 2)]
    assert sum(same) <= 0.05 * len(same)
    assert sum(fails(f"{a}x1", f"{a}x2") for a in range(runs)) >= least_power * runs


def test_real_runs_on_a_loaded_machine_raise_an_alarm_only_for_a_planted_regression(start):
    for _ in range(2):
        start("sh", "-c", "while :; do :; done")
    # At the same time, since load that comes or goes between runs is a real difference.
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(record, sys.executable, RELAY, 60, talker_ms, options=["-o", name])
            for name, talker_ms in (("first.db", 20), ("second.db", 20), ("planted.db", 80))
        ]
    for run in runs:
        run.result()
    cli("diff", "first.db", "second.db", *GATE)
    cli("diff", "second.db", "first.db", *GATE)
    messages = cli("diff", "first.db", "planted.db", *GATE, status=1).stderr
    assert "slower by over 10%: span work in talker" in messages
    assert "span work in thinker" not in messages

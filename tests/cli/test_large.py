"""Views of more rows than they keep in one piece give what a plain computation gives."""

import random
import statistics

import pytest
from product import cli, column, event, pick, rows, span, view, write_events


@pytest.fixture
def durations_ms():
    """Of requests with long ids, enough to be sorted in several runs, and with many ties."""
    rng = random.Random(3)
    found = {f"{number:0200}": rng.randrange(1, 500) for number in range(40_000)}
    lines = [
        line
        for number, (request, ms) in enumerate(found.items())
        for line in (
            event("work_start", -(number // 3), request=request),
            event("work_end", -(number // 3) + ms, request=request),
        )
    ]
    cli("import", write_events(lines), "-o", "trace.db")
    return found


def test_rankings_and_percentiles_of_many_requests_are_exact(durations_ms):
    ranked = sorted(durations_ms, key=lambda name: (-durations_ms[name], -(int(name) // 3), name))
    assert [row["request_id"] for row in view("requests", "trace.db")] == ranked
    for limit in (1, 7, 5000):
        found = view("requests", "trace.db", "--limit", limit)
        assert [row["request_id"] for row in found] == ranked[:limit]

    cuts = statistics.quantiles(durations_ms.values(), n=100, method="inclusive")
    (stage,) = view("stages", "trace.db")
    assert pick([stage], "count", "total_ms") == [(len(ranked), sum(durations_ms.values()))]
    assert [stage[f"p{n}_ms"] for n in (50, 95, 99)] == pytest.approx(
        [cuts[49], cuts[94], cuts[98]]
    )
    compared = pick(view("diff", "trace.db", "trace.db"), "count_a", "p50_a_ms", "p95_b_ms")
    assert compared == [(len(ranked), stage["p50_ms"], stage["p95_ms"])] * 2

    ordered = sorted(durations_ms.values())
    (part,) = view("why", "trace.db")
    assert part["slow_ms"] == pytest.approx(statistics.mean(ordered[38_000:]), abs=1e-5)
    assert part["median_ms"] == pytest.approx(statistics.mean(ordered[15_999:24_001]), abs=1e-5)


def test_why_follows_a_request_through_many_processes():
    processes = 20_000
    lines = [
        line
        for pid in range(1, processes + 1)
        for line in (
            event(
                "stage_input_received", 3 * pid, stage=f"s{pid}", pid=pid, from_stage=f"s{pid - 1}"
            ),
            event("stage_complete", 3 * pid + 2, stage=f"s{pid}", pid=pid),
        )
    ]
    path = view("why", write_events(lines), "--request", "r", "--show", "path")
    assert (
        pick(path, "kind", "pid", "duration_ms")
        == [
            step
            for pid in range(1, processes + 1)
            for step in (("transfer", pid, 1), ("work", pid, 2))
        ][1:]
    )


def test_gpu_work_finds_its_frame_when_frames_were_stored_out_of_order():
    numbers = random.Random(5).sample(range(300), 300)
    lines = [
        line
        for place, n in enumerate(numbers)
        for line in (
            span("frame", 1000 * n, 2, id=4 * place + 1, index=n),
            span("model", 1000 * n, 1, id=4 * place + 2, parent=4 * place + 1),
            span("layer", 1000 * n, 1, id=4 * place + 3, parent=4 * place + 2),
            span(
                "kernel", 1000 * n + 3, n, id=4 * place + 4, parent=4 * place + 3, device="cuda:0"
            ),
        )
    ]
    found = view("frames", write_events(lines), "--show", "frames")
    totals = [row for row in found if row["phase"] == "total"]
    assert pick(totals, "frame", "duration_ms") == [(n, 3 + n) for n in range(300)]


def test_whole_scans_go_in_the_order_of_storing_and_one_request_is_looked_up():
    """The order of random ids would miss the cache on every request of a large trace."""
    names = [f"r{number}" for number in random.Random(1).sample(range(50), 50)]
    steps = (
        ("stage_hop_sent", "to_stage"),
        ("stage_input_received", "from_stage"),
        ("stage_complete", "k"),
    )
    lines = [
        event(name, 3 * place + step, request=request, **{key: "a"})
        for place, request in enumerate(names)
        for step, (name, key) in enumerate(steps)
    ]
    cli("import", write_events(lines), "-o", "trace.db")
    cli("merge", "trace.db", "-o", "copy.db")
    for table in ("events", "requests", "intervals", "hops"):
        query = f"SELECT request_id FROM {table}"
        for trace in ("trace.db", "copy.db"):
            assert list(dict.fromkeys(column(query, trace=trace))) == names
        plan = rows(f"EXPLAIN QUERY PLAN {query} WHERE request_id = 'r1'")
        assert "name=?)" in plan[0][-1]

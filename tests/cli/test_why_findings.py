"""Which finding `why` puts first, among many requests."""

from product import cli, pick, view, write_events
from why_events import first_line, mark, through_a


def hundred(slow_ms, is_slow=lambda number: number % 20 == 7, **more):
    return [
        line
        for number in range(100)
        for line in (
            through_a(f"r{number}", number * 1000, slow_ms + number / 100, **more)
            if is_slow(number)
            else through_a(f"r{number}", number * 1000, 10)
        )
    ]


def test_the_slowest_are_set_against_the_median_with_examples():
    (row,) = view("why", write_events(hundred(30)), "--show=slow")
    assert pick([row], "name", "median_ms", "slow_ms", "examples") == [
        ("run", 10, 30.47, ["r87", "r67", "r47"])
    ]
    assert first_line(hundred(30)).startswith("The slowest 5 % spend 20.5 ms more on work in a")
    assert first_line(hundred(12)).startswith("Most of the time is work in a (run): 84 %")
    assert "takes up to 501 ms in 5 of 100 requests" in first_line(hundred(500))
    assert first_line(hundred(30), "--request=r7").startswith(
        "r7 took 32.1 ms, where the median is 12.0 ms. The difference is above all work in a (run)"
    )


def test_a_process_is_blamed_only_if_it_is_slow_as_a_rule():
    assert "One process of a is slow (pid 9)" in first_line(hundred(30, lambda n: n % 2, pid=9))
    events = hundred(9.5, lambda n: n % 2, pid=9) + through_a("once", -5000, 3000, pid=9)
    assert "One process" not in cli("why", write_events(events)).stdout


def test_a_slow_process_is_weighed_by_what_it_costs_and_only_against_its_run():
    assert "(pid 9)" in first_line(hundred(400, lambda n: n in (3, 50), pid=9))
    two = hundred(60, lambda n: n % 4 == 0, pid=9)
    two += [line for n in range(25) for line in through_a(f"s{n}", -1000 * n - 500, 59, pid=8)]
    assert first_line(two).startswith("2 processes of a are slow (above all pid 9)")
    minor = hundred(16, lambda n: n < 5, pid=9) + through_a("stalled", -9000, 2000)
    assert first_line(minor).startswith("Rare stalls")
    runs = hundred(10) + [{**line, "run_id": "later"} for line in hundred(30, lambda n: True)]
    report = cli("why", write_events(runs)).stdout
    assert "process of" not in report
    assert "`hoptrace diff` compares two" in report


def test_gauges_and_pools_that_were_unusual_are_named_and_others_are_not():
    events = hundred(30)
    for number in range(100):
        is_slow, at_ms = number % 20 == 7, number * 1000 - 1
        for name, value in (("depth", 9 if is_slow else 1), ("noise", 50 + number % 3)):
            events.append({**mark(name, at_ms, "a", request=None), "type": "gauge", "value": value})
        free = 2 if is_slow else 60
        events.append(
            mark("pool", at_ms, "a", request=None, pool="full", capacity=100, available=free)
        )
    found = view("why", write_events(events), "--show=gauges")
    assert {row["name"]: row["unusual"] for row in found} == {
        "depth": True,
        "full pool usage": True,
        "noise": False,
    }
    report = cli("why", "events.jsonl").stdout
    assert "depth in a (pid 2) was 9, against 1 " in report
    assert "full pool usage in a (pid 2) was 0.98, against 0.4 " in report

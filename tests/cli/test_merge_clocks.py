"""Aligning clocks, on simulated hosts whose true times are known."""

import contextlib
import random
import sqlite3
import statistics
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest
from product import (
    START_NS,
    cli,
    event,
    exported,
    pick,
    record,
    record_python,
    rows,
    span,
    value,
    view,
    write_events,
)

US, MS, S = 10**3, 10**6, 10**9


@dataclass
class Clock:
    offset_ns: int = 0
    ppm: float = 0
    step: tuple = (0, 0)  # at, by

    def read(self, true_ns):
        stepped = self.step[1] if true_ns > self.step[0] else 0
        return START_NS + true_ns + self.offset_ns + round(true_ns * self.ppm / 1e6) + stepped


class Fleet:
    """Each host runs one stage of its own name, and all use the same pid."""

    def __init__(self, seed=1, **clocks):
        self.random = random.Random(seed)
        self.clocks = clocks
        self.lines = {host: [] for host in clocks}
        self.latencies = {}
        self.requests = 0

    def note(self, host, name, true_ns, request, **metadata):
        line = event(name, 0, host, request, true_ns=true_ns, **metadata)
        line.update(timestamp_ns=self.clocks[host].read(true_ns), host=host)
        self.lines[host].append(line)

    def serve(self, route, count=300, seconds=60, least_ns=None, late=lambda: 0, start_ns=0):
        for number in range(count):
            self.requests += 1
            request, now = f"r{self.requests}", start_ns + number * seconds * S // count
            self.note(route[0], "request_admission", now, request)
            for hop in pairwise(route):
                now += self.random.randrange(200 * US, 2 * MS)
                self.note(hop[0], "stage_hop_sent", now + late(), request, to_stage=hop[1])
                latency = (least_ns or {}).get(hop, 100 * US)
                latency += round(self.random.expovariate(1 / (300 * US)))
                self.latencies.setdefault(hop, []).append(latency)
                now += latency
                self.note(hop[1], "stage_input_received", now, request, from_stage=hop[0])
            self.note(route[-1], "terminal_response", now + 10 * US, request)
        return self

    def files(self):
        return [write_events(lines, f"{host}.jsonl") for host, lines in self.lines.items()]

    def traces(self):
        for host, path in zip(self.lines, self.files(), strict=True):
            cli("import", path, "-o", f"{host}.db")
        return [f"{host}.db" for host in self.lines]

    def merge(self, *options):
        return cli("merge", *self.files(), *options).stderr

    def worst_errors_ns(self, reference):
        """How far each host's stored stamps are from what the reference's clock read then."""
        worst = dict.fromkeys(self.clocks, 0)
        query = "SELECT host, timestamp_ns, json_extract(metadata, '$.true_ns') FROM events"
        for host, stamp, true_ns in rows(query):
            worst[host] = max(worst[host], abs(stamp - self.clocks[reference].read(true_ns)))
        return worst

    def round_trip_ns(self, route):
        return sum(min(self.latencies[hop]) for hop in pairwise(route))

    def worst_median_ns(self, *sources):
        found = view("hops", *(sources or ["trace.db"]))
        assert {(row["src"], row["dst"]) for row in found} == set(self.latencies)
        return max(
            abs(row["p50_ms"] * MS - statistics.median(self.latencies[row["src"], row["dst"]]))
            for row in found
        )


def clocks():
    with contextlib.closing(sqlite3.connect("trace.db")) as connection:
        connection.row_factory = sqlite3.Row
        return {row["host"]: row for row in connection.execute("SELECT * FROM clocks")}


def three_hosts(seed=1):
    return Fleet(seed, a=Clock(), b=Clock(2 * S, 50), c=Clock(-2 * S, -50))


def assert_within_bounds(fleet, bound="error_ns"):
    worst = fleet.worst_errors_ns("a")
    assert worst.pop("a") == 0
    found = clocks()
    for host, error_ns in worst.items():
        assert (found[host]["status"], found[host]["reference"]) == ("aligned", "a")
        assert error_ns <= found[host][bound]


@pytest.mark.parametrize("route", ["abca", "abcba", "abaca"])
@pytest.mark.parametrize("seed", range(3))
def test_planted_offsets_and_drift_are_found_within_the_stated_bound(route, seed):
    draw = random.Random(seed)
    others = {host: Clock(draw.randint(-2 * S, 2 * S), draw.uniform(-50, 50)) for host in "bc"}
    fleet = Fleet(seed, a=Clock(), **others) if seed else three_hosts()
    lopsided = {hop: draw.randrange(20 * US, 400 * US) for hop in pairwise(route)}
    fleet.serve(route, least_ns=lopsided).merge()
    assert_within_bounds(fleet)
    assert_within_bounds(fleet, "tight_error_ns")
    trips = {"abca": ["abca"], "abcba": ["aba", "bcb"], "abaca": ["aba", "aca"]}[route]
    assert fleet.worst_median_ns() < min(map(fleet.round_trip_ns, trips))
    assert value("SELECT count(*) FROM hops WHERE duration_ns < 0") == 0
    for host, row in clocks().items():
        truth = fleet.clocks[host]
        assert row["drift_ppm"] == pytest.approx(truth.ppm, abs=5)
        true_offset = (
            truth.offset_ns + (row["at_ns"] - START_NS - truth.offset_ns) * truth.ppm / 1e6
        )
        assert abs(row["offset_ns"] - true_offset) <= (row["error_ns"] or 0)
        assert (row["tight_error_ns"] or 0) < 1.5 * fleet.round_trip_ns(route)


@pytest.mark.parametrize(
    ("count", "seconds", "offset_ns"),
    [(1, 1, S), (2, 100, S), (300, 86400, -2 * S), (300, 60, 5 * S - START_NS)],
    ids=["one trip", "two trips", "a day", "a clock that was never set"],
)
def test_the_bound_holds_at_the_extremes(count, seconds, offset_ns):
    fleet = Fleet(a=Clock(), b=Clock(offset_ns, 50)).serve("aba", count, seconds)
    fleet.merge()
    assert_within_bounds(fleet, "tight_error_ns")
    assert fleet.worst_median_ns() < fleet.round_trip_ns("aba")


def test_neighbours_agree_however_far_the_reference_is():
    fleet = three_hosts().serve("abcbcba", least_ns={("a", "b"): 80 * MS, ("b", "a"): 20 * MS})
    fleet.merge()
    assert_within_bounds(fleet)
    for latency_ns in (row[0] for row in rows("SELECT duration_ns FROM hops WHERE dst = 'c'")):
        assert latency_ns > 0
    medians = {(row["src"], row["dst"]): row["p50_ms"] * MS for row in view("hops", "trace.db")}
    truth = statistics.median(fleet.latencies["b", "c"])
    assert abs(medians["b", "c"] - truth) < fleet.round_trip_ns("bcb")


def test_forty_hosts_in_one_ring_are_aligned():
    draw = random.Random(2)
    others = {f"h{n}": Clock(draw.randint(-2 * S, 2 * S), draw.uniform(-50, 50)) for n in range(39)}
    fleet = Fleet(a=Clock(), **others).serve(["a", *others, "a"], count=60)
    fleet.merge()
    assert_within_bounds(fleet, "tight_error_ns")
    assert fleet.worst_median_ns() < fleet.round_trip_ns(["a", *others, "a"])


@pytest.mark.parametrize("share", [0.003, 0.05, 0.3])
def test_sends_that_are_stamped_late_bend_neither_the_estimate_nor_the_bound(share):
    fleet = three_hosts()
    draw = random.Random(3)
    fleet.serve("abca", 1000, late=lambda: draw.randrange(8 * MS) if draw.random() < share else 0)
    fleet.merge()
    assert_within_bounds(fleet)
    assert max(fleet.worst_errors_ns("a").values()) < fleet.round_trip_ns("abca")
    assert clocks()["b"]["tight_error_ns"] is None
    assert value("SELECT count(*) FROM hops WHERE duration_ns < 0") > 0


def test_the_bound_holds_where_no_hop_betrays_that_one_host_always_stamps_late():
    fleet = Fleet(a=Clock(), b=Clock(S)).serve("aba", least_ns={("b", "a"): 3 * MS})
    for line in fleet.lines["a"]:
        line["timestamp_ns"] += 3 * MS * (line["event_name"] == "stage_hop_sent")
    fleet.merge()
    found = clocks()["b"]
    assert found["tight_error_ns"] < fleet.worst_errors_ns("a")["b"] <= found["error_ns"]


def test_the_bound_holds_when_other_requests_run_between_a_send_and_its_stamp():
    fleet = Fleet(a=Clock(), b=Clock(S))
    for start_ns in (4 * MS, 0):
        fleet.serve("aba", 50, least_ns={("b", "a"): 30 * MS}, start_ns=start_ns)
    for line in fleet.lines["a"]:
        line["timestamp_ns"] += 5 * MS * (line["event_name"] == "stage_hop_sent")
    fleet.merge()
    assert fleet.worst_errors_ns("a")["b"] <= clocks()["b"]["error_ns"]


def test_the_bound_holds_when_an_answer_comes_before_its_send_is_stamped():
    fleet = Fleet(a=Clock(), b=Clock(S)).serve("aba", least_ns={("b", "a"): 30 * MS})
    for send, _, response in zip(*(fleet.lines["a"][n::4] for n in (1, 2, 3)), strict=True):
        send["timestamp_ns"] = response["timestamp_ns"] - 1
    fleet.merge()
    assert fleet.worst_errors_ns("a")["b"] <= clocks()["b"]["error_ns"]


def test_lost_sends_of_a_reused_id_do_not_mislead():
    fleet = Fleet(a=Clock(), b=Clock(-2 * S, 30)).serve("aba")
    for lines in fleet.lines.values():
        for line in lines:
            line["request_id"] = f"id{int(line['request_id'][1:]) // 3}"
    sends = [line for line in fleet.lines["a"] if line["event_name"] == "stage_hop_sent"]
    for line in sends[2::30]:
        fleet.lines["a"].remove(line)
    fleet.merge()
    assert_within_bounds(fleet, "tight_error_ns")
    assert value("SELECT count(*) FROM hops WHERE dst = 'b'") == 290


def test_a_send_that_every_rank_receives_aligns_each():
    fleet = three_hosts().serve("aba").serve("aca")
    for line in fleet.lines["c"]:
        line["stage"] = "b"
    for line in fleet.lines["a"]:
        for key in ("to_stage", "from_stage"):
            if key in line["metadata"]:
                line["metadata"][key] = "b"
    for line in [line for line in fleet.lines["c"] if "from_stage" in line["metadata"]]:
        true_ns = line["metadata"]["true_ns"]
        fleet.note("b", line["event_name"], true_ns, line["request_id"], from_stage="a")
    fleet.merge()
    assert_within_bounds(fleet, "tight_error_ns")


def test_an_admission_stands_for_the_send_that_a_coordinator_leaves_out():
    fleet = three_hosts().serve("abca", seconds=1)
    fleet.lines["a"] = [line for line in fleet.lines["a"] if "to_stage" not in line["metadata"]]
    assert "only a bound" not in fleet.merge()
    assert_within_bounds(fleet, "tight_error_ns")


def test_few_hops_with_late_stamps_and_drift_lead_no_estimate_astray():
    draw = random.Random(5)
    others = {f"h{n}": Clock(draw.randint(-2 * S, 2 * S), draw.uniform(-50, 50)) for n in range(99)}
    fleet = Fleet(a=Clock(), **others)
    for host in others:
        fleet.serve(["a", host, "a"], 30, late=lambda: draw.choice([0] * 9 + [8 * MS]))
    fleet.merge()
    assert_within_bounds(fleet)
    assert statistics.median(fleet.worst_errors_ns("a").values()) < 300 * US


def test_clocks_that_no_hop_contradicts_are_left_alone():
    fleet = Fleet(a=Clock(), b=Clock(30 * US)).serve("aba", least_ns={("a", "b"): 5 * MS})
    assert "corrected" not in fleet.merge()
    assert pick([clocks()["b"]], "status", "offset_ns", "drift_ppm") == [("aligned", 0, 0)]
    assert_within_bounds(fleet, "tight_error_ns")


@pytest.mark.parametrize("offset_ns", [2 * S, -2 * S])
@pytest.mark.parametrize("from_reference", [True, False])
def test_traffic_one_way_gives_only_a_bound(offset_ns, from_reference):
    fleet = Fleet(a=Clock(), b=Clock(offset_ns)).serve("ab" if from_reference else "ba")
    fleet.serve("a", count=400)
    assert "only a bound is known" in fleet.merge()
    assert "only a bound is known" in cli("hops", "trace.db").stderr
    found = clocks()["b"]
    assert pick([found], "status", "reference", "error_ns") == [("bounded", "a", None)]
    if from_reference:
        assert found["min_offset_ns"] is None
        assert 0 <= found["max_offset_ns"] - offset_ns < 2 * MS
    else:
        assert found["max_offset_ns"] is None
        assert 0 <= offset_ns - found["min_offset_ns"] < 2 * MS
    least = value("SELECT min(duration_ns) FROM hops")
    assert least > 2 * S if from_reference == (offset_ns > 0) else least == 0


def test_a_few_early_hops_one_way_move_nothing():
    draw = random.Random(4)
    fleet = Fleet(a=Clock(), b=Clock()).serve("ab", late=lambda: draw.choice([0] * 9 + [5 * MS]))
    assert "left as they are" in fleet.merge()
    assert fleet.worst_errors_ns("a") == {"a": 0, "b": 0}


def test_hosts_beyond_a_one_way_link_are_aligned_with_each_other():
    fleet = Fleet(a=Clock(), b=Clock(-S), c=Clock(2 * S, 50)).serve("abcb")
    fleet.merge()
    assert pick(clocks().values(), "host", "status", "reference") == [
        ("a", "reference", None),
        ("b", "bounded", "a"),
        ("c", "aligned", "b"),
    ]
    assert value("SELECT min(duration_ns) FROM hops") == 0
    assert fleet.worst_median_ns() < fleet.round_trip_ns("bcb")


def test_hosts_without_hops_between_them_are_said_to_be_unaligned():
    fleet = Fleet(**{host: Clock(n * S) for n, host in enumerate("abcde")})
    messages = fleet.serve("aba").serve("cdc").serve("e").merge()
    assert "host e: unaligned" in messages
    assert "no hops lead from host a to c" in messages
    assert [row["status"] for row in clocks().values()] == [
        *["reference", "aligned"] * 2,
        "unaligned",
    ]


def test_hosts_that_share_no_run_are_told_how_to():
    fleet = Fleet(a=Clock(), b=Clock(S)).serve("aba", 5)
    for line in fleet.lines["b"]:
        line["run_id"] = "another"
    assert "record with the same --run" in fleet.merge()
    assert value("SELECT count(*) FROM hops") == 0


def test_equal_hops_around_a_ring_share_the_round_trip_equally():
    fleet = Fleet(**{host: Clock(n * S // 3, 10 * n) for n, host in enumerate("abcdef")})
    fleet.serve("abcdefa").merge()
    assert_within_bounds(fleet, "tight_error_ns")
    assert fleet.worst_median_ns() < 20 * US


def test_a_stepped_clock_gets_no_bound_and_spoils_no_other():
    fleet = Fleet(a=Clock(), b=Clock(S, step=(30 * S, 200 * MS)), c=Clock(-S, 50)).serve("abaca")
    assert "host b: no steady clocks explain the hops" in fleet.merge()
    assert fleet.worst_errors_ns("a")["c"] <= clocks()["c"]["tight_error_ns"] < 300 * US
    assert pick([clocks()["b"]], "status", "error_ns") == [("inconsistent", None)]
    assert fleet.worst_errors_ns("a")["b"] < 200 * MS


def with_spans_and_gauges(fleet):
    for host, lines in fleet.lines.items():
        for number, line in enumerate(lines[:200]):
            base = {"timestamp_ns": line["timestamp_ns"] + number, "host": host}
            lines.append({**span("work", 0, 7.000001 * number, id=number + 1), **base})
            lines.append({**event("depth", 0, host, None), "type": "gauge", "value": 1, **base})
        # Under drift, some of these neighbours must share an aligned stamp.
        first_ns = lines[0]["timestamp_ns"]
        for number in range(2500):
            lines.append({**event("tick", 0, n=number), "host": host})
            lines[-1]["timestamp_ns"] = first_ns + number
    return fleet


def test_every_way_of_reading_gives_the_same_times():
    fleet = three_hosts().serve("abca")
    traces = fleet.traces()
    cli("merge", *traces)
    one_file = write_events([line for lines in fleet.lines.values() for line in lines])
    cli("import", one_file, "-o", "imported.db")
    expected = view("hops", "trace.db")
    for sources in (traces, traces[::-1], fleet.files(), [one_file], ["imported.db"]):
        assert view("hops", *sources) == expected
    query = "SELECT src, sum(duration_ns) AS ns, min(sent_ns) AS at FROM hops GROUP BY 1"
    assert pick(view("sql", *traces, query), "src", "ns", "at") == rows(query)
    assert {row["src"]: round(row["total_ms"] * MS) for row in expected} == {
        src: ns for src, ns, _ in rows(query)
    }
    assert value("SELECT max(duration_ns) FROM requests") < 20 * MS
    assert value("SELECT max(started_ns) - min(started_ns) FROM processes") < 20 * MS
    assert value("SELECT max(ended_ns) - min(ended_ns) FROM runs") < 20 * MS
    assert len(view("requests", "trace.db", "--until", "+1.1s")) == 6
    shown = view("info", "trace.db")["clocks"]
    assert [round(row["offset_ms"] * MS) for row in shown] == [
        row["offset_ns"] for row in clocks().values()
    ]
    assert "drift_ppm" in cli("info", *traces).stdout
    assert view("sql", "trace.db", "--run=none", "SELECT * FROM clocks") == []


def test_raw_stamps_come_back_to_the_nanosecond():
    fleet = Fleet(a=Clock(), b=Clock(2 * S, 900), c=Clock(-2 * S, -900)).serve("abca")
    traces = with_spans_and_gauges(fleet).traces()
    cli("merge", *traces)
    ticks = "SELECT count(DISTINCT timestamp_ns) FROM events WHERE event_name = 'tick' AND host = ?"
    assert value(ticks, "b") < 2500
    assert value("SELECT max(start_ns) - min(start_ns) FROM spans WHERE duration_ns = 0") < 20 * MS
    assert exported("trace.db", "--no-align") == exported(*traces, "--no-align")
    for query in ("SELECT * FROM processes", "SELECT * FROM runs", "SELECT * FROM requests"):
        assert view("sql", "trace.db", "--no-align", query) == view(
            "sql", *traces, "--no-align", query
        )
    raw = view("hops", "trace.db", "--no-align")
    assert max(row["p50_ms"] for row in raw) > 1900
    cli("merge", "--no-align", traces[0])
    assert view("hops", "trace.db") == raw
    assert {row["status"] for row in clocks().values()} == {"trusted"}


def test_a_later_merge_aligns_afresh():
    a, b, c = three_hosts().serve("abca").traces()
    cli("merge", a, b, c, "-o", "at-once.db")
    assert "only a bound" in cli("merge", a, c).stderr
    assert "only a bound" not in cli("merge", b).stderr
    cli("merge", "trace.db", "-o", "again.db")
    for query in ("SELECT * FROM clocks", "SELECT * FROM hops", "SELECT * FROM requests"):
        expected = sorted(rows(query, trace="at-once.db"))
        assert sorted(rows(query)) == sorted(rows(query, trace="again.db")) == expected


def test_a_real_pipeline_that_stamps_after_sending_is_aligned():
    record(sys.executable, Path(__file__).with_name("relay.py"), 60, 1, options=["-o", "real.db"])
    fleet = three_hosts()
    hosts = {"coordinator": "a", "thinker": "b", "talker": "c"}
    lines = [line for line in exported("real.db") if "type" not in line]
    first_ns = lines[0]["timestamp_ns"]
    for line in lines:
        host, true_ns = hosts[line["stage"]], line["timestamp_ns"] - first_ns
        line.update(host=host, timestamp_ns=fleet.clocks[host].read(true_ns))
        line["metadata"]["true_ns"] = true_ns
        fleet.lines[host].append(line)
    fleet.merge()
    assert_within_bounds(fleet)
    assert max(clocks()[host]["error_ns"] for host in "bc") < S / 10


def test_recordings_are_known_again_once_their_start_has_moved():
    fleet = three_hosts().serve("abca", 50)
    for host, path in zip("abc", fleet.files(), strict=True):
        source = """
            import json, sys
            for line in map(json.loads, open(sys.argv[1])):
                keys = ("request_id", "stage", "metadata", "timestamp_ns")
                hoptrace.mark(line["event_name"], **{key: line[key] for key in keys})
        """
        record_python(source, path, options=["--run=run", "-o", f"{host}.db"])
        with contextlib.closing(sqlite3.connect(f"{host}.db")) as connection, connection:
            connection.execute("UPDATE _recording SET host = ?", [host])
    cli("merge", "a.db", "b.db", "c.db")
    assert_within_bounds(fleet, "tight_error_ns")
    before = view("info", "trace.db")
    assert "merged 0 new" in cli("merge", "c.db", "b.db").stderr
    assert view("info", "trace.db") == before == view("info", "trace.db", "b.db")


def test_a_trace_of_one_host_gains_no_tables():
    cli("merge", *Fleet(a=Clock()).serve("aa", 5).files())
    assert not rows("SELECT name FROM sqlite_master WHERE name LIKE '%clock%'")
    assert view("info", "trace.db")["clocks"] == []

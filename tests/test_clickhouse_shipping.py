"""Ships to real servers, through kills, outages, retention and replaced traces."""

import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import time
from pathlib import Path

import pytest
from clickhouse_servers import PASSWORD, CurrentServer, running
from product import (
    HOPTRACE,
    START_NS,
    cli,
    event,
    leak_checked,
    record_python,
    rows,
    span,
    value,
    view,
    wait_until,
    write_events,
    write_script,
)

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    with running(tmp_path_factory.mktemp("servers"), 2) as servers:
        yield servers


class Database:
    def __init__(self, server):
        self.server, self.name = server, f"d{os.urandom(6).hex()}"
        self.options = ["--clickhouse", server.url, "--database", self.name]

    def ship(self, *more, trace="trace.db", **options):
        return cli("ship", trace, *self.options, *more, **options).stderr

    def rows(self, table, columns, rest=""):
        final = "" if table == "events" else "FINAL"
        return self.server.rows(f"SELECT {columns} FROM {self.name}.{table} {final} {rest}")

    def count(self, table="events", rest=""):
        return self.rows(table, "count()", rest)[0][0]

    def warnings(self, *more):
        return cli("hops", *self.options, *more).stderr

    def create_on(self, servers, *more):
        for server in servers:
            server.run_script(cli("ship", "--print=schema", *self.options, *more).stdout)


@pytest.fixture
def database(shards):
    return Database(shards[0])


@pytest.fixture
def sharded(shards, database):
    database.create_on(shards, "--cluster=fleet")
    return database


@pytest.fixture
def follow(start):
    def follow(database, trace="trace.db"):
        words = ["ship", trace, *database.options, "--follow", "--interval=20ms"]
        shipper = start(HOPTRACE, *words, env=leak_checked())
        shipper.await_message("until stopped")
        return shipper

    return follow


def ticks_of(database):
    """How many, how many distinct, the least and the greatest."""
    return database.rows(
        "events",
        "count(), uniqExact(chunk_id), min(chunk_id), max(chunk_id)",
        "WHERE event_name = 'tick'",
    )[0]


def await_stored(count):
    wait_until(lambda: value("SELECT total(stored + expired) FROM processes") >= count)


EVERYTHING = """
    import os
    hoptrace.set_stage("thinker")
    hoptrace.set_labels(replica=3, model="é'\\"")
    hoptrace.mark("alone", metadata={"text": "x" * 300, "nested": [1, {"a": None}]})
    with hoptrace.request("r'1"), hoptrace.span("outer", items=2, metadata={"k": 1}):
        hoptrace.sent("talker", chunk_id=4)
        hoptrace.received("frontend")
        hoptrace.gauge("depth", 2.5, metadata={"queue": "a"})
        with hoptrace.span("step", request_ids=["r'1", "r2", "r3"]):
            pass
    hoptrace.gauge("depth", -1)
    hoptrace.add_span("timed", 5, 7)
    with hoptrace.span("hung", request_ids=["r2", "r3"]):
        os._exit(0)
"""
COMPARED = {
    "events": "run_id, {}, stage, event_name, timestamp_ns, host, pid, tid, metadata",
    "spans": "id, parent_id, run_id, {}, stage, name, start_ns, duration_ns, items, pid, metadata",
    "gauges": "run_id, stage, name, timestamp_ns, value, host, pid, metadata",
    "processes": "run_id, host, pid, ppid, command, labels, started_ns, ended_ns, stored, dropped",
    "runs": "run_id, host, started_ns, ended_ns",
}


def assert_all_is_there(database):
    for table, columns in COMPARED.items():
        expected = rows(f"SELECT {columns.format('ifnull(request_id, char())')} FROM {table}")
        assert set(database.rows(table, columns.format("request_id"))) == set(expected)
        assert database.count(table) == len(expected)
    members = database.rows("spans", "id, arrayJoin(request_ids)")
    assert sorted(members) == sorted(rows("SELECT * FROM span_requests"))


def test_every_column_arrives_and_only_news_are_sent(database):
    record_python(EVERYTHING)
    assert "shipped 3 events, 4 spans and 2 gauge values" in database.ship("--gzip")
    assert_all_is_there(database)
    hop = "hop_kind, hop_side, hop_peer, chunk_id"
    assert database.rows("events", hop, "ORDER BY timestamp_ns") == [
        ("none", "none", "", None),
        ("stream_chunk", "sent", "talker", 4),
        ("payload", "received", "frontend", None),
    ]
    assert "shipped 0 events, 0 spans and 0 gauge values" in database.ship()
    record_python(EVERYTHING)
    assert "shipped 3 events" in database.ship()
    assert_all_is_there(database)


def test_a_current_server_takes_the_same(tmp_path):
    record_python(EVERYTHING)
    days = [event("daily", day * 86_400_000) for day in range(-150, 0)]
    cli("import", write_events({**line, "host": "h", "tid": 1} for line in days), "-o", "days.db")
    with running(tmp_path / "servers", kind=CurrentServer) as (server,):
        database = Database(server)
        database.ship()
        assert_all_is_there(database)
        assert "shipped 150 events" in database.ship(trace="days.db")


def test_a_lost_bookmark_or_a_copy_doubles_nothing_and_lost_tables_are_filled_again(database):
    record_python(EVERYTHING)
    database.ship()
    shutil.copy("trace.db", "copy.db")
    assert "shipped 3 events" in database.ship(trace="copy.db")
    assert_all_is_there(database)
    record_python("hoptrace.mark('undone')")
    database.ship()
    shutil.copy("copy.db", "trace.db")
    assert "another trace" in database.ship()
    assert database.count() == 4
    database.server.run(f"DROP DATABASE {database.name}")
    assert "ClickHouse no longer has it" in database.ship()
    assert_all_is_there(database)


def test_a_bundle_that_grows_counts_once_in_whichever_order_it_comes(sharded, collect, worker):
    script = write_script("""
        for number in range(600):
            request, stage = f"r{number % 2}" if number % 3 else None, "ab"[number % 5 > 0]
            hoptrace.mark("tick", request_id=request, stage=stage, metadata={"chunk_id": number})
            if number in (6, 7, 299):
                input()
        """)
    collector = collect()
    process = worker(script, program=sys.executable)
    for before, total in itertools.pairwise([0, 7, 8, 300]):
        await_stored(total)
        assert f"shipped {total - before} event" in sharded.ship()
        assert ticks_of(sharded) == (total, total, 0, total - 1)
        with contextlib.closing(sqlite3.connect("trace.db")) as trace:
            trace.execute(f"VACUUM INTO 'first{total}.db'")
        process.order(1)
    process.finish()
    collector.finish(signal.SIGTERM)
    assert "shipped 300 events" in sharded.ship()
    for trace in ("trace.db", "first300.db", "first7.db"):
        sharded.ship(f"--state={trace}.again", trace=trace)
        assert ticks_of(sharded) == (600, 600, 0, 599)
    expected = rows("SELECT timestamp_ns, stage, metadata FROM events")
    assert sorted(sharded.rows("events", "timestamp_ns, stage, metadata")) == sorted(expected)


def test_bundles_are_bounded_and_keep_to_their_day(database):
    midnight_ms = -(START_NS // 1_000_000 % 86_400_000)
    lines = [
        *(event("plain", at, request="many") for at in range(200)),
        *(event("stage_hop_sent", at, request="fan", to_stage=f"s{at // 2}") for at in range(20)),
        *(event("wide", at, request="wide", text=f"{at}" * 3000) for at in range(5)),
        *(event("late", midnight_ms + at, request="night") for at in (-2, -1, 0, 1, 2)),
    ]
    cli("import", write_events(lines))
    database.ship()
    sizes = database.rows("bundles", "request_id, size", "ORDER BY request_id, first_ns")
    assert [size for _, size in sizes] == [16, 4, 64, 64, 64, 8, 2, 3, 2, 2, 1]
    peers = database.rows("events", "hop_peer", "WHERE request_id = 'fan' ORDER BY id")
    assert peers == [(f"s{at // 2}",) for at in range(20)]
    yesterday = time.strftime("%F", time.gmtime(START_NS // 10**9 - 86_400))
    database.server.run(f"ALTER TABLE {database.name}.bundles DROP PARTITION '{yesterday}'")
    assert (database.count(), database.count(rest="WHERE request_id = 'night'")) == (228, 3)


def test_an_open_span_is_replaced_when_it_ends(sharded, collect, worker, follow):
    script = write_script("""
        with hoptrace.span("step", request_ids=["a", "b"]) as span:
            input()
            span.set(items=5, metadata={"late": 1})
        hoptrace.set_labels(replica=2)
        """)
    collector = collect()
    shipper = follow(sharded)
    process = worker(script, program=sys.executable)
    columns = "finished, items, arraySort(request_ids), metadata"
    wait_until(lambda: sharded.rows("spans", columns) == [(0, None, ["a", "b"], "{}")])
    assert sharded.rows("processes", "stored, ended_ns") == [(1, None)]
    process.order(1)
    wait_until(lambda: sharded.rows("spans", columns) == [(1, 5, ["a", "b"], '{"late":1}')])
    process.finish()
    collector.finish(signal.SIGTERM)
    wait_until(lambda: sharded.count("runs", "WHERE ended_ns IS NOT NULL"))
    assert "2 spans" in shipper.finish(signal.SIGTERM)
    sharded.ship()
    assert_all_is_there(sharded)


def test_many_spans_stay_with_their_requests(database):
    lines = [
        span(
            "s", i, None if i % 3 else 1, id=i + 1, requests=[f"r{i % 500}", f"q{i // 9}"][: i % 4]
        )
        for i in range(120_000)
    ]
    cli("import", write_events(lines))
    assert "120,000 spans" in database.ship()
    assert database.count("spans", "WHERE NOT finished") == 80_000
    members = database.rows("spans", "id, arrayJoin(request_ids)")
    assert sorted(members) == sorted(rows("SELECT * FROM span_requests"))


def test_kills_at_any_instant_lose_nothing_and_double_nothing(sharded, collect, worker, start):
    rng = random.Random(1)
    collector = collect("--on-full=wait")
    process = worker()
    for _ in range(40):
        process.ask(10_000)
        shipper = start(HOPTRACE, "ship", "trace.db", *sharded.options, "--follow")
        time.sleep(rng.uniform(0, 0.12))
        shipper.finish(signal.SIGKILL, -signal.SIGKILL)
    collector.finish(signal.SIGTERM)
    sharded.ship()
    assert ticks_of(sharded) == (400_000, 400_000, 0, 399_999)


@pytest.mark.parametrize("lost", [0, 1], ids=["the server", "another shard"])
def test_an_outage_is_waited_out(shards, sharded, collect, worker, follow, lost):
    collector = collect("--on-full=wait")
    script = write_script("""
        for number in range(2000):
            hoptrace.mark("tick", request_id=f"r{number}", metadata={"chunk_id": number})
            if number == 999:
                input()
        """)
    shipper = follow(sharded)
    process = worker(script, program=sys.executable)
    wait_until(lambda: sharded.count() == 1000)
    shards[lost].kill()
    try:
        process.order(1)
        shipper.await_message("warning")
        process.finish()
        # The waiting shipper holds no snapshot, so the collector can finish the trace.
        assert "warning" not in collector.finish(signal.SIGTERM)
    finally:
        shards[lost].start()
    wait_until(lambda: sharded.count() >= 2000)
    shipper.finish(signal.SIGTERM)
    assert ticks_of(sharded) == (2000, 2000, 0, 1999)


def test_retention_that_overtakes_is_counted_and_named_by_views(database, collect, worker):
    collector = collect("--max-size=4M", "--on-full=wait")
    process = worker()
    process.ask(1000)
    await_stored(1000)
    assert "overtook" not in database.ship()
    process.ask(400_000)
    collector.finish(signal.SIGTERM)
    missed = value("SELECT sum(expired) FROM processes") - 1000
    assert (
        f"retention overtook shipping: {missed:,} events, 0 gauge values and 0 spans"
        in database.ship()
    )
    assert ticks_of(database) == (401_000 - missed, 401_000 - missed, 0, 400_999)
    assert "overtook" not in database.ship()
    assert f"{missed:,} events expired" in database.warnings()
    assert "expired" not in database.warnings("--run=another")


def test_spans_that_expire_unshipped_are_unknown_not_none(database):
    source = """
        for number in range(150_000):
            hoptrace.add_span("s", number, 1)
            hoptrace.gauge("g", number)
        """
    record_python(source, options=["--max-size=4M"])
    missed = int(value("SELECT min(value) FROM gauges"))
    assert f"{missed:,} gauge values and an unknown number of spans" in database.ship()
    assert database.count("spans") == value("SELECT count(*) FROM spans")
    assert "an unknown number of spans expired" in database.warnings()


def test_a_follower_keeps_ahead_of_retention(database, collect, worker, follow):
    collector = collect("--max-size=4M", "--on-full=wait")
    shipper = follow(database)
    process = worker()
    for total in range(20_000, 400_001, 20_000):
        process.ask(20_000)
        wait_until(lambda total=total: database.count() == total)
    assert "expired" in collector.finish(signal.SIGTERM)
    assert "overtook" not in shipper.finish(signal.SIGTERM)
    assert ticks_of(database) == (400_000, 400_000, 0, 399_999)


def test_views_name_what_the_collector_lost(database, collect, worker):
    collector = collect("--shm-budget=1M")
    process = worker()
    process.ask(1)
    await_stored(1)
    collector.finish(signal.SIGKILL, -signal.SIGKILL)
    process.ask(100_000)
    process.finish()
    database.ship()
    assert "1 collector ended without finishing" in database.warnings()
    cli("recover", "trace.db")
    database.ship()
    dropped = view("info", "trace.db")["dropped"]
    assert f"{dropped:,} (ring_full)" in database.warnings()
    assert "without finishing" not in database.warnings()
    assert database.rows("processes", "sum(stored), sum(dropped)") == [(100_001 - dropped, dropped)]


def test_a_trace_that_is_replaced_is_shipped_from_its_start(database, follow):
    record_python("hoptrace.mark('first')")
    shipper = follow(database)
    wait_until(lambda: database.count() == 1)
    os.remove("trace.db")
    shipper.await_message("waiting until it can be read")
    record_python("hoptrace.mark('second'); hoptrace.mark('third')")
    shipper.await_message("another trace has taken its place")
    wait_until(lambda: database.count() == 3)
    shipper.finish(signal.SIGTERM)
    assert database.warnings() == ""


def test_an_import_may_grow_but_one_made_anew_is_reported(database):
    write_events([event("a", 1)], "first.jsonl")
    for count in (1, 2):
        write_events([event("b", -at, request=f"r{at}") for at in range(count)], "second.jsonl")
        cli("import", "first.jsonl", "second.jsonl")
        assert "another trace" not in database.ship()
    assert (database.count(), database.warnings()) == (3, "")
    os.remove("trace.db")
    cli("import", "first.jsonl", "second.jsonl")
    assert "another trace" in database.ship()
    assert "1 process was shipped in more than one trace" in database.warnings()


def test_a_merge_does_not_pass_for_the_trace_it_was_made_from(database):
    record_python(EVERYTHING)
    cli("merge", "trace.db", "-o", "all.db")
    database.ship()
    ((own,),) = database.rows("runs", "trace")
    for bookmark in ("kept", "lost"):
        database.ship(f"--state={bookmark}", trace="all.db")
        assert (database.count(), database.count(rest=f"WHERE trace = {own}")) == (6, 3)
    assert "1 process was shipped in more than one trace" in database.warnings()
    os.remove("all.db")
    record_python("hoptrace.mark('other')", options=["-o", "other.db"])
    cli("merge", "trace.db", "other.db", "-o", "all.db")
    assert "shipped 1 event," in database.ship("--state=kept", trace="all.db")


def test_an_import_that_is_bundled_anew_without_its_bookmark_is_reported(sharded):
    files = [write_events([event("a", at)], f"{at}.jsonl") for at in range(2)]
    for file in files:
        cli("import", file)
    for bookmark in ("kept", "lost"):
        sharded.ship(f"--state={bookmark}")
        assert (sharded.count(), sharded.warnings()) == (2, "")
    cli("import", *files, "-o", "again.db")
    sharded.ship(trace="again.db")
    for narrowing in ([], ["--run=run", "--request=r"]):
        assert "1 trace was shipped in more than one version" in sharded.warnings(*narrowing)
    assert "version" not in sharded.warnings("--run=another")


@pytest.mark.parametrize("has_bundles", [False, True])
def test_a_database_whose_events_are_a_table_is_refused(database, has_bundles):
    cli("import", write_events([event("a", 1)]))
    database.server.run_script(f"""
        CREATE DATABASE {database.name};
        CREATE TABLE {database.name}.events (id Int64) ENGINE = ReplacingMergeTree ORDER BY id;
        """)
    database.create_on([database.server] * has_bundles)
    for words in (["ship", "trace.db"], ["stages"], ["hops", "--since=5m"]):
        assert "`events` is a table there" in cli(*words, *database.options, status=1).stderr
    database.server.run(f"DROP DATABASE {database.name}")
    assert "shipped 1 event" in database.ship()


def test_the_password_is_checked_and_shows_nowhere(database):
    cli("import", write_events([event("a", 1)]))
    Path("secrets").write_text(f"CLICKHOUSE_USER=shipper\nCLICKHOUSE_PASSWORD={PASSWORD}\n")
    Path("secrets").chmod(0o600)
    wrong = {**leak_checked(), "CLICKHOUSE_USER": "shipper", "CLICKHOUSE_PASSWORD": "mistaken"}
    refusal = database.ship(env=wrong, status=1)
    assert "Wrong password for user shipper" in refusal
    assert "CLICKHOUSE_PASSWORD" in refusal
    assert "mistaken" not in refusal
    assert "shipped 1 event" in database.ship("--credentials=secrets")
    assert [path.name for path in Path().iterdir() if PASSWORD.encode() in path.read_bytes()] == [
        "secrets"
    ]


def test_a_reader_can_view_but_not_ship(database):
    cli("import", write_events([event("a_start", 1), event("a_end", 2)]))
    reader = {**leak_checked(), "CLICKHOUSE_USER": "reader"}
    assert "readonly mode" in database.ship(env=reader, status=1)
    assert "shipped 2 events" in database.ship()
    shown = cli("stages", *database.options, "--format=json", env=reader).stdout
    assert json.loads(shown) == view("stages", "trace.db")


def test_a_cluster_that_lacks_its_tables_says_what_to_run(shards, database):
    cli("import", write_events([event("a", 1)]))
    assert "on every server of the cluster" in database.ship("--cluster=fleet", status=1)
    database.create_on(shards[1:], "--cluster=fleet")
    assert "shipped 1 event" in database.ship("--cluster=fleet")
    plain = Database(shards[0])
    plain.ship()
    assert "not sharded" in plain.ship("--cluster=fleet", status=1)
    assert "cluster 'absent' not found" in Database(shards[0]).ship("--cluster=absent", status=1)

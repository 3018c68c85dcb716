"""Stages and hops from ClickHouse, old and current, plain and sharded, against a trace's."""

import itertools
import json
import random
import sys
from pathlib import Path

import pytest
from clickhouse_servers import CurrentServer, Server, running
from product import START_NS, cli, event, pick, record, rows, span, view, write_events

pytestmark = pytest.mark.heavy

ODD = 'it\'s \\ {database}; "é"\n--'
STAGES = {"coordinator": "east", "thinker": "east", "talker": "west", ODD: "west"}
NAMES = [
    *("load_start", "load_end", "_start", "_end", f"{ODD}_start", f"{ODD}_end", "never_start"),
    *("only_end", "stage_complete", "scheduler_prefill_start", "scheduler_prefill_end"),
    *("scheduler_first_emit", "scheduler_queue_enter", "tick", ODD),
]
HOPS = {
    "stage_hop_sent": "to_stage",
    "stage_input_received": "from_stage",
    "stage_stream_chunk_sent": "to_stage",
    "stage_stream_chunk_received": "from_stage",
    "cuda_ipc_sent": "to_stage",
    "cuda_ipc_received": "from_stage",
}
CHUNKS = [{"chunk_id": 0}, {"chunk_id": "0"}, {"chunk_id": -1}, {"chunk_id": "last"}, {}]


def disorderly_events():
    """Any event may come at any time; one process serves a stage of a request."""
    rng = random.Random(7)
    for number in range(12_000):
        request, stage = rng.randrange(40), rng.choice(list(STAGES))
        name, metadata = rng.choice(NAMES), {}
        if rng.random() < 0.6:
            name = rng.choice(list(HOPS))
            peer = {HOPS[name]: rng.choice(list(STAGES))} if rng.random() < 0.95 else {}
            metadata = {**peer, **rng.choice(CHUNKS)}
        at_ms = rng.randrange(300) * 10 + list(STAGES).index(stage) + request / 1e6
        pid = list(STAGES).index(stage) % 2 * 2 + request % 2 + 1
        named = {0: None, 1: ODD}.get(request, f"r{request}")
        run = "late" if number % 3 == 0 and at_ms > 1000 else "early"
        yield {**event(name, at_ms, stage, named, pid, run, **metadata), "host": STAGES[stage]}


REPLAY = """
import json, os, sys
import hoptrace

events, all_labels = json.load(sys.stdin)
for pid, labels in enumerate(all_labels, 1):
    if not os.fork():
        hoptrace.set_labels(**labels)
        for line in (line for line in events if line["pid"] == pid):
            more = {key: line[key] for key in ("request_id", "stage", "timestamp_ns", "metadata")}
            hoptrace.mark(line["event_name"], **more)
        sys.exit()
    os.wait()
"""
LABELS = [{"replica": 0, "count": 7}, {"replica": ODD, ODD: 1.5}, {"replica": True}, {}]


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    """Two imports, and a recording, since only that has labels."""
    folder = tmp_path_factory.mktemp("hosts")
    shares = {"east": [span("long", 2900, 600, id=1, run="late")], "west": [], "recorded": []}
    for line in disorderly_events():
        is_recorded = line["run_id"] == "early" and line["request_id"] in (ODD, "r2", "r3")
        shares["recorded" if is_recorded else line["host"]].append(line)
    for host in ("east", "west"):
        lines = write_events(shares[host], folder / f"{host}.jsonl")
        cli("import", lines, "-o", folder / f"{host}.db")
    options = ["--run=early", "-o", folder / "recorded.db"]
    record(
        sys.executable,
        "-c",
        REPLAY,
        options=options,
        input=json.dumps([shares["recorded"], LABELS]),
    )
    return [folder / f"{name}.db" for name in shares]


@pytest.fixture(
    scope="module", params=["18.16", "18.16 in two shards", "current", "current sharded"]
)
def fleet(request, tmp_path_factory, traces):
    kind = CurrentServer if "current" in request.param else Server
    cluster = ["--cluster=fleet"] if "shard" in request.param else []
    folder = tmp_path_factory.mktemp("servers")
    with running(folder, 2 if "two" in request.param else 1, kind) as servers:
        for server in servers[1:]:
            server.run_script(cli("ship", "--print=schema", *cluster).stdout)
        for trace, server in zip(traces, itertools.cycle(servers), strict=False):
            for state in ("first", "again"):
                where = f"--state={folder / trace.stem}-{state}"
                cli("ship", trace, "--clickhouse", server.url, where, *cluster)
        servers[0].cluster = cluster
        yield servers


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    names = ["step_start", "stage_hop_sent", "step_end", "stage_input_received"]
    lines = (event(names[i % 4], i**1.1, to_stage="a", from_stage="a") for i in range(200_000))
    cli("import", write_events(lines, folder / "long.jsonl"), "-o", folder / "long.db")
    return folder / "long.db"


def create_tables(fleet, name):
    """Returns the option that names their database."""
    option = f"--database={name}"
    for server in fleet:
        server.run_script(cli("ship", "--print=schema", option, *fleet[0].cluster).stdout)
    return option


def in_order(output):
    """Rows with equal totals have no set order."""
    found = json.loads(output)
    assert [row["total_ms"] for row in found] == sorted(
        (r["total_ms"] for r in found), reverse=True
    )
    return sorted(json.dumps(row) for row in found)


FILTERS = [
    [],
    ["--by=host", "--percentile=rank", "--run=early"],
    ["--by=pid", "--stage", ODD],
    ["--by=replica", "--request", ODD],
    ["--by", ODD, "--since=+1s", "--until=1500ms"],
    ["--by=count", "--run=late", "--since=+500ms"],
    [f"--until={START_NS + 700_000_000}"],
]
PAIRS = ["tick:tick", "load_start:load_end", f"tick:{ODD}", "tick:load_end", "tick:load_end"]


@pytest.mark.parametrize("name", ["stages", "hops"])
def test_the_rows_are_those_of_the_traces(fleet, traces, name):
    for number, options in enumerate(FILTERS):
        pairs = [f"--pair={pair}" for pair in PAIRS if name == "stages" and number % 2 == 0]
        words = [name, *options, *pairs, "--format=json"]
        remote = cli(*words, "--clickhouse", fleet[0].url)
        local = cli(*words, *traces, "--no-align")
        assert len(json.loads(local.stdout)) > 3, options
        assert (in_order(remote.stdout), remote.stderr) == (in_order(local.stdout), ""), options


def test_the_printed_sql_gives_the_same(fleet, traces):
    for name, keys in (("stages", ["stage", "interval"]), ("hops", ["src", "dst", "kind"])):
        query = cli("ship", "--print", name, *fleet[0].cluster).stdout.removesuffix(";\n")
        found = {row[: len(keys) + 1] for row in fleet[-1].rows(query)}
        assert found == set(pick(view(name, *traces, "--no-align"), *keys, "count"))


def test_names_and_metadata_read_back_whether_stored_or_implied(fleet, traces):
    columns = "timestamp_ns, stage, event_name, metadata"
    expected = [
        row for trace in traces for row in rows(f"SELECT {columns} FROM events", trace=trace)
    ]
    assert sorted(fleet[0].rows(f"SELECT {columns} FROM hoptrace.events")) == sorted(expected)
    stored = fleet[0].rows(
        "SELECT trace, first_id, `event.id_offset`, stored_metadata FROM hoptrace.bundles"
    )
    implied = {
        (trace, first + offset)
        for trace, first, offsets, texts in stored
        for offset, text in itertools.zip_longest(offsets, texts)
        if not text
    }
    named = fleet[0].rows("SELECT trace, id, event_name FROM hoptrace.events")
    assert {row[2] for row in named if row[:2] in implied} == set(HOPS)


def test_a_request_lies_on_one_shard(fleet):
    table = "hoptrace.bundles_local" if fleet[0].cluster else "hoptrace.bundles"
    query = f"SELECT DISTINCT request_id FROM {table} WHERE request_id != ''"
    shards = [server.rows(query) for server in fleet]
    assert all(shards)
    assert sum(map(len, shards)) == 39
    assert fleet[0].value("SELECT count() FROM hoptrace.events") == 12_000


def marks_read(fleet):
    query = "SELECT sum(value) FROM system.events WHERE event = 'SelectedMarks'"
    return sum(server.value(query) for server in fleet)


def test_a_run_or_a_request_is_found_by_the_key(fleet):
    names = ["step_start", "stage_hop_sent", "stage_input_received", "step_end"]
    lines = (
        event(name, at, "a", f"r{request}", run="large" if request else "small", **metadata)
        for request in range(40_000)
        for at, name in enumerate(names)
        for metadata in [{HOPS[name]: "a"} if name in HOPS else {}]
    )
    cli("import", write_events(lines))
    where = ["--clickhouse", fleet[0].url, create_tables(fleet, "keyed")]
    cli("ship", "trace.db", *where)

    def marks_for(name, *options):
        before = marks_read(fleet)
        assert view(name, *where, *options) == view(name, "trace.db", *options) != []
        return marks_read(fleet) - before

    for name in ("stages", "hops"):
        keyed = max(marks_for(name, "--run=small"), marks_for(name, "--request=r12345"))
        assert keyed < marks_for(name) / 2


def test_what_matches_nothing_is_named(fleet):
    options = ["--run=x", "--stage=y", "--request=z", "--by=shoe", "--pair=a:b", "--format=csv"]
    result = cli("stages", "--clickhouse", fleet[0].url, *options)
    assert result.stdout.startswith("stage,interval,shoe,count,")
    for lack in ("no run 'x'", "no stage 'y'", "no request 'z'", "for 'shoe'", "a:b never closes"):
        assert lack in result.stderr
    missing = cli("hops", "--clickhouse", fleet[0].url, "--database=absent", status=1)
    assert "ship a trace there first" in missing.stderr


def shared_stage(request, steps):
    """Each step is an opening or closing bracket and a pid."""
    return [
        event("work_start" if step[0] == "(" else "work_end", at**2, request, request, int(step[1]))
        for at, step in enumerate(steps.split())
    ]


def test_processes_that_share_a_stage_pair_alike_or_are_counted(fleet):
    exact = {
        "ranks": ")1 (1 (2 (3 (2 )2 )1 )2",
        "handover": "(1 (2 )3 )4",
        "one opener": "(1 (1 )2 )1",
        "in turn": "(1 )2 (2 )1",
    }
    lines = [line for case in exact.items() for line in shared_stage(*case)]
    cli("import", write_events([*lines, *shared_stage("mixed", "(1 (2 )2 )3")]))
    where = ["--clickhouse", fleet[0].url, create_tables(fleet, "shared")]
    cli("ship", "trace.db", *where)
    result = cli("stages", *where, "--by=pid", "--format=csv")
    assert "2 intervals were paired oldest first" in result.stderr
    local = cli("stages", "trace.db", "--by=pid", "--format=csv").stdout
    differing = set(result.stdout.splitlines()) ^ set(local.splitlines())
    assert {line.split(",")[0] for line in differing} == {"mixed"}
    cli("stages", *where, "--stage=ranks", "--out=ranks.txt")
    assert Path("ranks.txt").read_text() == cli("stages", "trace.db", "--stage=ranks").stdout


def test_random_sharing_is_exact_unless_it_is_counted(fleet):
    rng = random.Random(3)
    cases = {
        f"case{number}": " ".join(rng.choice("(()") + rng.choice("123") for _ in range(6))
        for number in range(400)
    }
    cli("import", write_events(line for case in cases.items() for line in shared_stage(*case)))
    options = [create_tables(fleet, "random"), *fleet[0].cluster]
    cli("ship", "trace.db", "--clickhouse", fleet[0].url, *options)
    query = cli("ship", "--print=stages", *options).stdout.removesuffix(";\n")
    counted = {row[0] for row in fleet[0].rows(query) if row[-1]}
    remote = view("stages", "--clickhouse", fleet[0].url, options[0], "--by=pid")
    local = view("stages", "trace.db", "--by=pid")
    differing = {row["stage"] for row in remote + local if (row in remote) != (row in local)}
    assert differing
    assert differing <= counted
    assert len(counted) < len(cases) / 2


def test_a_long_request_takes_no_quadratic_memory(fleet, long_trace):
    where = ["--clickhouse", fleet[0].url, create_tables(fleet, "long")]
    cli("ship", long_trace, *where)
    for name in ("stages", "hops"):
        assert view(name, *where) == view(name, long_trace) != []

"""Event files as people have them: packed, re-encoded, cut, repeated or past a limit."""

import gzip
import json
import os
from pathlib import Path

import pytest
from product import WORKER, cli, event, exported, pick, record, value, view, write_events

# Several times the reader's block, with characters of every width to fall on its edges.
EVENTS = [
    event("x_end" if n % 2 else "x_start", n, request=f"r{n // 2}", text="é€😀" * (n % 50))
    for n in range(3000)
]
LINES = [json.dumps(line, ensure_ascii=False) + "\n" for line in EVENTS]
TEXT = "".join(LINES)
WINDOWS = TEXT.replace("\n", "\r\n")

FORMS = {
    "powershell": WINDOWS.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-16 unmarked": TEXT.encode("utf-16-le"),
    "utf-16 joined": LINES[0].encode("utf-16") + "".join(LINES[1:]).encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip joined": gzip.compress(TEXT.encode()[:1000]) + gzip.compress(TEXT.encode()[1000:]),
    "gzip of utf-16": gzip.compress(WINDOWS.encode("utf-16")),
    "utf-8 from windows": ("\ufeff" + WINDOWS + "\r\n").encode(),
}


def stored():
    return value("SELECT count(*) FROM events")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_events_and_counts_as_the_same_file(form):
    Path("input").write_bytes(FORMS[form])
    assert not cli("import", "-q", "input").stderr
    assert exported("trace.db") == EVENTS
    piped = cli("export", "-", "--to=jsonl", input=FORMS[form], encoding=None)
    assert [json.loads(line) for line in piped.stdout.splitlines()] == EVENTS
    assert "were read before" in cli("import", "-", input=TEXT).stderr
    assert stored() == 3000


def test_a_folder_may_hold_packed_and_empty_files():
    os.mkdir("folder")
    Path("folder/events_a.jsonl.gz").write_bytes(gzip.compress("".join(LINES[:9]).encode()))
    Path("folder/events_b.jsonl").write_text(LINES[9], encoding="utf-8")
    Path("folder/events_c.jsonl").touch()
    assert exported("folder") == EVENTS[:10]
    refusal = cli("report", "folder/events_b.jsonl", "folder/events_c.jsonl", status=1).stderr
    assert "events_c.jsonl: no events" in refusal
    assert "absent: No such file" in cli("report", "folder", "absent", status=1).stderr


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode()[:-40],
        TEXT.encode("utf-16")[:-13],
        FORMS["gzip"][: len(FORMS["gzip"]) // 2],
        FORMS["gzip"][:-8],
    ],
    ids=["plain", "utf-16", "gzip", "gzip's trailer"],
)
def test_a_cut_file_keeps_its_whole_lines_and_is_completed_by_the_whole_one(content):
    Path("input").write_bytes(content)
    for _ in range(2):
        assert ": skipped: " in cli("import", "input").stderr
        assert view("info", "trace.db")["skipped_lines"] == 1
    assert stored() > 1000
    assert exported("trace.db") == EVENTS[: stored()]
    more = json.dumps(event("later", 9000)) + "\n"
    assert "it has grown" in cli("import", "-", input=TEXT + more).stderr
    assert exported("trace.db")[:-1] == EVENTS
    assert pick([view("info", "trace.db")], "events", "skipped_lines", "skipped") == [(3001, 0, [])]
    assert value("SELECT count(*) FROM intervals") == 1500


def test_half_a_surrogate_pair_in_utf16_reads_as_its_escape_would():
    line = event("e", 0, text="a\ud83db")
    Path("input").write_bytes(
        json.dumps(line, ensure_ascii=False).encode("utf-16", "surrogatepass")
    )
    assert exported("input") == exported(write_events([line]))


def test_importing_again_changes_nothing():
    write_events(EVENTS)
    cli("import", "events.jsonl")
    before = view("info", "trace.db"), view("report", "trace.db")
    os.rename("events.jsonl", "renamed.jsonl")
    assert "imported 0 records" in cli("import", "renamed.jsonl").stderr
    assert (view("info", "trace.db"), view("report", "trace.db")) == before
    assert view("report", "renamed.jsonl", "trace.db")["events"] == 3000
    assert view("report", "trace.db", "renamed.jsonl")["events"] == 3000


def test_a_new_file_under_an_old_name_is_imported_and_a_look_alike_is_warned_of():
    cli("import", write_events(EVENTS[:10]))
    assert not cli("import", "-q", write_events(EVENTS[10:20])).stderr
    assert "now count twice" in cli("import", write_events([EVENTS[0], *EVENTS[20:40]])).stderr
    assert stored() == 41


def test_importing_a_trace_again_adds_only_its_new_runs():
    record(WORKER, "every_call", options=["-o", "a.db"])
    cli("import", "a.db")
    assert "its events were read before" in cli("import", "a.db").stderr
    record(WORKER, "every_call", options=["-o", "a.db"])
    assert "some of its runs were read before" in cli("import", "a.db").stderr
    assert view("spans", "trace.db") == view("spans", "a.db")
    assert stored() == 10


def test_a_trace_and_its_copy_count_once():
    record(WORKER, "every_call")
    Path("copy.db").write_bytes(Path("trace.db").read_bytes())
    assert view("spans", "trace.db", "copy.db") == view("spans", "trace.db")


def test_a_trace_that_overlaps_in_part_adds_the_rest():
    cli("import", write_events(EVENTS[:2], "a"), write_events(EVENTS[2:4], "b"), "-o", "both.db")
    cli("import", "a")
    assert "some of its events were read before" in cli("import", "both.db").stderr
    assert exported("trace.db") == EVENTS[:4]


def test_a_chunk_id_pairs_as_a_number_or_as_text():
    path = write_events(
        [
            event("stage_stream_chunk_sent", 0, to_stage="b", chunk_id=1),
            event("stage_stream_chunk_received", 2, stage="b", from_stage="a", chunk_id="1"),
        ]
    )
    assert pick(view("hops", path), "count", "unmatched") == [(1, 0)]


@pytest.mark.parametrize("key", ["event_name", "stage", "request_id", "run_id", "host"])
def test_text_past_the_limit_is_a_bad_line(key):
    path = write_events([{**EVENTS[0], key: "x" * 4096}, {**EVENTS[0], key: "x" * 4097}])
    assert f":2: skipped: {key} has text longer than 4096 bytes" in cli("import", path).stderr
    assert stored() == 1


@pytest.mark.parametrize(
    ("vary", "count", "cause"),
    [
        (lambda n: event("e", 0, run=str(n)), 70_000, ":65537: more than 65536 distinct run ids"),
        (lambda n: event(f"{n:4000}", 0), 12_000, "32 MiB of, distinct stages and names"),
    ],
    ids=["runs", "long names"],
)
def test_too_many_of_something_is_refused_at_the_line_that_passes_the_limit(vary, count, cause):
    assert cause in cli("import", write_events(map(vary, range(count))), status=1).stderr
    assert os.listdir() == ["events.jsonl"]

"""A program built with the toolkit's NVTX headers, and nothing of hoptrace, under record --nvtx."""

import json
import os
import shutil

from product import HOPTRACE, cli, column, record, rows, run, value
from stand_in_gpu import FOLDER

USER = FOLDER / "nvtx-user"


def record_nvtx(*words, **more):
    return record(*words, options=["--nvtx"], **more)


def test_ranges_become_spans_that_nest_within_threads_and_pop_within_domains():
    assert record_nvtx(USER, "ranges").stdout == "0 1 0 1 0 -1 0 -1 "
    assert rows(
        "SELECT s.name, p.name, s.duration_ns NOT NULL, s.metadata "
        "FROM spans s LEFT JOIN spans p ON p.id = s.parent_id ORDER BY s.start_ns"
    ) == [
        ("outer", None, 1, "{}"),
        ("wide é€😀", "outer", 1, "{}"),
        ("all_reduce", "wide é€😀", 1, '{"domain":"net","category":"collective"}'),
        ("crossing", None, 1, "{}"),
        ("in a thread", None, 1, '{"thread":"hélper"}'),
        ("short", None, 1, '{"domain":"net"}'),
        ("left open", None, 0, "{}"),
    ]
    assert column(
        "SELECT name FROM spans WHERE duration_ns NOT NULL ORDER BY start_ns + duration_ns"
    ) == ["wide é€😀", "crossing", "in a thread", "all_reduce", "outer", "short"]


def test_marks_keep_their_payloads():
    record_nvtx(USER, "marks")
    assert {
        name: json.loads(text) for name, text in rows("SELECT event_name, metadata FROM events")
    } == {
        "plain": {},
        "(unnamed)": {},
        "numbered": {"category": 7},
        "UNSIGNED_INT64": {"payload": 2**64 - 2},
        "INT64": {"payload": -5},
        "DOUBLE": {"payload": 0.1},
        "UNSIGNED_INT32": {"payload": 2**32 - 1},
        "INT32": {"payload": -7},
        "FLOAT": {"payload": 1.5},
    }


def test_a_forked_child_has_its_own_ranges_and_cannot_pop_its_parents():
    record_nvtx(USER, "fork")
    assert rows("SELECT name, parent_id, metadata FROM spans ORDER BY start_ns") == [
        ("around", None, '{"thread":"parent"}'),
        ("child", None, "{}"),
    ]
    assert value("SELECT count(DISTINCT pid) FROM spans") == 2
    assert value("SELECT start_ns + duration_ns FROM spans WHERE name = 'around'") >= value(
        "SELECT timestamp_ns FROM events"
    )


def test_numbered_messages_do_not_use_up_the_names():
    record_nvtx(USER, "names")
    assert rows(
        "SELECT count(duration_ns), count(DISTINCT name), "
        "count(DISTINCT coalesce(json_extract(metadata, '$.message'), name)) FROM spans"
    ) == [(70000, 4097, 70000)]
    assert value("SELECT count(*) FROM spans WHERE name = 'step # of #'") == 70000 - 4096


def test_record_says_when_nvtx_is_unused_or_taken_from_another_tool():
    assert "nothing was recorded" in record(USER, "marks").stderr
    messages = record_nvtx("true", env={**os.environ, "NVTX_INJECTION64_PATH": "/other.so"}).stderr
    assert "/other.so will hear nothing" in messages
    assert "made no NVTX call" in messages


def test_the_library_is_found_from_the_python_package_and_from_an_odd_folder():
    cli("record", "--nvtx", "--", USER, "marks")
    run(
        HOPTRACE.parent.parent / "client/python/hoptrace/hoptrace",
        "record",
        "--nvtx",
        USER,
        "marks",
    )
    os.mkdir("odd [1]")
    for path in (HOPTRACE, *HOPTRACE.parent.parent.glob("client/libhoptrace*.so*")):
        if path.is_file():
            shutil.copy(path, "odd [1]")
    printed = run(
        "odd [1]/hoptrace", "record", "--nvtx", "printenv", "NVTX_INJECTION64_PATH"
    ).stdout
    assert printed == os.path.abspath("odd [1]/libhoptrace-nvtx.so\n")
    assert value("SELECT count(*) FROM events") == 18

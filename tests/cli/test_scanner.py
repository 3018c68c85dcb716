"""The JSON Lines scanner, held against Python's json module."""

import json
import math
import random
from pathlib import Path

import pytest
from product import cli, exported, value, view

ALPHABET = 'ab "\\/\b\f\n\r\t\x00\x1f\x7fé你\u2028\U0001f642\ud800{}[],:null '
NUMBERS = [0, -1, 2**63, -(10**40), 0.1, -0.0, 1e-320, 1.5e300, math.nan, math.inf, -math.inf]


def random_value(rng, depth=0):
    kind = rng.randrange(5 if depth < 4 else 3)
    if kind == 0:
        return rng.choice([*NUMBERS, True, False, None])
    if kind in (1, 2):
        return "".join(rng.choices(ALPHABET, k=rng.randrange(20)))
    values = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return values if kind == 3 else {str(random_value(rng, 9)): item for item in values}


def random_text(rng):
    text = json.dumps(
        {"v": random_value(rng), "chunk_id": rng.choice([1, -0.0, "x", None, 10**30])},
        ensure_ascii=rng.random() < 0.5,
        separators=rng.choice([(",", ":"), (", ", ": "), (" \t,\r ", "\t:  ")]),
    )
    return text.encode("utf-8", "backslashreplace")


def mutate(rng, data):
    at = rng.randrange(len(data))
    junk = rng.choice(
        [b"", b'"', b"\\", b",", b"}", b"[", b"0", b"-", b".", b"e", b"\xff", b"\x01", b" "]
    )
    return data[:at] + junk + data[at + rng.randrange(2) :]


def python_reads(line):
    try:
        return json.loads(line.decode("utf-8"))
    except ValueError:
        return None


def check_against_python(metadata_texts):
    lines = [
        b'{"event_name": "e", "timestamp_ns": %d, "metadata": %s}' % pair
        for pair in enumerate([b"{}", *metadata_texts])
    ]
    Path("events.jsonl").write_bytes(b"\n".join(lines))
    cli("import", "events.jsonl")
    expected = {n: read["metadata"] for n, line in enumerate(lines) if (read := python_reads(line))}
    found = {line["timestamp_ns"]: line["metadata"] for line in exported("trace.db")}
    for number, line in enumerate(lines):
        assert repr(found.get(number)) == repr(expected.get(number)), line
    assert view("info", "trace.db")["skipped_lines"] == len(lines) - len(expected)
    assert value("SELECT sum(json_valid(metadata)) FROM events") == len(expected)
    return len(expected) - 1


@pytest.mark.parametrize("seed", range(3))
def test_whatever_python_writes_comes_back_equal(seed):
    rng = random.Random(seed)
    assert check_against_python([random_text(rng) for _ in range(3000)]) == 3000


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_line_is_taken_exactly_when_python_takes_it(seed):
    rng = random.Random(seed)
    assert (
        2000 < check_against_python([mutate(rng, random_text(rng)) for _ in range(10_000)]) < 8000
    )


def test_the_corners_of_the_grammar():
    good = rb'-0 -0.0 0e0 1E+2 1e999 -Infinity [[]] "\/" "\uD83D\uDE42" "\udc00\ud800" ""'.split()
    bad = rb"01 -01 1. .5 +1 1e - -NaN nan infinity tru [1,] [,1] {1:2} 'a' 0x1 1_0".split()
    bad += [
        rb'"\x41"',
        rb'"\u12"',
        rb'{"a"}',
        rb'{"a":1,}',
        b'"\xc0\x80"',
        b'"\xed\xa0\x80"',
        b"1\0",
    ]
    assert check_against_python([b'{"chunk_id":%s}' % text for text in good + bad]) == len(good)


def test_names_are_unescaped():
    names = ['say "hi"\\', "é你\U0001f642", "tab\t/"]
    lines = [json.dumps({"event_name": name, "stage": name, "timestamp_ns": 1}) for name in names]
    Path("events.jsonl").write_text("\n".join(lines).replace('"stage"', '"st\\u0061ge"'))
    assert [(line["stage"], line["event_name"]) for line in exported("events.jsonl")] == [
        (name, name) for name in names
    ]

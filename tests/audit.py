"""Holds a trace against the ledgers of the counter programs that it recorded."""

import contextlib
import dataclasses
import sqlite3
import struct
from pathlib import Path

NUMBERED = """
    SELECT pid, json_extract(metadata, '$.thread'), json_extract(metadata, '$.number'),
           request_id, json_extract(metadata, '$.pad')
    FROM events WHERE event_name = 'numbered'
    UNION ALL
    SELECT pid, NULL, NULL, request_id, NULL FROM spans WHERE name = 'eight'
"""
UNPAIRED = """
    SELECT count(*) FROM (SELECT request_id FROM events UNION SELECT request_id FROM span_requests
                          EXCEPT SELECT request_id FROM requests)
    WHERE request_id IS NOT NULL
"""


@dataclasses.dataclass
class Audit:
    stored: int = 0
    dropped: int = 0
    expired: int = 0
    lost: int = 0  # finished calls that are in none of those three
    duplicated: int = 0
    miscounted: int = 0  # what the books have too much, or say of rows that are not there
    torn: int = 0  # rows that no call made that way
    unpaired: int = 0  # requests that the view `requests` lacks

    @property
    def faults(self):
        names = ("lost", "duplicated", "miscounted", "torn", "unpaired")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def __add__(self, other):
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Audit(*(a + b for a, b in pairs))


def read_ledger(path):
    """For each thread, (calls begun, calls finished). One killed at its start has no ledger."""
    return list(struct.iter_unpack("qq", Path(path).read_bytes())) if Path(path).exists() else []


def check_rows(connection, pages, result):
    seen = {pid: set() for pid in pages}
    rows = dict.fromkeys(pages, 0)
    for pid, thread, number, request, pad in connection.execute(NUMBERED):
        if pad is None:
            _, thread, number = map(int, request.split("/"))
        is_whole = (
            request == f"{pid}/{thread}/{number - number % 8}"
            and pad == (chr(ord("a") + number % 26) * (number % 200) if number % 8 else None)
            and number < pages[pid][thread][0]
        )
        result.torn += not is_whole
        result.duplicated += (thread, number) in seen[pid]
        seen[pid].add((thread, number))
        rows[pid] += 1
    return rows, seen


def audit(ledgers, trace="trace.db"):
    """`ledgers` gives each counter's ledger by its pid."""
    pages = {pid: read_ledger(path) for pid, path in ledgers.items()}
    result = Audit()
    with contextlib.closing(sqlite3.connect(f"file:{trace}?mode=ro", uri=True)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows, seen = check_rows(connection, pages, result)
        books = connection.execute("SELECT pid, stored, dropped, expired FROM processes").fetchall()
        (result.unpaired,) = connection.execute(UNPAIRED).fetchone()
    result.miscounted += sum(
        dropped is None or (pid is None and dropped > 0) for pid, _, dropped, _ in books
    )
    for pid, threads in pages.items():
        stored, dropped, expired = (
            sum(row[n] or 0 for row in books if row[0] == pid) for n in (1, 2, 3)
        )
        begun, finished = (sum(thread[n] for thread in threads) for n in (0, 1))
        accounted = len(seen[pid]) + dropped + expired
        result += Audit(
            stored,
            dropped,
            expired,
            lost=max(0, finished - accounted),
            miscounted=max(0, accounted - begun) + abs(stored - rows[pid]),
        )
    return result

"""A loader that is behind commits on its second thread, and pairs for it while it waits."""

import contextlib
import signal
import sqlite3
import sys

import pytest
from product import HOPTRACE, START_NS, cli, losses, rows, value, write_script

REQUESTS = 40_000
STEPS = 8
# Some requests return while their first rows are being paired, and others before or after that.
RETURNS = {500 * number: 14_000 + 500 * number for number in range(1, 26)}
EVENTS = 2 * (STEPS * REQUESTS + len(RETURNS))

FLOOD = f"""
returning = { ({first + later: first for first, later in RETURNS.items()}) }
def step(request, at_ns):
    hoptrace.mark("work_start", request_id=request, timestamp_ns={START_NS} + at_ns)
    hoptrace.mark("work_end", request_id=request, timestamp_ns={START_NS} + at_ns + 3)
for number in range({REQUESTS}):
    for place in range({STEPS}):
        step(number, 10 * place)
    hoptrace.add_span("whole", {START_NS}, 1000 + number, request_id=number)
    if number in returning:
        step(returning[number], 500)
    if number % 1000 == 0:
        hoptrace.gauge("cut", 1, metadata={{"long": "x" * 70_000}})
"""

REFUSE = f"""
CREATE TRIGGER refuse BEFORE INSERT ON _chunk WHEN new.last_event > {EVENTS * 0.9}
BEGIN SELECT RAISE(FAIL, 'planted'); END
"""


def assert_books_balance():
    counts = " + ".join(f"(SELECT count(*) FROM _{kind})" for kind in ("event", "span", "gauge"))
    assert value(f"SELECT sum(stored) - ({counts}) FROM processes") == 0


def assert_all_is_stored_and_paired():
    assert_books_balance()
    assert value("SELECT count(*) FROM _event") == EVENTS
    assert losses() == {"cut": REQUESTS // 1000}
    lengths = rows("SELECT duration_ns - request_id, count(*) FROM requests GROUP BY 1")
    assert lengths == [(1000, REQUESTS)]
    paired = "SELECT request_id + 0, sum(duration_ns) FROM intervals GROUP BY request_id ORDER BY 1"
    assert rows(paired) == [
        (number, 3 * (STEPS + (number in RETURNS))) for number in range(REQUESTS)
    ]


@pytest.fixture
def other(collect, worker):
    """Another writer, behind which a killed collector has left the whole flood in the spool."""
    collector = collect("--on-full=wait", "--shm-budget=4M")
    with contextlib.closing(sqlite3.connect("trace.db", isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        worker(write_script(FLOOD), program=sys.executable).finish()
        collector.finish(signal.SIGKILL, status=-9)
        other.execute("COMMIT")
        yield other


def test_every_request_of_a_backlog_is_paired_with_all_its_rows(other, collect):
    """The small limit has a full commit, which must catch up on pairing, follow one that was made
    aside, and later ones that were put off."""
    collect("--spool-limit=32M").finish(signal.SIGTERM)
    assert_all_is_stored_and_paired()


def test_a_failure_amid_a_backlog_keeps_what_came_before_and_leaves_nothing_unpaired(other):
    other.execute(REFUSE)
    assert "trace.db: planted" in cli("recover", "trace.db", status=1).stderr
    assert_books_balance()
    assert 0.6 < value("SELECT count(*) FROM _event") / EVENTS <= 0.9

    other.execute("DROP TRIGGER refuse")
    cli("recover", "trace.db")
    assert_all_is_stored_and_paired()


def test_kills_amid_a_backlog_store_and_pair_everything_once(other, start):
    stored = 0
    while stored < EVENTS / 2:
        recovery = start(HOPTRACE, "recover", "trace.db")
        enough = stored + EVENTS / 6
        while (stored := value("SELECT count(*) FROM _event")) < enough:
            assert recovery.poll() in (None, 0)
        recovery.kill()
        recovery.wait()
        assert_books_balance()
    cli("recover", "trace.db")
    assert_all_is_stored_and_paired()

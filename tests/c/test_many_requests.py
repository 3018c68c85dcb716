"""A name has one id, also after more requests than the writer keeps in memory."""

import contextlib
import sqlite3

from product import cli, column, event, record_python, rows, value, view, write_events

MANY = 300_000
RETURNING = [f"r{number}" for number in range(0, MANY, 9973)]

FLOOD = f"""
hoptrace.mark("nobody")
for number in range({MANY}):
    hoptrace.mark("work_start", request_id=f"r{{number}}")
"""

RETURN = f"""
hoptrace.mark("nobody")
for name in {RETURNING}:
    hoptrace.mark("work_end", request_id="new-" + name)
    with hoptrace.span("own", request_id=name):
        pass
    with hoptrace.span("batch", request_ids=[name, "new-" + name]):
        pass
    hoptrace.mark("work_end", request_id=name)
"""


def assert_joined():
    assert value("SELECT count(*) FROM _request") == 1 + MANY + len(RETURNING)
    assert value("SELECT max(id) FROM _request") == 1 + MANY + len(RETURNING)
    assert column("SELECT request_id FROM intervals ORDER BY open_ns") == RETURNING
    assert column("SELECT request_id FROM spans WHERE name = 'own' ORDER BY id") == RETURNING
    assert rows(
        "SELECT min(request_id), max(request_id) FROM span_requests "
        "JOIN (SELECT id FROM spans WHERE name = 'batch') ON id = span_id GROUP BY id ORDER BY id"
    ) == [("new-" + name, name) for name in RETURNING]
    assert value("SELECT last_request FROM _process ORDER BY id DESC LIMIT 1") == RETURNING[-1]


def steps_of(query):
    steps = []
    with contextlib.closing(sqlite3.connect("trace.db")) as connection:
        connection.set_progress_handler(lambda: steps.append(1), 1)
        assert connection.execute(query).fetchall()
    return len(steps)


def test_a_request_that_returns_after_a_flood_is_the_same_and_stock_sql_seeks_it():
    record_python(FLOOD + RETURN)
    assert_joined()
    for name in ("events", "requests", "intervals", "span_requests"):
        assert steps_of(f"SELECT * FROM {name} WHERE request_id = '{RETURNING[7]}'") < 5000


def test_a_later_collector_of_the_run_finds_its_requests():
    record_python(FLOOD, options=["--run=one"])
    record_python(RETURN, options=["--run=one"])
    assert_joined()


def test_under_retention_a_request_that_goes_on_keeps_its_one_id():
    record_python(
        f"""
        for number in range({MANY}):
            hoptrace.mark("once", request_id=f"r{{number}}")
            if number % 500 == 0:
                hoptrace.mark("beat", request_id="lasting")
                hoptrace.mark("again", request_id=f"r{{max(0, number - 5000)}}")
        """,
        options=["--max-size=4M"],
    )
    assert view("info", "trace.db")["expired"] > MANY / 2
    assert value("SELECT count(*) - count(DISTINCT name) FROM _request") == 0
    assert value("SELECT count(*) FROM events WHERE request_id = 'lasting'") > 10


def test_a_failure_on_the_storing_thread_is_reported_with_its_cause():
    cli("import", write_events([event("first", 0)]), "-o", "trace.db")
    with contextlib.closing(sqlite3.connect("trace.db")) as connection:
        connection.execute(
            "CREATE TRIGGER refuse BEFORE INSERT ON _event BEGIN SELECT RAISE(FAIL, 'planted'); END"
        )
    many = write_events((event("more", at) for at in range(140_000)), "many.jsonl")
    assert "trace.db: planted" in cli("import", many, "-o", "trace.db", status=1).stderr
    assert value("SELECT count(*) FROM events") == 1

"""What ship and the views do with ClickHouse's answers, against a server that follows a script."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from product import WORKER, cli, event, record, write_events

ONE = (1).to_bytes(8, "little")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        (insert,) = parse_qs(urlsplit(self.path).query).get("query", [""])
        if ".bundles " in insert:
            self.server.batches.append(body)
            answer = self.server.on_events(body)
        else:
            answer = (200, b"") if insert else self.server.on_question(body)
        if answer:
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(answer[1])

    def log_message(self, *words):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.batches = []
        server.on_events = lambda body: (200, b"")
        server.on_question = lambda body: (200, ONE)
        server.option = f"--clickhouse=http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def trace():
    cli("import", write_events([event("a", 1)]))
    return "trace.db"


def test_what_may_pass_is_tried_again_with_the_same_rows(server, trace):
    answers = iter([(500, b"Code: 252. Too many parts"), None, (200, b"")])
    server.on_events = lambda body: next(answers)
    messages = cli("ship", trace, server.option).stderr
    assert "Too many parts" in messages
    assert "shipped 1 event" in messages
    assert (len(server.batches), len(set(server.batches))) == (3, 1)


def test_a_refusal_ends_it_and_the_rows_wait(server, trace):
    server.on_events = lambda body: (500, b"Code: 16. No such column \x1b[31mtid")
    messages = cli("ship", trace, server.option, status=1).stderr
    assert "No such column" in messages
    assert "\x1b" not in messages
    assert len(server.batches) == 1
    server.on_events = lambda body: (200, b"")
    assert "shipped 1 event" in cli("ship", trace, server.option).stderr


def test_a_later_batch_that_is_taken_does_not_cover_for_a_refused_one(server):
    record(WORKER, "obey", input="1400000\n")
    cli("ship", "trace.db", server.option, "--state=rehearsal")
    batches = set(server.batches)
    assert len(batches) > 2
    first = next(body for body in batches if b'"chunk_id":0}' in body)
    overtaken = threading.Event()

    def refuse_the_first_late(body):
        if body != first:
            overtaken.set()
            return 200, b""
        overtaken.wait(60)
        return 500, b"Code: 16. No"

    server.on_events = refuse_the_first_late
    cli("ship", "trace.db", server.option, status=1)
    server.on_events = lambda body: (200, b"")
    assert "shipped 1,400,000 events" in cli("ship", "trace.db", server.option).stderr


def test_starting_over_for_a_dropped_database_outlasts_a_failure(server, trace):
    cli("ship", trace, server.option)
    server.on_question = lambda body: (200, bytes(8) if b".runs " in body else ONE)
    server.on_events = lambda body: (500, b"Code: 16. No")
    assert "no longer has it" in cli("ship", trace, server.option, status=1).stderr
    server.on_question = lambda body: (200, ONE)
    server.on_events = lambda body: (200, b"")
    assert "shipped 1 event" in cli("ship", trace, server.option).stderr


def test_a_user_who_may_only_insert_can_ship(server, trace):
    denial = (403, b"Code: 497. Not enough privileges")
    server.on_question = lambda body: (200, ONE) if b"version()" in body else denial
    assert "shipped 1 event" in cli("ship", trace, server.option).stderr


@pytest.mark.parametrize("page", [b"", b"<html>Welcome</html>", b"\xff" * 8])
def test_a_server_that_is_no_clickhouse_gets_no_credit(server, trace, page):
    server.on_question = server.on_events = lambda body: (200, page)
    for words in (["ship", trace], ["stages"], ["hops", "--by=host"]):
        result = cli(*words, server.option, status=1)
        assert ("does not answer as ClickHouse does" in result.stderr, result.stdout) == (True, "")


def test_wrong_usage_sends_nothing(server, trace):
    questions = []
    server.on_question = questions.append
    for words, complaint in (
        (["ship", trace, server.option, "--database=a`b"], "letters, digits and underscores"),
        (["ship", trace, f"{server.option}/?password=x"], "CLICKHOUSE_PASSWORD"),
        (["stages", trace, server.option], "not both"),
        (["ship", "--print=everything"], "schema"),
    ):
        assert complaint in cli(*words, status=2).stderr
    assert "would overwrite" in cli("hops", server.option, "--out", trace, status=1).stderr
    assert not questions


def test_names_reach_the_printed_sql_only_as_literals():
    schema = cli("ship", "--print=schema", "--cluster=a';{table}", "--database=mine").stdout
    assert schema.count(r"Distributed('a\x27\x3b\x7btable}', 'mine', ") == 6
    assert r"'it\x27s', 'b\x5c'" in cli("ship", "--print=stages", "--pair=it's:b\\").stdout

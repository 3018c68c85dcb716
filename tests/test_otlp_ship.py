"""ship --otlp with a finished trace: the protocol, credentials, TLS and the bookmark."""

import base64
import email.utils
import os
import shutil
import signal
import ssl
import threading
from pathlib import Path

import otlp
import pytest
from otlp import Answer, Receiver, check_whole, contents, export, json_answer, partial, refusal
from product import HOPTRACE, cli, event, leak_checked, run, span, wait_until, write_events

own_settings, receiver = otlp.own_settings, otlp.receiver

SECRET = "s3cr3t-t0ken"


def requests(first, count, pad=0):
    for number in range(first, first + count):
        request = f"r{number}"
        yield event("request_admission", number, request=request)
        yield span("work", number, 1, id=2 * number + 1, requests=[request], pad="x" * pad)
        yield span("loose", number, 1, id=2 * number + 2, pad="x" * pad)
        yield event("terminal_response", number + 1, request=request)


@pytest.fixture
def small():
    cli("import", write_events(requests(0, 2)), "-o", "trace.db")


@pytest.fixture
def large():
    """It takes several steps, of requests and then of spans without one."""
    lines = [
        *requests(0, 60, pad=50_000),
        *(span("open", 0, None, id=1000 + i, pad="x" * 50_000) for i in range(50)),
    ]
    cli("import", write_events(lines), "-o", "trace.db")


def ship(receiver, *options, path="", **more):
    return cli("ship", "trace.db", "--otlp", receiver.url + path, *options, **more).stderr


def shipper(start, receiver, *options):
    return start(HOPTRACE, "ship", "trace.db", "--otlp", receiver.url, *options, env=leak_checked())


def test_it_sends_what_an_export_holds_once_over_one_connection(large, receiver):
    assert f"sent 230 spans to {receiver.url}/v1/traces" in ship(receiver)
    assert contents(receiver.spans()) == contents(check_whole(export("trace.db")))
    assert len(receiver.posts) > 3
    assert max(len(post.body) for post in receiver.posts) < 4 << 20
    assert len({post.port for post in receiver.posts}) == 1
    assert receiver.posts[0].headers["Content-Type"] == "application/x-protobuf"
    assert receiver.posts[0].headers["User-Agent"].startswith("hoptrace/")
    posts = len(receiver.posts)
    assert "sent 0 spans" in ship(receiver)
    assert ship(receiver, "--quiet") == ""
    assert len(receiver.posts) == posts


def test_a_trace_that_has_grown_sends_the_rest_and_another_in_its_place_starts_over(
    small, receiver
):
    ship(receiver)
    more = [
        *requests(2, 1),
        event("late", 9, request="r0"),
        span("late and open", 9, None, id=98, requests=["r1"]),
        span("loose and open", 9, None, id=99),
    ]
    cli("import", write_events(more, "more.jsonl"), "-o", "trace.db")
    ship(receiver)
    check_whole(receiver.spans())
    assert sorted((one.name, one.request or "") for one in receiver.posts[1].spans()) == [
        ("late and open", "r1"),
        ("loose", ""),
        ("loose and open", ""),
        ("marks", "r0"),
        ("request", "r2"),
        ("work", "r2"),
    ]
    cli("import", write_events(requests(10, 9)), "-o", "new.db")
    os.replace("new.db", "trace.db")
    assert "starting over" in ship(receiver)
    assert contents(receiver.posts[2].spans()) == contents(export("trace.db"))


def test_a_url_without_a_path_or_with_a_final_slash_is_a_base(small, receiver):
    paths = {
        "": "/v1/traces",
        "/otlp/": "/otlp/v1/traces",
        "/v2/trace/otlp": "/v2/trace/otlp",
        "/api/?key=a/": "/api/v1/traces?key=a/",
    }
    for given in paths:
        ship(receiver, path=given)
    assert [post.path for post in receiver.posts] == list(paths.values())


def test_the_standard_variables_choose_headers_compression_and_json(small, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "general=1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "api-key = a%2Cb=%zz , x-empty=,")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    ship(receiver)
    names = "general", "api-key", "x-empty", "Content-Encoding", "Content-Type"
    assert [receiver.posts[0].headers[name] for name in names] == [
        None,
        "a,b=%zz",
        "",
        "gzip",
        "application/json",
    ]
    assert contents(receiver.spans()) == contents(export("trace.db"))

    monkeypatch.delenv("OTEL_EXPORTER_OTLP_COMPRESSION")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert "so http/protobuf is used" in ship(receiver, "--gzip", "--state=again")
    assert receiver.posts[1].headers["Content-Encoding"] == "gzip"


def test_it_sends_the_same_again_after_each_passing_fault(small, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    silence = threading.Event()
    faults = [
        Answer(429),
        Answer(502),
        Answer(503),
        Answer(504),
        Answer(0),
        Answer(0, after=silence),
    ]
    for fault in faults:
        with Receiver() as receiver:
            receiver.open().answers = [fault]
            messages = ship(receiver)
            assert "trying again" in messages
            assert "answers again" in messages
            assert len(receiver.posts) > 1
            assert len({post.body for post in receiver.posts}) == 1
    silence.set()


def test_it_waits_as_long_as_retry_after_says_in_seconds_or_as_a_date(small, receiver):
    def policy(post):
        if len(receiver.posts) > 1:
            return Answer()
        return refusal(503, "busy", Retry_After=email.utils.formatdate(post.at_s + 3, usegmt=True))

    receiver.answers, receiver.policy = [refusal(429, "slow down", retry_after="1")], policy
    assert "HTTP 429: slow down" in ship(receiver)
    first, second, third = (post.at_s for post in receiver.posts)
    assert second - first >= 1
    assert third >= int(second + 3)


def test_it_backs_off_and_gives_up_with_nothing_lost(small, receiver):
    receiver.policy = lambda post: refusal(503, "overloaded")
    assert "HTTP 503: overloaded; gave up" in ship(receiver, "--give-up=1s", status=1)
    assert len(receiver.posts) <= 5
    receiver.posts.clear()
    receiver.answers = [refusal(429, "quota", Retry_After="3000")]
    assert "gave up" in ship(receiver, status=1)
    assert len(receiver.posts) == 1
    receiver.policy = lambda post: Answer()
    ship(receiver)
    assert contents(receiver.spans()) == contents(export("trace.db"))


def test_it_waits_for_a_server_that_is_not_up_yet(small, start):
    with Receiver() as receiver:
        process = shipper(start, receiver)
        process.await_message("trying again")
        receiver.open()
        assert "sent 6 spans" in process.finish()


def test_a_refusal_is_shown_safely_and_not_sent_again_and_nothing_is_lost(small, receiver):
    answers = {
        "HTTP 400: bad tenant": refusal(400, "bad tenant"),
        "HTTP 401: log in": json_answer(401, {"code": 16, "message": "log in"}),
        "HTTP 404: <h1>no such page</h1>": Answer(
            404, b"<h1>no such\n page</h1>\n", type="text/html"
        ),
        "HTTP 408": Answer(408),
        "HTTP 500: \\x1b[2J": refusal(500, "\x1b[2J" + "long " * 5000),
        "HTTP 307: a redirect": Answer(307, headers={"Location": receiver.url + "/elsewhere"}),
        "a web page": Answer(200, b"<html>", type="text/html"),
        "longer than 4 MiB": Answer(200, bytes(5 << 20)),
    }
    for number, (expected, answer) in enumerate(answers.items(), 1):
        receiver.answers = [answer]
        messages = ship(receiver, status=1)
        assert expected in messages
        assert messages[:-1].isprintable()
        assert len(messages) < 1000
        assert len(receiver.posts) == number
    assert "sent 6 spans" in ship(receiver)


def test_bad_data_amid_good_is_given_up_and_counted_but_not_twice_running(large, receiver):
    receiver.answers = [Answer(), refusal(400, "bad span"), refusal(400, "bad again")]
    messages = ship(receiver, status=1)
    lost = len(receiver.posts[1].spans())
    assert f"bad span; {lost} spans are given up" in messages
    assert "bad again; if the spans are at fault, --skip-refused" in messages
    ship(receiver)
    assert contents(receiver.spans() + receiver.posts[1].spans()) == contents(export("trace.db"))


def test_skip_refused_gets_past_bad_data_but_not_past_bad_credentials(small, receiver):
    receiver.answers = [refusal(401, "log in"), refusal(400, "bad span")]
    assert "given up" not in ship(receiver, "--skip-refused", status=1)
    assert "6 spans are given up" in ship(receiver, "--skip-refused", status=1)
    assert "sent 0 spans" in ship(receiver)


def test_it_says_what_the_trace_lacks_and_what_it_leaves_out(receiver):
    path = Path(write_events([*requests(0, 1), event("tick", 0, request=None)]))
    path.write_text(path.read_text() + "not JSON\n")
    cli("import", path, "-o", "trace.db")
    messages = ship(receiver)
    assert "skipped 1 bad line" in messages
    assert "1 mark without a request" in messages


def test_a_partial_success_is_counted_and_not_sent_again(large, receiver):
    as_json = {"partialSuccess": {"rejectedSpans": "3", "errorMessage": "too late"}}
    receiver.answers = [
        partial(2, "too old"),
        partial(1, "too old"),
        partial(0, "use gzip"),
        json_answer(200, as_json),
    ]
    messages = ship(receiver)
    assert messages.count("too old") == 1
    for expected in "rejected 2 of", "says: use gzip", "too late", "sent 224", "not take 6 more":
        assert expected in messages
    check_whole(receiver.spans())


def test_messages_shrink_until_the_server_takes_them(large, receiver):
    receiver.policy = lambda post: Answer(413 if len(post.body) > 400_000 else 200)
    ship(receiver)
    assert contents(receiver.spans()) == contents(export("trace.db"))
    assert len({post.body for post in receiver.posts}) == len(receiver.posts)
    assert sum(post.status == 413 for post in receiver.posts) == 3


def test_a_kill_at_each_step_loses_nothing_and_repeats_only_what_was_not_answered(
    large, receiver, start
):
    silence = threading.Event()
    for _ in range(3):
        receiver.answers = [Answer(), Answer(0, after=silence)]
        posts = len(receiver.posts) + 2
        process = shipper(start, receiver)
        wait_until(lambda posts=posts: len(receiver.posts) == posts)
        process.finish(signal.SIGKILL, status=-signal.SIGKILL)
    silence.set()
    ship(receiver)
    assert contents(receiver.spans()) == contents(export("trace.db"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_wait_and_meanwhile_a_second_shipper_is_refused(
    small, receiver, start, number, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
    silence = threading.Event()
    waits = {
        signal.SIGINT: refusal(503, "later", Retry_After="3000"),
        signal.SIGTERM: Answer(0, after=silence),
    }
    receiver.answers = [waits[number]]
    process = shipper(start, receiver, "--give-up=2h")
    wait_until(lambda: receiver.posts)
    os.symlink("trace.db", "link.db")
    assert "another shipper" in cli("ship", "link.db", "--otlp", receiver.url, status=1).stderr
    assert "the same command sends the rest" in process.finish(number, status=1)
    silence.set()
    assert "sent 6 spans" in ship(receiver)


def test_credentials_reach_the_server_and_nothing_else(small, receiver, monkeypatch):
    basic = base64.b64encode(b"ann:pass-word").decode()
    headers = f"Authorization=Basic%20{basic},x-key=Bearer {SECRET}"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=from-the-environment")
    Path("keys").write_text(f"# for Tempo\n\nexport OTEL_EXPORTER_OTLP_HEADERS='{headers}'\r\n")
    echo = f"bad {SECRET}, {basic}, ann:pass-word and in-the-query"
    receiver.answers = [refusal(503, echo), refusal(401, echo), partial(1, echo)]
    messages = "".join(
        ship(receiver, "--credentials=keys", path="/?key=in-the-query", status=status)
        for status in (1, 0)
    )
    assert receiver.posts[0].headers["x-key"] == f"Bearer {SECRET}"
    assert receiver.posts[0].headers["Authorization"] == f"Basic {basic}"
    assert messages.count("bad [hidden], [hidden], ann:[hidden] and [hidden]") == 3
    (state,) = Path().glob("*.state")
    for secret in SECRET, "in-the-query":
        assert secret not in messages + state.name + state.read_text()


def test_a_query_stays_hidden_without_its_escapes_or_a_name(small, receiver):
    receiver.answers = [refusal(401, f"bad a+b/c=d, a%2Bb%2Fc%3Dd and {SECRET}")]
    messages = ship(receiver, path=f"/?key=a%2Bb%2Fc%3Dd&{SECRET}", status=1)
    assert "bad [hidden], [hidden] and [hidden]" in messages


def test_a_malformed_proxy_is_named_without_its_password(small, receiver, monkeypatch):
    address = receiver.url.removeprefix("http://")
    for proxy in f"htp://ann:{SECRET}@{address}", f"http://ann:{SECRET}/x@{address}":
        monkeypatch.setenv("http_proxy", proxy)
        messages = ship(receiver, "--give-up=1s", status=1)
        assert "cannot use the proxy in http_proxy" in messages
        assert SECRET not in messages
        assert "trying again" not in messages


def test_bad_settings_are_named_without_their_secrets(small, receiver, monkeypatch):
    address = receiver.url.removeprefix("http://")
    for url, expected in {
        f"http://ann:{SECRET}@{address}": "--credentials",
        f"http://{SECRET}@{address}": "--credentials",
        f"http://ann:{SECRET}/x@{address}": "malformed",
        f"ann:{SECRET}@{address}": "must start with http",
        f"file://{Path.cwd()}/{SECRET}": "must start with http",
    }.items():
        messages = cli("ship", "trace.db", "--otlp", url, status=2).stderr
        assert expected in messages
        assert SECRET not in messages
    for content, expected in {
        SECRET: "keys:1: write each credential as NAME=VALUE",
        f"OTEL_EXPORTER_OTLP_HEADERS={SECRET}": "name=value",
        f"OTEL_EXPORTER_OTLP_HEADERS=Authorization: Basic {SECRET}==": "a header's name",
        f"OTEL_EXPORTER_OTLP_HEADERS=key={SECRET}%0D%0AHost: x": "control character",
        f"OTEL_EXPORTER_OTLP_TIMEOUT={SECRET}": "milliseconds",
    }.items():
        Path("keys").write_text(content)
        messages = ship(receiver, "--credentials=keys", status=1)
        assert expected in messages
        assert SECRET not in messages
    assert "No such file" in ship(receiver, "--credentials=missing", status=1)
    assert not receiver.posts


def test_wrong_usage_is_explained(small, receiver):
    url = receiver.url
    for words, status, expected in [
        (["trace.db"], 2, "one destination"),
        (["trace.db", "--otlp", url, "--clickhouse", url], 2, "one destination"),
        (["--otlp", url], 2, "one trace"),
        (["trace.db", "--otlp", url, "--database=x"], 2, "for ClickHouse"),
        (["trace.db", "--otlp", url, "--interval=1s"], 2, "goes with --follow"),
        (["missing.db", "--otlp", url], 1, "No such file"),
        (["events.jsonl", "--otlp", url], 1, "hoptrace import"),
    ]:
        assert expected in cli("ship", *words, status=status).stderr
    assert not receiver.posts


def test_a_state_file_that_is_not_its_own_is_refused_untouched(small, receiver):
    ship(receiver, "--state=place")
    good = Path("place").read_text()
    Path("cut").write_text(good[:-1])
    Path("wild").write_text(good + "held1.first 1\nheld1.more 9000000000000\n")
    for name, path, expected in [
        ("place", "/other", "another destination"),
        ("trace.db", "", "not a shipper's state file"),
        ("cut", "", "damaged"),
        ("wild", "", "damaged"),
    ]:
        before = Path(name).read_bytes()
        assert expected in ship(receiver, f"--state={name}", path=path, status=1)
        assert Path(name).read_bytes() == before
    assert "give another --state" in ship(receiver, "--state=no/folder", status=1)
    assert len(receiver.posts) == 1


def certificate(name, address):
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    words = f"-subj /CN={name} -addext subjectAltName={address} -keyout {name}.key -out {name}.pem"
    run("openssl", "req", *options.split(), *words.split())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.pem", f"{name}.key")
    return context


def test_tls_is_verified(small, monkeypatch):
    with (
        Receiver(certificate("right", "IP:127.0.0.1")) as right,
        Receiver(certificate("wrong", "DNS:elsewhere.invalid")) as wrong,
    ):
        for receiver, options, expected in [
            (right.open(), [], "--ca-file"),
            (right, ["--ca-file=wrong.pem"], "--ca-file"),
            (wrong.open(), ["--ca-file=wrong.pem"], "host's name"),
            (right, ["--ca-file=events.jsonl"], "--ca-file"),
            (right, ["--ca-file=missing.pem"], "No such file"),
        ]:
            messages = ship(receiver, *options, status=1)
            assert expected in messages
            assert "trying again" not in messages
            assert not receiver.posts
        assert "sent 6 spans" in ship(right, "--ca-file=right.pem")


def test_a_client_certificate_comes_from_the_standard_variables(small, monkeypatch):
    context = certificate("server", "IP:127.0.0.1")
    certificate("client", "DNS:client.invalid")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations("client.pem")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", "server.pem")
    with Receiver(context) as receiver:
        ship(receiver.open(), "--give-up=100ms", status=1)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "client.pem")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", "client.key")
        assert "sent 6 spans" in ship(receiver)


def test_only_shipping_needs_libcurl(small, receiver, monkeypatch):
    for name in "libcurl.so.4", "libcurl-gnutls.so.4":
        shutil.copy("events.jsonl", name)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    assert "apt install libcurl4" in ship(receiver, status=1)
    cli("record", "--", "true")
    assert len(export("trace.db")) == 6

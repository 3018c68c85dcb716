"""Decodes OTLP with the official package, from a file or as a receiver on loopback."""

import base64
import contextlib
import gzip
import hashlib
import http.server
import json
import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from product import START_NS, cli, strict_json

ERROR = 2


def plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [plain(element) for element in value.array_value.values]
    if kind == "kvlist_value":
        return attributes(value.kvlist_value.values)
    return kind and getattr(value, kind)


def attributes(pairs):
    found = {pair.key: plain(pair.value) for pair in pairs}
    assert len(found) == len(pairs), "keys must be unique"
    return found


class Span:
    def __init__(self, resource, raw):
        assert len(raw.trace_id) == 16
        assert len(raw.span_id) == 8
        assert len(raw.parent_span_id) in (0, 8)
        assert raw.name
        assert raw.start_time_unix_nano <= raw.end_time_unix_nano
        self.raw, self.resource, self.name = raw, resource, raw.name
        self.trace, self.id = raw.trace_id.hex(), raw.span_id.hex()
        self.key = self.trace, self.id
        self.parent = raw.parent_span_id.hex()
        self.attributes = attributes(raw.attributes)
        self.kind = self.attributes["hoptrace.kind"]
        self.request = self.attributes.get("hoptrace.request_id")
        self.marks = [event.name for event in raw.events]
        self.links = [(link.trace_id.hex(), link.span_id.hex()) for link in raw.links]
        self.duration_ns = raw.end_time_unix_nano - raw.start_time_unix_nano
        self.ms = ((raw.start_time_unix_nano - START_NS) / 1e6, self.duration_ns / 1e6)
        self.error = raw.status.message if raw.status.code == ERROR else None


def spans_of(message):
    found = []
    for group in message.resource_spans:
        resource = attributes(group.resource.attributes)
        (scope,) = group.scope_spans
        assert scope.scope.name == "hoptrace"
        found += [Span(resource, raw) for raw in scope.spans]
    return found


def decode_binary(data):
    message = service.ExportTraceServiceRequest.FromString(data)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size, "a field is unknown, or has the wrong type"
    return spans_of(message)


def decode_json(text):
    """OTLP has ids in hex, where Protocol Buffers' own mapping has base64."""

    def rewrite(node):
        if isinstance(node, list):
            return [rewrite(element) for element in node]
        if not isinstance(node, dict):
            return node
        assert not any("_" in key for key in node)
        return {
            key: base64.b64encode(bytes.fromhex(value)).decode()
            if key.endswith("Id")
            else rewrite(value)
            for key, value in node.items()
        }

    message = service.ExportTraceServiceRequest()
    return spans_of(json_format.ParseDict(rewrite(strict_json(text)), message))


def export(*words):
    cli("export", *words, "--to=otlp", "--out=spans.pb")
    return decode_binary(Path("spans.pb").read_bytes())


def derived_ids(request, run="run"):
    """The trace's id and the root's, as the manual gives them."""
    digest = hashlib.sha256(f"{run}\0{request}".encode()).hexdigest()
    return digest[:32], digest[32:48]


def named(spans, name):
    (found,) = [span for span in spans if span.name == name]
    return found


def check_whole(spans):
    """No span is there twice, and every parent and link leads to one."""
    keys = {span.key for span in spans}
    assert len(keys) == len(spans)
    for span in spans:
        assert not span.parent or (span.trace, span.parent) in keys, span.name
        assert keys.issuperset(span.links), span.name
    return spans


def contents(spans):
    return sorted((sorted(span.resource.items()), span.raw.SerializeToString()) for span in spans)


@dataclass
class Answer:
    status: int = 200  # 0 hangs up
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    type: str = "application/x-protobuf"
    after: threading.Event | None = None


def refusal(status, reason, **headers):
    """With a google.rpc.Status, whose message is field 2, as it is of a partial success."""
    body = service.ExportTracePartialSuccess(error_message=reason).SerializeToString()
    return Answer(status, body, {name.replace("_", "-"): text for name, text in headers.items()})


def partial(rejected, reason):
    response = service.ExportTraceServiceResponse()
    response.partial_success.rejected_spans = rejected
    response.partial_success.error_message = reason
    return Answer(body=response.SerializeToString())


@dataclass
class Post:
    path: str
    headers: object
    body: bytes
    port: int
    at_s: float
    status: int = 0

    def spans(self):
        is_json = self.headers["Content-Type"] == "application/json"
        return decode_json(self.body) if is_json else decode_binary(self.body)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        post = Post(self.path, self.headers, body, self.client_address[1], time.time())
        answer = self.server.answers.pop(0) if self.server.answers else self.server.policy(post)
        post.status = answer.status
        self.server.posts.append(post)
        if answer.after:
            answer.after.wait()
        self.close_connection = not answer.status
        if answer.status:
            self.send_response(answer.status)
            headers = {"Content-Type": answer.type, "Content-Length": len(answer.body)}
            for name, text in {**headers, **answer.headers}.items():
                self.send_header(name, text)
            self.end_headers()
            self.wfile.write(answer.body)

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """Gives its `answers` in turn, and then those of its `policy`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_address[1]}"
        self.answers, self.posts, self.policy = [], [], lambda post: Answer()
        self.decoded, self.thread = {}, None

    def open(self):
        """Until then, its port refuses connections."""
        self.server_activate()
        self.thread = threading.Thread(target=self.serve_forever, args=(0.01,))
        self.thread.start()
        return self

    def __exit__(self, *details):
        if self.thread:
            self.shutdown()
            self.thread.join()
        self.server_close()

    def spans(self):
        """Of the posts that it accepted."""
        for number, post in enumerate(self.posts[:]):
            if post.status == 200 and number not in self.decoded:
                self.decoded[number] = post.spans()
        return [span for spans in self.decoded.values() for span in spans]


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server.open()


def json_answer(status, value):
    return Answer(status, json.dumps(value).encode(), type="application/json; charset=utf-8")

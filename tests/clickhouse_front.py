"""Puts as much of ClickHouse's HTTP interface as hoptrace uses in front of chDB's engine."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb import session


def execute(settings, body):
    settings.pop("wait_end_of_query", None)
    output = settings.pop("default_format", "TabSeparated")
    insert = settings.pop("query", None)
    if not insert:
        return engine.query(body.decode(), output).bytes()
    Path("rows").write_bytes(body)
    listed = ", ".join(f"{name} = {value}" for name, value in settings.items())
    engine.query(insert.replace(" FORMAT ", f" FROM INFILE 'rows' SETTINGS {listed} FORMAT "))
    return b""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            status, answer = 200, execute(dict(parse_qsl(urlsplit(self.path).query)), body)
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


port, config = sys.argv[1:]
engine = session.Session(f"data?config-file={config}")
HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()

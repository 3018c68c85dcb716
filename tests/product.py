"""Runs the built product, and reads its traces as a user's own code would."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("HOPTRACE_BUILD", ROOT / "build/main"))
HOPTRACE = BUILD / "tools/hoptrace"
WORKER = BUILD / "tests/worker"
COUNTER = BUILD / "tests/counter"
CROWD = BUILD / "tests/crowd"
SHM = Path("/dev/shm")
START_NS = 1_790_000_000_000_000_000
PATIENCE_S = 90
BUILD_PATIENCE_S = 900
CLEAN = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}


def run(*words, status=0, **options):
    options = {"capture_output": True, "encoding": "utf-8", "timeout": PATIENCE_S, **options}
    result = subprocess.run([str(word) for word in words], check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def pip_install(python, *options):
    run(python, "-m", "pip", "install", *options, ROOT, env=CLEAN, timeout=BUILD_PATIENCE_S)


def leak_checked():
    """Under AddressSanitizer only our own programs can be held to freeing everything."""
    return {**os.environ, "ASAN_OPTIONS": "detect_leaks=1"}


def cli(*words, **options):
    if words[0] != "record":
        options.setdefault("env", leak_checked())
    return run(HOPTRACE, *words, **options)


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def view(*words):
    return strict_json(cli(*words, "--format", "json").stdout)


def record(*command, options=(), **more):
    return cli("record", "--on-full=wait", *options, "--", *command, **more)


def write_script(source):
    path = Path("script.py")
    path.write_text("import hoptrace\n" + textwrap.dedent(source), encoding="utf-8")
    return path


def record_python(source, *arguments, **more):
    return record(sys.executable, write_script(source), *arguments, **more)


def rows(query, *parameters, trace="trace.db"):
    """With stock SQLite, not with hoptrace."""
    with contextlib.closing(sqlite3.connect(f"file:{trace}?mode=ro", uri=True)) as connection:
        return connection.execute(query, parameters).fetchall()


def column(query, *parameters, **options):
    return [value for (value,) in rows(query, *parameters, **options)]


def value(query, *parameters, **options):
    (found,) = column(query, *parameters, **options)
    return found


def losses():
    return dict(rows("SELECT cause, sum(count) FROM losses GROUP BY 1"))


def ticks(where="1", **options):
    """The sequence numbers that the C worker recorded, in time order."""
    return column(
        "SELECT json_extract(metadata, '$.chunk_id') FROM events "
        f"WHERE event_name = 'tick' AND {where} ORDER BY timestamp_ns, 1",
        **options,
    )


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def event(name, at_ms, stage="a", request="r", pid=1, run="run", **metadata):
    return {
        "request_id": request,
        "stage": stage,
        "event_name": name,
        "timestamp_ns": START_NS + round(at_ms * 1e6),
        "run_id": run,
        "pid": pid,
        "metadata": metadata,
    }


def span(name, at_ms, for_ms, *, id, parent=None, items=None, requests=(), device=None, **more):
    return {
        **event(name, at_ms, request=None, **more),
        "type": "span",
        "span_id": id,
        "parent_id": parent,
        "duration_ns": None if for_ms is None else round(for_ms * 1e6),
        "items": items,
        "device": device,
        "request_ids": list(requests),
    }


def write_events(events, path="events.jsonl"):
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in events), encoding="utf-8")
    return path


def exported(*words):
    return [
        json.loads(line) for line in cli("export", *words, "--to=jsonl").stdout.split("\n")[:-1]
    ]


def pick(found, *keys):
    return [tuple(row[key] for key in keys) for row in found]

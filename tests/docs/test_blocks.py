"""Every fenced block of the manual is run, or is listed in not_run.py."""

import functools
import inspect
import json
import os
import re
import shutil
from pathlib import Path

import clickhouse_servers
import pytest
from not_run import NOT_RUN
from otlp import own_settings, receiver  # noqa: F401
from pages import PAGES, blocks, text_of
from product import (
    BUILD,
    BUILD_PATIENCE_S,
    CLEAN,
    ROOT,
    cli,
    pick,
    record_python,
    rows,
    run,
    span,
    view,
    write_events,
)
from reader import Reader
from trace_processor import TraceProcessor

pytestmark = pytest.mark.unsanitized

READINGS = {}


def reading(page, *marks):
    """What that page assumes, and what must come of it. Parameters after `reader` are fixtures."""

    def register(function):
        READINGS[page] = function, marks
        return function

    return register


def with_a_trace_and_events(reader):
    """For a page with no reading of its own."""
    reader.assume_programs("server.py", "train.py")
    reader.assume_trace()
    os.mkdir("events")
    cli("export", "trace.db", "--to=jsonl", "--out=events/events_1.jsonl")
    reader.follow()


@reading("README.md")
def readme(reader):
    reader.assume_programs("server.py")
    reader.prelude = reader.recorder = ""
    reader.follow()
    assert re.search(r"^encoder\|decoder\|\d+$", reader.printed, re.MULTILINE)
    assert "req-1" in Path("report.html").read_text("utf-8")


@reading("docs/c.md")
def c(reader):
    reader.follow()
    assert rows("SELECT stage, name, items, metadata FROM spans") == [
        ("talker", "decode", 8, '{"boxes":3}')
    ]


@reading("docs/clickhouse.md", pytest.mark.heavy)
def clickhouse(reader, tmp_path):
    with clickhouse_servers.running(tmp_path / "clickhouse") as (server,):

        def has_shipped():
            tables = "SELECT count() FROM system.tables WHERE database = 'hoptrace' AND name = '{}'"
            return all(
                server.value(tables.format(name))
                and server.value(f"SELECT count() FROM hoptrace.{name}")
                for name in ("events", "spans", "processes", "runs")
            )

        reader.stand_ins["http://clickhouse:8123"] = server.url
        reader.clickhouse, reader.query, reader.has_shipped = server, server.rows, has_shipped
        reader.follow()
    assert "talker,encoder_start->encoder_end,50," in reader.printed


@reading("docs/diff.md")
def diff(reader):
    def gate(block):
        for name, ms in (("a", 10), ("b", 13)):
            spans = [span("work", 20 * n, ms, id=n + 1, stage="talker") for n in range(200)]
            write_events(spans, name)
        reader.printed = cli("diff", "a", "b", "--fail-over=10%", status=1).stderr
        reader.check_output(block.text.splitlines())

    reader.assume_trace("--run=main")
    for name in ("before.db", "after.db"):
        shutil.copy("trace.db", name)
    reader.assume_trace("--run=patch")
    reader.languages[""] = gate
    reader.follow()


@reading("docs/event-recorder.md")
def event_recorder(reader):
    reader.prelude = reader.recorder = ""
    reader.follow()
    assert pick(view("stages", "events"), "stage", "count") == [("thinker", 1)]


@reading("docs/frames.md")
def frames(reader):
    reader.follow()
    assert re.search(r" decode +95 .* 1280x720 ", reader.printed, re.DOTALL)


@reading("docs/gpu.md", pytest.mark.heavy)
def gpu(reader):
    """On the stand-in."""
    reader.environment["LD_LIBRARY_PATH"] = str(BUILD / "tests/cuda")
    reader.environment["PYTHONPATH"] += f":{ROOT}/tests/cuda"
    reader.prelude += (
        "import queue, stand_in_gpu\n"
        "gpu, queue, memory_handle, size = stand_in_gpu.Gpu(), queue.Queue(), bytes(64), 4096\n"
    )
    reader.follow()
    assert rows("SELECT name, device FROM spans") == [("forward", "cuda:0"), ("decode", "cuda:0")]
    assert rows("SELECT event_name FROM events") == [("cuda_ipc_sent",), ("cuda_ipc_received",)]


@reading("docs/install.md", pytest.mark.heavy)
def install(reader):
    def configure_subproject(block):
        os.mkdir("subprojects")
        Path("subprojects/hoptrace").symlink_to(ROOT)
        shutil.copy(ROOT / "docs/examples/two_stages.c", "server.c")
        Path("meson.build").write_text("project('user', 'c')\n" + block.text)
        run("meson", "setup", "build", env={**CLEAN, "PKG_CONFIG_LIBDIR": "/nowhere"})
        run("ninja", "-C", "build", "server", timeout=BUILD_PATIENCE_S)

    reader.languages["meson"] = configure_subproject
    reader.follow()
    cli("record", "build/server")
    assert rows("SELECT count(*) FROM hops") == [(8,)]


@reading("docs/json-lines.md")
def json_lines(reader):
    reader.assume_trace("-o", "first.db")
    os.mkdir("events")
    cli("export", "first.db", "--to=jsonl", "--out=events/events_1.jsonl")
    reader.follow()
    assert view("hops", "events.jsonl") == view("hops", "first.db")
    assert json.loads(reader.printed.splitlines()[-1]) == json.loads(reader.blocks[-1].text)


@reading("docs/loaders.md", pytest.mark.heavy)
def loaders(reader, torch_environment):
    def session(block):
        reader.run_commands(block)
        verdict, table = block.text.split("\n\n")
        reader.check_output(verdict.splitlines()[2:5] + table.splitlines()[:2])

    python = Path(os.environ["HOPTRACE_TORCH_PYTHON"])
    reader.environment["PYTHONPATH"] = torch_environment["PYTHONPATH"]
    reader.environment["PATH"] = f"{python.parent}:{reader.environment['PATH']}"
    reader.prelude = "from torch.utils.data import DataLoader\ndataset = range(16)\n"
    reader.recorder = "hoptrace record -o first.db --"
    reader.languages[""] = session
    Path("docs").symlink_to(ROOT / "docs")
    reader.follow()
    assert pick(view("loader", "first.db"), "loader", "batches") == [("train", 2)]


@reading("docs/merge.md")
def merge(reader):
    reader.assume_trace("--run=launch-7", "-o", "trace-another.db")
    reader.follow()
    assert rows("SELECT count(*) FROM processes", trace="all.db") == [(2,)]


@reading("docs/nvtx.md", pytest.mark.heavy)
def nvtx(reader):
    words = [str(BUILD / "tests/cuda/nvtx-user"), "fork"]
    Path("train.py").write_text(f"import subprocess\nsubprocess.run({words}, check=True)\n")
    reader.follow()
    assert " around " in reader.printed


@reading("docs/opentelemetry.md")
def opentelemetry(reader, receiver):  # noqa: F811
    reader.assume_trace("--run=run")
    reader.stand_ins["http://localhost:4318"] = receiver.url
    reader.due_warnings = ["no place for 50 gauge values"]
    reader.environment |= {"RUN": "run", "REQUEST": "req-7"}
    reader.prelude += f"headers = {{'traceparent': '00-{'1' * 32}-{'2' * 16}-01'}}\n"
    reader.follow()
    shipped = {one.trace for one in receiver.spans() if one.request == "req-7"}
    assert shipped == set(reader.printed.split())


@reading("docs/perfetto.md", pytest.mark.heavy)
def perfetto(reader):
    def query(text):
        with TraceProcessor() as processor:
            processor.load("trace.pftrace")
            return processor.rows(text)

    reader.query = query
    reader.assume_trace()
    reader.follow()
    assert "('encoder_start', 0, 4)" in reader.printed


@reading("docs/pools.md")
def pools(reader):
    reader.follow()
    assert "full token usage: 0.50" in reader.printed


@reading("docs/prometheus.md", pytest.mark.heavy)
def prometheus(reader):
    reader.follow()
    assert "hoptrace_hop_seconds_count{" in reader.printed


@reading("docs/python.md")
def python(reader):
    reader.prelude = reader.recorder = ""
    reader.follow()
    assert "encoder_start->encoder_end" in reader.printed


@reading("docs/service.md")
def service(reader):
    def labels(text):
        return [line.split("  ")[0] for line in text.splitlines()]

    def session(block):
        reader.start_service("hoptrace collect --channel serving -o trace.db")
        reader.run_commands(block)
        facts, table = block.text.split("\n\n")
        assert labels(facts)[1:] == labels(reader.printed.split("\n\n")[0])
        reader.check_output(table.splitlines()[:2])

    reader.languages[""] = session
    reader.follow()


@reading("docs/speech.md")
def speech(reader):
    reader.assume_trace()
    reader.follow()
    assert re.search(r"^LLM +1 +120 +\S+ +2\.5", reader.printed, re.MULTILINE)


@reading("docs/sql.md")
def sql(reader):
    reader.assume_trace()
    record_python("hoptrace.span('hangs').__enter__()")
    reader.follow()
    assert re.search(r"\('req-\d+', \S+, 4\)", reader.printed)
    assert "'hangs'" in reader.printed


@reading("docs/top.md")
def top(reader, terminal, worker):
    def screen(block):
        *lines, keys = block.text.splitlines()
        headings = [line for line in lines if line.startswith("[")]
        assert len(headings) == 6
        reader.start_service("hoptrace collect --channel serving -o trace.db")
        assert worker().ask(1)
        terminal.start("trace.db", "--window=5m", size=(120, 50))
        terminal.shows(*(" +".join(map(re.escape, line.split())) for line in [*headings, keys]))

    reader.languages[""] = screen
    reader.follow()


@reading("docs/workload.md")
def workload(reader):
    reader.follow()
    assert re.search(r"^tokens_per_s .* 320$", reader.printed, re.MULTILINE)


def pages_with_marks():
    for page in PAGES:
        if blocks(text_of(page)) or page in READINGS:
            yield pytest.param(page, marks=READINGS.get(page, (None, ()))[1])


@pytest.mark.parametrize("page", list(pages_with_marks()))
def test_the_page_works_as_written(page, start, channel, request):
    reader = Reader(text_of(page), start, channel)
    for listed_page, words, _, check in NOT_RUN:
        if listed_page == page:
            reader.instead[words] = functools.partial(check, reader)
    read, _ = READINGS.get(page, (with_a_trace_and_events, ()))
    fixtures = list(inspect.signature(read).parameters)[1:]
    assert reader.blocks, "its reading is stale"
    read(reader, *map(request.getfixturevalue, fixtures))
    assert reader.is_done


def test_what_is_listed_names_pages_with_blocks():
    for page in {*READINGS, *(page for page, *_ in NOT_RUN)}:
        assert page in PAGES
        assert blocks(text_of(page))


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("sh\nhoptrace hops trace.db --no-such-flag", "has no option --no-such-flag"),
        ("sh\nhoptrace hops missing.db | gzip", "missing.db"),
        ("sh\nhoptrace hops trace.db --stage renamed", "there is no stage"),
        ("sh\nhoptrace collect --channel serving --no-such-flag", "ended without saying"),
        ("sh\nhoptrace hops trace.db | false", "neither run nor listed"),
        ("python\nhoptrace.no_such_call()", "AttributeError"),
        ("python\nhoptrace.mark('a', no_such_keyword=1)", "bad_call"),
        ("c\nint main(void) { return no_such_name; }", "undeclared"),
        ("sql\nSELECT * FROM hops WHERE src = 'renamed'", "no rows"),
        ('json\n{"event_name": "without a time"}', "timestamp_ns"),
        ("toml\nkey = 1", "neither run nor listed"),
        ("\nsome output", "neither run nor listed"),
    ],
)
def test_a_wrong_block_fails(start, channel, block, complaint):
    reader = Reader(f"```{block}\n```\n", start, channel)
    reader.assume_trace()
    with pytest.raises(AssertionError, match=complaint):
        reader.follow()


def test_a_stale_entry_and_other_columns_fail(start, channel):
    reader = Reader("```sh\nhoptrace hops trace.db\n```\n", start, channel)
    reader.assume_trace()
    reader.follow()
    reader.check_output(["src  dst  kind  count"])
    with pytest.raises(AssertionError, match="not printed"):
        reader.check_output(["src  dst  count"])
    reader.instead["hoptrace stages"] = print
    with pytest.raises(AssertionError, match="stale"):
        reader.follow()


def test_a_server_without_a_stand_in_is_refused(start, channel, receiver):  # noqa: F811
    reader = Reader(f"```sh\nhoptrace ship trace.db --otlp {receiver.url}\n```\n", start, channel)
    reader.assume_trace()
    with pytest.raises(AssertionError, match="stands in"):
        reader.follow()
    assert receiver.posts == []

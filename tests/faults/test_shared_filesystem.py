"""A trace on a file system that two hosts mount, whose locks are each host's own or fail."""

import json
import os
import signal
from pathlib import Path

import pytest
from product import BUILD, HOPTRACE, WORKER, rows, run, ticks, value, wait_until

pytestmark = pytest.mark.privileged

TRACE = "mounted/trace.db"
SERVED = "served/trace.db"


@pytest.fixture(params=["local", "none"])
def locks(request):
    return request.param


@pytest.fixture
def new_client(new_host, start, locks):
    os.mkdir("served")
    os.mkdir("mounted")

    def new_client():
        host = new_host()
        start(*host, BUILD / "tests/remote-fs", "served", "mounted", locks)
        wait_until(lambda: "fuse.remote-fs" in Path(f"/proc/{host.pid}/mounts").read_text())
        return host

    return new_client


def test_it_is_detected_and_recorded_without_wal(new_client, collect, worker, io):
    host = new_client()
    collector = collect(io, "-o", TRACE, on=host)
    worker("every_call", on=host).finish()
    wait_until(lambda: "trace.db-journal" in os.listdir("served"))
    assert not {"trace.db-wal", "trace.db-shm"} & set(os.listdir("served"))
    collector.finish(signal.SIGTERM)
    assert "is on FUSE" in host.cli("record", "-o", TRACE, WORKER, "every_call").stderr
    assert os.listdir("served") == ["trace.db"]
    assert json.loads(host.cli("info", TRACE, "--format=json").stdout)["events"] == 10
    assert value("SELECT count(*) FROM hops", trace=SERVED) == 4
    assert "on FUSE" in run(*host, "env", "-C", "mounted", HOPTRACE, "doctor").stdout


def test_a_live_trace_is_read_only_where_locks_reach_its_writer(new_client, collect, worker, locks):
    here, there = new_client(), new_client()
    collector = collect("-o", TRACE, on=here)
    worker(on=here).ask(10)
    if locks == "local":
        wait_until(lambda: here.cli("info", TRACE).stdout.startswith("10 events"))
    for host in [there] if locks == "local" else [here, there]:
        assert "reading could damage it" in host.cli("report", TRACE, status=1).stderr
        for words in (["recover", TRACE], ["record", "-o", TRACE, "true"]):
            assert "another hoptrace is writing" in host.cli(*words, status=1).stderr
    collector.finish(signal.SIGTERM)
    assert there.cli("info", TRACE).stdout.startswith("10 events")


def test_after_term_and_kill_another_host_recovers_all_that_was_drained(new_client, start, io):
    node, login = new_client(), new_client()
    script = f"trap '' TERM; exec {WORKER} obey"
    words = ["record", io, "--on-full=wait", "-o", TRACE, "--", "sh", "-c", script]
    job = start(*node, HOPTRACE, *words, start_new_session=True)
    job.ask(1000)
    os.killpg(job.pid, signal.SIGTERM)
    job.ask(300_000)

    def unsaved():
        return json.loads(node.cli("doctor", "--format=json").stdout)["channels"][0]["unsaved"]

    wait_until(lambda: unsaved() == 0)
    os.killpg(job.pid, signal.SIGKILL)
    job.finish(status=-9)
    messages = login.cli("recover", TRACE).stderr
    assert ticks(trace=SERVED) == list(range(301_000))
    assert "an unknown number of events (rings_gone)" in messages  # it cannot know of none
    assert rows("PRAGMA integrity_check", trace=SERVED) == [("ok",)]
    assert os.listdir("served") == ["trace.db"]


def test_a_killed_collector_is_taken_over_on_its_own_host(new_client, collect, worker, io):
    host = new_client()
    collector = collect(io, "-o", TRACE, "--on-full=wait", on=host)
    process = worker(on=host)
    process.ask(100_000)
    collector.finish(signal.SIGKILL, status=-9)
    process.ask(100)
    collector = collect(io, "-o", TRACE, "--on-full=wait", on=host)
    process.ask(100)
    collector.finish(signal.SIGTERM)
    found = ticks(trace=SERVED)
    assert found == sorted(set(found))
    assert len(found) + value("SELECT dropped FROM processes", trace=SERVED) == 100_200

"""Hand-offs over CUDA IPC between real processes, on the stand-in."""

import json

import pytest
from either_gpu import PAIR
from product import cli, column, pick, record, rows, run, view
from stand_in_gpu import FOLDER, MS, environment, script


def test_the_example_passes_a_buffer_and_reports_its_hop():
    record(FOLDER / "gpu_handoff", env=environment())
    report = view("report", "trace.db")
    assert report["notes"] == []
    assert pick(report["hop_breakdown"], "src", "dst", "kind", "count", "early") == [
        ("producer", "consumer", "cuda_ipc", 8, 0)
    ]
    (handoff,) = report["gpu_handoffs"]
    assert (handoff["count"], handoff["bytes"]) == (8, 8 << 24)
    parts = handoff["queue_ms"] + handoff["open_ms"] + handoff["gpu_wait_ms"]
    assert parts == pytest.approx(handoff["avg_ms"], abs=0.002)
    assert handoff["avg_ms"] == pytest.approx(report["hop_breakdown"][0]["avg_ms"])
    assert "GPU hand-offs" in cli("report", "trace.db").stdout
    assert rows("SELECT kind, count(*) FROM hops") == [("cuda_ipc", 8)]
    assert pick(view("workload", "trace.db", "--show=transfers"), "total_bytes") == [(8 << 24,)]
    cli("export", "trace.db", "--to=jsonl", "--out=events.jsonl")
    assert view("report", "events.jsonl")["gpu_handoffs"] == [handoff]


def test_the_hop_is_split_and_leaves_out_the_receivers_own_backlog():
    source = """
        def send(gpu):
            done_ns = gpu.launch(1200 * MS) + 1200 * MS
            there.send((cuda.send("vocoder", nbytes=4096, chunk_id=3, metadata={"a": 1}), done_ns))
            there.recv()
        start(send)
        gpu = Gpu()
        ticket, done_ns = here.recv()
        time.sleep(0.02)
        start_ns = gpu.launch(0)
        gpu.launch(done_ns - 300 * MS - start_ns)
        cuda.receive(ticket, "talker", request_id="r", metadata={"b": 2})
        assert gpu.count(Count.WAITS) == 0
        assert gpu.launch(0) >= done_ns
        cuda.flush()
        here.send(None)
    """
    record(*script(PAIR + source), env=environment())
    sent, received = map(json.loads, column("SELECT metadata FROM events ORDER BY timestamp_ns"))
    assert sent == {"to_stage": "vocoder", "chunk_id": 3, "size_bytes": 4096, "a": 1}
    assert pick([received], "from_stage", "size_bytes", "b") == [("talker", 4096, 2)]
    assert received["queue_ns"] >= 20 * MS
    assert 0 < received["gpu_wait_ns"] <= 301 * MS
    assert sum(received[f"{part}_ns"] for part in ("queue", "open", "backlog", "gpu_wait")) == (
        pytest.approx(1200 * MS, rel=0.2)
    )
    assert rows("SELECT src, dst, chunk_id, duration_ns FROM hops") == [
        (
            "talker",
            "vocoder",
            3,
            sum(received[f"{part}_ns"] for part in ("queue", "open", "gpu_wait")),
        )
    ]


def test_events_and_handles_are_reused_and_an_old_ticket_waits_for_no_newer_work():
    source = """
        def send(gpu):
            for i in range(50):
                there.send(cuda.send("vocoder"))
                there.recv()
                gpu.synchronize()
            gpu.launch(HOUR)
            there.send(cuda.send("vocoder"))
            assert gpu.count(Count.EVENTS_MADE) == 1
            there.recv()
        child = start(send)
        gpu = Gpu()
        for i in range(50):
            ticket = here.recv()
            if i:
                cuda.receive(ticket, "talker", request_id="r")
            else:
                first = ticket
            here.send(None)
        here.recv()
        cuda.receive(first, "talker", request_id="r")
        assert gpu.launch(0) < time.monotonic_ns() + HOUR / 2
        assert gpu.count(Count.IMPORTS) == 1
        here.send(None)
        child.join()
        assert child.exitcode == 0
        cuda.release()  # must not touch the event of the sender, which has gone
    """
    record(*script(PAIR + source), env=environment())
    assert pick(view("hops", "trace.db"), "count", "unmatched", "early") == [(50, 1, 0)]


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "cuda.release()"])
def test_a_ticket_is_refused_once_its_sender_is_a_zombie_or_has_released_it(end):
    source = f"""
        def send(gpu):
            gpu.launch(HOUR)
            there.send([cuda.send("vocoder"), cuda.send("vocoder")])
            there.recv()
            {end}
            there.send(cuda.send("vocoder"))
            there.recv()
        child = start(send)
        opened, unopened = here.recv()
        cuda.receive(opened, "talker")  # this starts CUDA
        here.send(None)
        if "kill" in "{end}":
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        else:
            assert refusal(here.recv()) is None
        print(refusal(opened), refusal(unopened), sep="\\n")
    """
    for line in (lines := run(*script(PAIR + source), env=environment()).stdout.splitlines()):
        assert line.startswith("cannot wait on the ticket: its sender has ended, has released it")
    assert len(lines) == 2


def test_a_ticket_works_where_it_was_made_and_bad_ones_are_refused():
    source = """
        import pickle
        gpu = Gpu()
        first, second = gpu.stream(), gpu.stream()
        done_ns = gpu.launch(HOUR, first) + HOUR
        ticket = cuda.send("vocoder", first)
        assert len(pickle.dumps(ticket)) < 256
        cuda.receive(pickle.loads(pickle.dumps(ticket)), "talker", second)
        assert (gpu.launch(0, second), gpu.count(Count.IMPORTS)) == (done_ns, 0)
        print(refusal(cuda.Ticket(b"short")))
        print(refusal(cuda.Ticket(bytes(len(ticket.data)))))
        gpu.begin_capture(second)
        print(refusal(ticket, second))
        try:
            for count in range(1, 2000):
                cuda.send("vocoder", first)
        except cuda.CudaError as error:
            print(count, error)
        gpu.use(1)  # another device has tickets of its own
        done_ns = gpu.launch(HOUR) + HOUR
        third = gpu.stream()
        cuda.receive(cuda.send("vocoder"), "talker", third)
        assert gpu.launch(0, third) == done_ns
    """
    short, zeros, captured, full = run(
        *script(PAIR + source), env=environment()
    ).stdout.splitlines()
    assert short == zeros
    assert "it is damaged" in short
    assert "is being captured" in captured
    assert full.startswith("1024 cannot make a ticket: too many tickets")

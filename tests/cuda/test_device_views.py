"""How spans that a device timed are stored, and what rtf and frames make of them."""

import signal

import pytest
from product import event, pick, rows, span, value, view, wait_until, write_events
from stand_in_gpu import FOLDER


@pytest.mark.parametrize(
    ("before", "stored", "after"),
    [("", "_span", "be"), ("b", "_open_member", "e"), ("e", "_early_end", "b")],
)
def test_a_measured_end_moves_or_withdraws_its_span(before, stored, after, collect, worker):
    collector = collect()
    program = worker(program=FOLDER / "measured-ends")
    program.ask(before)
    wait_until(lambda: value(f"SELECT count(*) FROM {stored}"))
    program.ask(after)
    program.finish()
    collector.finish(signal.SIGINT)
    _, *measured, damaged = rows(
        "SELECT start_ns, duration_ns, items, metadata FROM spans ORDER BY id"
    )
    assert measured == [(1000, 500, 0, '{"i":0}'), (1002, 0, 2, '{"i":2}')]
    assert damaged[1] is None
    assert rows("SELECT cause, count FROM losses") == [("bad_span_end", 1), ("gpu_unresolved", 1)]
    assert value("SELECT count(*) FROM span_requests") == 3
    assert view("info", "trace.db")["spans"] == 4
    assert value("SELECT count(*) FROM _early_end") == 0


def test_rtf_takes_a_gpu_span_in_place_of_the_host_span_that_launched_it():
    source = write_events(
        [
            span("LLM", 0, 1, id=1, requests=["r"]),
            span("LLM", 5, 100, id=2, parent=1, requests=["r"], device="cuda:0"),
            span("vocoder", 110, 50, id=3, requests=["r"]),
            span("LLM", 0, 400, id=4, requests=["on the host"]),
            event("workload", 200, audio_duration_s=1),
            event("workload", 500, request="on the host", audio_duration_s=1),
        ]
    )
    assert pick(view("rtf", source), "name", "count", "on_gpu", "seconds", "rtf") == [
        ("LLM", 2, 1, 0.5, 0.25),
        ("vocoder", 1, 0, 0.05, 0.025),
        ("total", 3, 1, 0.55, 0.275),
    ]
    assert pick(view("rtf", source, "--show=requests", "--request=r"), "seconds")[0] == (0.1,)


def test_frames_last_until_their_gpu_work_is_done_and_do_not_count_its_backlog():
    """The host launches a frame in 2 ms, and runs ahead of a GPU that needs 20."""
    lines = []
    for i in range(4):
        frame, at_ms, gpu_ms = 10 * i + 1, 2 * i, 20 * i
        lines += [
            span("frame", at_ms, 2, id=frame),
            span("decode", at_ms, 1, id=frame + 1, parent=frame),
            span("transfer", gpu_ms, 5, id=frame + 2, parent=frame, device="cuda:0"),
            span("gpu", at_ms + 1, 1, id=frame + 3, parent=frame),
            span(
                "gpu",
                gpu_ms + 5,
                15 if i < 3 else None,
                id=frame + 4,
                parent=frame + 3,
                device="cuda:0",
            ),
        ]
    source = write_events(lines)
    assert pick(view("frames", source), "phase", "device", "count", "avg_ms") == [
        ("decode", None, 3, 1),
        ("transfer", "cuda:0", 3, 5),
        ("gpu", "cuda:0", 3, 15),
        ("total", None, 3, 20),
    ]
    assert pick(view("frames", source, "--show=summary"), "fps", "unfinished") == [(50, 1)]

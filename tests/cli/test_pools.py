"""The view of token pools."""

import pytest
from product import START_NS, cli, event, pick, view, write_events


def pool(name, at_ms=0, pid=1, **fields):
    return event("pool", at_ms, request=None, pid=pid, pool=name, **fields)


FULL = pool("full", capacity=1000, available=300, evictable=200)
SWA = pool("swa", capacity=200, available=20, evictable=0)
MAMBA = pool("mamba", capacity=20, available=0, evictable=1)
DEVICE = pool("hisparse_device", used=5, usage=0.125)
HOST = pool("hisparse_host", capacity=80, available=20)
OVER = pool("swa", capacity=200, available=210, evictable=10)


@pytest.mark.parametrize(
    ("marks", "pools", "scheduler"),
    [
        ([FULL], [(500, 0.5)], (500, 0.5, 0.5)),
        ([FULL, SWA], [(500, 0.5), (180, 0.9)], (500, 0.9, 0.9)),
        ([FULL, MAMBA], [(500, 0.5), (19, 0.95)], (500, 0.5, 0.95)),
        ([FULL, SWA, MAMBA], [(500, 0.5), (180, 0.9), (19, 0.95)], (500, 0.9, 0.95)),
        ([FULL, DEVICE, HOST], [(500, 0.5), (5, 0.125), (60, 0.75)], (500, 0.5, 0.5)),
        ([FULL, OVER], [(500, 0.5), (-20, -0.1)], (500, 0.5, 0.5)),
        ([FULL, OVER, DEVICE], [(500, 0.5), (0, 0), (5, 0.125)], (500, 0.5, 0.5)),
        ([pool("full", capacity=10, available=12, hisparse=True)], [(-2, -0.2)], (-2, -0.2, -0.2)),
        ([pool("full", capacity=0, available=7), SWA], [(0, 0), (180, 0.9)], (180, 0.9, 0.9)),
        ([pool("full", capacity=0, available=0)], [(0, None)], (0, None, None)),
        ([pool("full", capacity=10), SWA], [(None, None), (180, 0.9)], (None, None, None)),
        ([pool("full", capacity=10, available=1, evictable="x")], [(None, None)], (None,) * 3),
        (
            [FULL, pool("mamba", capacity=20, available=15, evictable=9, int8_checkpoints=True)],
            [(500, 0.5), (5, 0.25)],
            (500, 0.5, 0.5),
        ),
        ([FULL, pool("encoder", capacity=4, available=0)], [(500, 0.5), (4, 1)], (500, 0.5, 0.5)),
    ],
)
def test_usage_follows_from_the_sizes(marks, pools, scheduler):
    path = write_events(marks)
    assert pick(view("pools", path), "used", "usage") == pools
    assert pick(view("pools", path, "--show=schedulers"), "kv_used", "kv_usage", "max_usage") == [
        scheduler
    ]


@pytest.mark.parametrize(
    ("marks", "prefill", "decode"),
    [
        ([FULL], "token usage: 0.50", "#token: 500, token usage: 0.50"),
        (
            [FULL, SWA, MAMBA],
            "full token usage: 0.50, swa token usage: 0.90, mamba usage: 0.95",
            "#full token: 500, full token usage: 0.50, #swa token: 180, swa token usage: 0.90, "
            "mamba num: 19, mamba usage: 0.95",
        ),
        (
            [FULL, DEVICE, HOST],
            "token usage: 0.50",
            "#gpu token: 5, gpu token usage: 0.12, #cpu token: 60, cpu token usage: 0.75",
        ),
        ([pool("full")], "token usage: -", "#token: -, token usage: -"),
    ],
)
def test_usage_lines(marks, prefill, decode):
    path = write_events(marks)
    assert pick(view("pools", path, "--show=prefill"), "line") == [(prefill,)]
    assert cli("pools", path, "--show=decode").stdout.endswith(f" pid=1 stage=a  {decode}\n")


def test_ranks_stay_apart_over_time():
    marks = []
    for at_ms, (full, mamba) in enumerate([(10, 1), (80, 2), (30, 9), (20, 0)]):
        for pid, rank in ((1, 10), (1, 2), (2, 2)):
            sizes = {"available": 100 - full - rank, "held": at_ms, "streaming_sessions": 3}
            marks.append(pool("full", at_ms, pid, tp_rank=rank, capacity=100, **sizes))
            marks.append(pool("mamba", at_ms, pid, tp_rank=rank, capacity=10, available=10 - mamba))
    path = write_events(marks)
    columns = "pid", "tp_rank", "pool", "used", "held", "peak_used", "peak_usage", "snapshots"
    assert pick(view("pools", path), *columns) == [
        (1, 2, "full", 22, 3, 82, 0.82, 4),
        (1, 2, "mamba", 0, None, 9, 0.9, 4),
        (2, 2, "full", 22, 3, 82, 0.82, 4),
        (2, 2, "mamba", 0, None, 9, 0.9, 4),
        (1, 10, "full", 30, 3, 90, 0.9, 4),
        (1, 10, "mamba", 0, None, 9, 0.9, 4),
    ]
    columns = "peak_kv_usage", "peak_max_usage", "peak_ns", "streaming_sessions", "session_requests"
    assert pick(view("pools", path, "--show=schedulers"), *columns)[0] == (
        0.82,
        0.9,
        START_NS + 2_000_000,
        3,
        None,
    )
    series = [
        row
        for row in view("pools", path, "--show=series")
        if (row["pid"], row["pool"]) == (2, "full")
    ]
    assert pick(series, "used", "max_usage") == [(12, 0.12), (82, 0.82), (32, 0.9), (22, 0.22)]
    assert view("pools", path, "--since=+2ms")[0]["peak_used"] == 32
    assert cli("pools", path, "--show=decode", "--limit=5").stdout.count("\n") == 5


def test_what_is_wrong_is_said():
    for marks, message in (
        ([pool("full", capacity="big")], 'such as capacity="big"'),
        ([event("pool", 0, capacity=1)], "such as pool=null"),
        ([FULL, OVER], "its usage is negative"),
        ([pool(f"p{number}") for number in range(65)], "more than 64 pools"),
        ([event("x", 0)], "record them with hoptrace.pool()"),
    ):
        assert message in cli("pools", write_events(marks)).stderr


def test_names_stay_text_in_the_log():
    path = write_events([{**FULL, "stage": "a\x1b[2J"}])
    for options in ([], ["--show=decode"]):
        assert "\x1b" not in cli("pools", path, *options).stdout

"""The loader view, on spans with exact times. Real DataLoaders are in test_torch_loader.py."""

import itertools
import sys
from pathlib import Path

from product import START_NS, cli, pick, record, view, write_script

# Each process records the spans that its argument lists: name, stage, start and length in ms.
PLAYER = f"""
    import ast, os, sys
    for labels, spans in ast.literal_eval(open(sys.argv[1]).read()):
        if os.fork() == 0:
            hoptrace.set_labels(**labels)
            for name, stage, at, length, items, request in spans:
                start_ns, length_ns = {START_NS} + round(at * 1e6), round(length * 1e6)
                with hoptrace.stage(stage):
                    hoptrace.add_span(name, start_ns, length_ns, items=items, request_id=request)
            sys.exit()
        os.wait()
"""


def rank(number, *, start=0, wait, step, fetches):
    """A training process, and a worker for each list of fetch times."""
    labels = {} if number is None else {"rank": number}
    batches = sum(map(len, fetches))
    training = [("loader_start", "train", 0, start, None, None)]
    for n in range(batches):
        at = start + n * (wait + step)
        training += [
            ("loader_wait", "train", at, wait, None, None),
            ("loader_step", "train", at + wait, step, None, None),
        ]
    workers = [
        (
            {**labels, "loader_worker": worker},
            [
                ("loader_fetch", "train_worker", end - length, length, 8, f"w{worker}/b{n}")
                for n, (length, end) in enumerate(
                    zip(times, itertools.accumulate(times), strict=True)
                )
            ],
        )
        for worker, times in enumerate(fetches)
    ]
    return [(labels, training), *workers]


def play(*ranks):
    with open("plan", "w") as plan:
        plan.write(repr([process for processes in ranks for process in processes]))
    Path("trace.db").unlink(missing_ok=True)
    record(sys.executable, write_script(PLAYER), "plan")
    return cli("loader", "trace.db").stdout


def test_a_starved_loop_is_told_how_many_workers_it_needs():
    verdict = play(rank(None, wait=15, step=10, fetches=[[50] * 10] * 2))
    assert verdict.startswith("train: starved; training waits for data 60% of the time\n")
    assert "about 5 workers are needed, and there are 2" in verdict
    keys = (
        "rank",
        "batches",
        "wait_share",
        "avg_step_ms",
        "avg_fetch_ms",
        "workers",
        "workers_needed",
    )
    assert pick(view("loader", "trace.db"), *keys) == [(None, 20, 0.6, 10, 50, 2, 5)]
    workers = view("loader", "trace.db", "--show=workers")
    assert pick(workers, "worker", "items", "utilisation", "straggler") == [
        (0, 80, 1, False),
        (1, 80, 1, False),
    ]


def test_a_fed_loop_is_not_starved():
    verdict = play(rank(None, wait=0.1, step=40, fetches=[[20] * 10] * 2))
    assert verdict.startswith("train: not starved; training waits for data 0% of the time\n\n")
    assert pick(view("loader", "trace.db", "--show=workers"), "utilisation") == [(0.2494,)] * 2


def test_the_rank_that_waits_holds_back_those_whose_steps_it_stretches():
    fed = {"wait": 0, "step": 30, "fetches": [[5] * 10]}
    verdict = play(rank(10, **fed), rank(2, wait=20, step=10, fetches=[[30] * 10]), rank(0, **fed))
    assert "rank 2 waits for data 67% of the time, and holds the other ranks back" in verdict
    assert pick(view("loader", "trace.db"), "rank", "holds_back", "workers_needed") == [
        (0, False, 1),
        (2, True, 3),
        (10, False, 1),
    ]


def test_a_slow_worker_and_a_slow_batch_are_named():
    verdict = play(rank(None, wait=5, step=10, fetches=[[10] * 10, [10] * 9 + [200], [10] * 10]))
    assert "worker 1 is slower than the others" in verdict
    assert "1 of 30 batches took over 3 times the median" in verdict
    assert "there are workers enough" in verdict
    slow = view("loader", "trace.db", "--show=stragglers")
    assert pick(slow, "worker", "request_id", "fetch_ms", "times_median") == [(1, "w1/b9", 200, 20)]


def test_starting_workers_is_told_from_slow_workers():
    epoch = rank(None, start=1000, wait=0, step=50, fetches=[[5] * 20])
    verdict = play(epoch)
    assert "100% of the waiting is for the first batches of an epoch\n" in verdict
    assert "are needed" not in verdict
    assert "of an epoch; persistent_workers=True" in play(epoch, epoch)


def test_a_verdict_of_starved_always_has_a_reason():
    verdict = play(rank(None, start=40, wait=2, step=50, fetches=[[5] * 20]))
    assert verdict.startswith("train: starved")
    assert "- 50% of the waiting is for the first batches" in verdict


def test_all_slow_ranks_are_named_and_their_batches_are_no_stragglers():
    fed = {"wait": 0, "step": 40, "fetches": [[2] * 30]}
    slow = {"wait": 30, "step": 10, "fetches": [[40] * 10]}
    verdict = play(rank(0, **fed), rank(1, **slow), rank(2, **slow))
    assert "holds the other ranks back\n- about as much waiting is on rank 2\n" in verdict
    assert "times the median" not in verdict
    assert pick(view("loader", "trace.db"), "holds_back") == [(False,), (True,), (True,)]


def timed(*spans, **labels):
    return [(labels, [(f"loader_{name}", *rest, None) for name, *rest in spans])]


def test_waiting_for_another_loader_is_no_training():
    zipped = [
        span
        for at in (0, 42, 84)
        for span in (
            ("wait", "a", at, 20, None),
            ("step", "a", at + 20, 22, None),
            ("wait", "b", at + 20, 20, None),
            ("step", "b", at + 40, 22, None if at < 84 else 0),
        )
    ]
    validating = [
        ("step", "train", 0, 100, None),
        ("wait", "val", 5, 25, None),
        ("step", "val", 30, 5, None),
        ("wait", "val", 35, 50, None),
    ]
    play(timed(*zipped), timed(*validating))
    steps = {"a": 2, "b": 2, "train": 20, "val": 5}
    assert dict(pick(view("loader", "trace.db"), "loader", "avg_step_ms")) == steps
    assert pick(view("loader", "trace.db", "--stage=train"), "avg_step_ms") == [(20,)]


def test_a_step_that_only_a_dropped_iterator_ends_has_no_time():
    play(timed(("wait", "a", 0, 18, None), ("step", "a", 18, 2, None), ("step", "a", 20, 4000, 0)))
    assert pick(view("loader", "trace.db"), "batches", "wait_share") == [(2, 0.9)]


def test_by_a_label():
    loops = [timed(("wait", "a", 0, n, None), ("step", "a", n, 1, None), job=n) for n in (1, 3)]
    play(*loops)
    assert pick(view("loader", "trace.db", "--by=job"), "job", "wait_share") == [
        (1, 0.5),
        (3, 0.75),
    ]
    assert "a with job 3: starved" in cli("loader", "trace.db", "--by=job").stdout
    assert "--show workers" in cli("loader", "trace.db", "--by=pid", status=2).stderr

"""The measure of a PyTorch DataLoader job: untraced, with hoptrace, and with a queue of events.

A machine's speed drifts by far more than the effect, so one job runs many short epochs, and each
traced one is compared with its untraced neighbour. The collector is stopped except in hoptrace's
epochs, so that all of its work falls into them. Single samples are closer still, and so show more
exactly what tracing costs within a worker.
"""

import json
import math
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from harness import BUILD, Result, totals
from service import collector, cpu_seconds

SAMPLE_SECONDS = 1e-3
SAMPLES = 384
SPANS = 6 * SAMPLES
WARM_UP_PAIRS = 3
EPOCHS_OF_PARTS = 16
JOB = [BUILD.parent / "torch/bin/python", Path(__file__).with_name("loader_job.py"), str(SAMPLES)]
PACKAGE = BUILD.parent / "bench-torch/client/python"


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def run_epoch(way, steps, job, processes, collecting):
    before = sum(map(cpu_seconds, processes)), cpu_seconds(collecting)
    if way == "hoptrace":
        collecting.send_signal(signal.SIGCONT)
    print(way, steps, file=job.stdin, flush=True)
    seconds = float(job.stdout.readline())
    if way == "hoptrace":
        stop(collecting)
    collector_cpu = cpu_seconds(collecting) - before[1]
    cpu = sum(map(cpu_seconds, processes)) - before[0] + collector_cpu
    return {"seconds": seconds, "cpu": cpu, "collector_cpu": collector_cpu}


def run_pairs(job, collecting, seconds):
    """Each maps ways to epochs of equal work. The queue's cost is plain, so only some have it."""
    pids = [job.pid, *json.loads(job.stdout.readline())]
    processes = [SimpleNamespace(pid=pid) for pid in pids]
    stop(collecting)
    deadline, pairs, steps = time.monotonic() + seconds, [], 20
    while time.monotonic() < deadline:
        ways = ["hoptrace", "plain", "queue"][: 2 if len(pairs) % 8 else 3]
        ways = ways[:: random.choice((1, -1))]
        pairs.append({way: run_epoch(way, steps, job, processes, collecting) for way in ways})
        steps = max(1, round(steps * SAMPLE_SECONDS * SAMPLES / pairs[-1]["plain"]["cpu"]))
    return pairs, steps


def run_parts(job, collecting, steps):
    collecting.send_signal(signal.SIGCONT)
    samples = []
    for _ in range(EPOCHS_OF_PARTS):
        print("parts", steps, file=job.stdin, flush=True)
        samples += json.loads(job.stdout.readline())
    return samples


def part(samples, way, baseline):
    share = median((times[way] - times[baseline]) / times["plain"] for times in samples)
    return f"{100 * share:+.2f} %"


def excess(pairs, way, quantity):
    """In percent over the untraced epoch: the median, between the ends of its 95 % interval."""
    found = sorted(
        100 * (epochs[way][quantity] / epochs["plain"][quantity] - 1)
        for epochs in pairs
        if way in epochs
    )
    # The sign test's interval, which assumes nothing about the noise's distribution.
    outside = max(0, math.floor(len(found) / 2 - 0.98 * math.sqrt(len(found))) - 1)
    return found[outside], median(found), found[-1 - outside]


def data_loader(folder, options):
    trace = folder / "loader.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with collector(trace) as (collecting, environment):
        environment = {**environment, "PYTHONPATH": str(PACKAGE), "OMP_NUM_THREADS": "1"}
        try:
            with subprocess.Popen(JOB, env=environment, **pipes) as job:
                pairs, steps = run_pairs(job, collecting, 60 * options.rounds)
                samples = run_parts(job, collecting, steps)
        finally:
            collecting.send_signal(signal.SIGCONT)
    made = SPANS * (len(pairs) + EPOCHS_OF_PARTS)
    if (stored := totals(trace)["spans"]) != made:
        raise SystemExit(f"bench: the job made {made} spans, and stored {stored}")
    pairs = pairs[WARM_UP_PAIRS:]
    for quantity, name in (("seconds", "DataLoader job, time"), ("cpu", "... CPU, all processes")):
        low, middle, high = excess(pairs, "hoptrace", quantity)
        peer = f"Queue {excess(pairs, 'queue', quantity)[1]:+.1f} %"
        row = Result(name, f"{middle:+.1f} % ({low:+.1f}..{high:+.1f})", peer)
        if quantity == "seconds":
            row.target, row.met = "<= 1 %", high <= 1
        yield row
    plain = sum(epochs["plain"]["cpu"] for epochs in pairs)
    share = 100 * sum(epochs["hoptrace"]["collector_cpu"] for epochs in pairs) / plain
    sample_ms = 1e3 * plain / SAMPLES / len(pairs)
    yield Result("... of which the collector", f"{share:+.2f} %")
    locks = f"with lock: {part(samples, 'lock', 'plain')}"
    yield Result("... of which the spans", part(samples, "hoptrace", "variable"), locks)
    yield Result("... of which NumPy's lookups", part(samples, "variable", "plain"))
    yield Result("... untraced, CPU for a sample", f"{sample_ms:.2f} ms", f"{len(pairs)} pairs")

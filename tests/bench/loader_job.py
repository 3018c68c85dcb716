"""A DataLoader job, which prints its workers' pids and then the seconds that each epoch took.

A line of input asks for an epoch: the way to trace it, and the steps of work in each phase. The way
"parts" gives instead the nanoseconds of each sample, done in four ways on end.
"""

import contextvars
import json
import multiprocessing
import os
import random
import sys
import threading
import time

import numpy as np
import torch

import hoptrace

SAMPLES = int(sys.argv[1])
PHASES = ("read", "decode", "resample", "augment", "normalise")
BATCH = 16
WORKERS = 2

multiprocessing.set_start_method("fork")
events = multiprocessing.Queue()
drained = threading.Semaphore(0)
signal = np.random.default_rng(1).random(512)
# The variable that a span sets stays in its context, and slows every later call to NumPy there.
untouched, touched = contextvars.Context(), contextvars.Context()
locks = {name: threading.Lock() for name in ("sample", *PHASES)}


class QueuedSpan:
    def __init__(self, name):
        self.name = name

    def __enter__(self):
        self.start_ns = time.time_ns()

    def __exit__(self, *exception):
        events.put((self.name, os.getpid(), self.start_ns, time.time_ns() - self.start_ns))


def drain():
    while True:
        for _ in range(SAMPLES * (1 + len(PHASES))):
            events.get()
        drained.release()


def work(steps):
    for _ in range(steps):
        spectrum = np.abs(np.fft.rfft(signal))
    return spectrum


def plain_sample(steps):
    for _ in PHASES:
        spectrum = work(steps)
    return spectrum


def traced_sample(steps, span):
    with span("sample"):
        for phase in PHASES:
            with span(phase):
                spectrum = work(steps)
    return spectrum


WAYS = {
    "plain": lambda steps: untouched.run(plain_sample, steps),
    "queue": lambda steps: untouched.run(traced_sample, steps, QueuedSpan),
    "hoptrace": lambda steps: touched.run(traced_sample, steps, hoptrace.span),
    "variable": lambda steps: touched.run(plain_sample, steps),
    "lock": lambda steps: untouched.run(traced_sample, steps, locks.get),
}
PARTS = ("plain", "variable", "hoptrace", "lock")


def time_parts(steps):
    times_ns = np.zeros(len(PARTS))
    for place in random.sample(range(len(PARTS)), len(PARTS)):
        start_ns = time.perf_counter_ns()
        WAYS[PARTS[place]](steps)
        times_ns[place] = time.perf_counter_ns() - start_ns
    return times_ns


class Samples(torch.utils.data.Dataset):
    def __getitem__(self, key):
        way, steps, index = key
        values = time_parts(steps) if way == "parts" else WAYS[way](steps)[:64]
        return torch.from_numpy(values), index


def main():
    keys = []
    loader = torch.utils.data.DataLoader(
        Samples(), BATCH, sampler=keys, num_workers=WORKERS, persistent_workers=True
    )
    iter(loader)
    threading.Thread(target=drain, daemon=True).start()
    print(json.dumps([child.pid for child in multiprocessing.active_children()]), flush=True)
    for way, steps in map(str.split, sys.stdin):
        keys[:] = [(way, int(steps), index) for index in range(SAMPLES)]
        if way == "parts":
            rows = [row for batch, _ in loader for row in batch.tolist()]
            print(json.dumps([dict(zip(PARTS, row, strict=True)) for row in rows]), flush=True)
            continue
        start = time.perf_counter()
        assert sum(len(spectra) for spectra, _ in loader) == SAMPLES
        if way == "queue":
            drained.acquire()
        print(time.perf_counter() - start, flush=True)


main()

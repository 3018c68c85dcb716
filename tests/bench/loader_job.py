"""A DataLoader job, which prints its workers' pids and then the seconds that each epoch took.

A line of input asks for an epoch: the way to trace it, and the steps of work in each phase.
"""

import json
import multiprocessing
import os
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


class Samples(torch.utils.data.Dataset):
    def __getitem__(self, key):
        way, steps, index = key
        if way == "plain":
            for _ in PHASES:
                spectrum = work(steps)
        else:
            span = hoptrace.span if way == "hoptrace" else QueuedSpan
            with span("sample"):
                for phase in PHASES:
                    with span(phase):
                        spectrum = work(steps)
        return torch.from_numpy(spectrum[:64]), index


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
        start = time.perf_counter()
        assert sum(len(spectra) for spectra, _ in loader) == SAMPLES
        if way == "queue":
            drained.acquire()
        print(time.perf_counter() - start, flush=True)


main()

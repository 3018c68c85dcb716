"""Kills workers, collectors and recoveries at seeded random instants, then audits the trace."""

import argparse
import collections
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from audit import Audit, audit
from product import BUILD, COUNTER, HOPTRACE, PATIENCE_S, SHM

EPISODE_KILLS = 25
WORKERS = 3


class Episode:
    """One trace, with its own choice of options, from its first collector to its recovery."""

    def __init__(self, rng, folder, io, kills):
        self.rng, self.folder, self.kills = rng, folder, kills
        self.channel = f"soak-{os.urandom(6).hex()}"
        self.trace = folder / "trace.db"
        self.options = [
            f"--io={io}",
            f"--on-full={rng.choice(['drop', 'wait'])}",
            f"--shm-budget={rng.choice(['1M', '8M', '64M'])}",
            *rng.choice([[], ["--spool-limit=4M"], ["--max-size=4M"]]),
        ]
        self.log = folder / "log"
        self.started, self.workers, self.ledgers = [], [], {}
        self.collector = None

    def start(self, *words):
        with self.log.open("a") as log:
            environment = {**os.environ, "HOPTRACE_CHANNEL": self.channel}
            self.started.append(
                subprocess.Popen(list(map(str, words)), stderr=log, env=environment)
            )
        return self.started[-1]

    def start_collector(self):
        self.collector = self.start(HOPTRACE, "collect", "-o", self.trace, *self.options)

    def start_worker(self):
        ledger = self.folder / f"ledger-{len(self.ledgers)}"
        threads, burst = self.rng.choice([1, 1, 3]), self.rng.choice([2, 20, 100])
        self.workers.append(self.start(COUNTER, ledger, threads, burst))
        self.ledgers[self.workers[-1].pid] = ledger

    def pause(self):
        """On every scale, so that kills fall into start-up, take-over, writes and commits."""
        time.sleep(self.rng.choice([0.002, 0.01, 0.05, 0.25]) * self.rng.random())

    def kill(self, process, kind):
        """Says whether it was still there to be killed; only a recovery may have ended."""
        process.kill()
        status = process.wait()
        assert status == -signal.SIGKILL or (kind, status) == ("recovery", 0), self.log.read_text()
        self.kills[kind] += status != 0
        return status != 0

    def kill_worker(self):
        self.kill(self.workers.pop(self.rng.randrange(len(self.workers))), "worker")

    def wait_until_recording(self, times=1):
        deadline = time.monotonic() + PATIENCE_S
        while self.log.read_text().count("recording channel") < times:
            assert self.collector.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def begin(self):
        while True:
            self.start_collector()
            time.sleep(0.02 * self.rng.random())
            if self.rng.random() < 0.5:
                break
            self.kill(self.collector, "collector")
            self.log.write_text("")
        self.wait_until_recording()

    def kill_at_random(self, count):
        for _ in range(count):
            while len(self.workers) < WORKERS:
                self.start_worker()
            self.pause()
            if self.rng.random() < 0.45:
                self.kill_worker()
                continue
            self.kill(self.collector, "collector")
            if self.rng.random() < 0.3:
                self.pause()
            self.start_collector()

    def end(self):
        while self.workers:
            self.kill_worker()
        if self.rng.random() < 0.3:  # as a batch scheduler does
            self.kill(self.collector, "collector")
            times = self.log.read_text().count("recording channel")
            self.start_collector()
            self.wait_until_recording(times + 1)
            self.collector.terminate()
            time.sleep(0.05 * self.rng.random())
            self.kill(self.collector, "recovery")
        else:
            self.kill(self.collector, "collector")
        for attempt in range(5):
            recovery = self.start(HOPTRACE, "recover", self.trace)
            time.sleep(0.01 * 2**attempt * self.rng.random())
            self.kill(recovery, "recovery")
        assert self.start(HOPTRACE, "recover", self.trace).wait() == 0, self.log.read_text()

    def run(self, count):
        try:
            self.begin()
            self.kill_at_random(count)
            self.end()
            assert not list(SHM.glob(f"hoptrace.{self.channel}@*"))
            assert list(self.folder.glob("trace.db*")) == [self.trace]
            return audit(self.ledgers, self.trace)
        finally:
            for process in self.started:
                process.kill()
                process.wait()
            for path in SHM.glob(f"hoptrace.{self.channel}*"):
                path.unlink()


def soak(seed, wanted, ios, parent, report=lambda line: None):
    """The seed fixes every choice; the scheduler adds its own share of chance."""
    kills, total, number = collections.Counter(), Audit(), 0
    while kills.total() < wanted:
        rng = random.Random(f"{seed}/{number}")
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            episode = Episode(rng, Path(folder), ios[number % len(ios)], kills)
            result = episode.run(min(EPISODE_KILLS, wanted - kills.total()))
        report(f"{kills.total():5} kills  {' '.join(episode.options):66} {result.faults or 'ok'}")
        total += result
        number += 1
    return kills, total


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="at least this many (1000)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kills, total = soak(
        options.seed, options.kills, ["auto", "poll"], BUILD, lambda line: print(line, flush=True)
    )
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in sorted(kills.items()))
    print(f"\n{kills.total():,} kills with seed {options.seed}: {kinds}")
    for names in (
        ("stored", "dropped", "expired"),
        ("lost", "duplicated", "miscounted", "torn", "unpaired"),
    ):
        print(", ".join(f"{name} {getattr(total, name):,}" for name in names))
    return bool(total.faults) or not total.stored


if __name__ == "__main__":
    sys.exit(main())

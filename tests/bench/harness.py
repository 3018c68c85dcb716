"""What the measures share: running and timing programs, and the rows of the result."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ["HOPTRACE_BUILD"])
HOPTRACE = BUILD / "tools/hoptrace"
EMIT = BUILD / "tests/bench/emit"
INSERT = BUILD / "tests/bench/insert"


@dataclass
class Result:
    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


@dataclass
class Run:
    seconds: float
    peak_mib: float
    output: str


def run(*words, env=None):
    # A child's peak starts from its parent's, so that is set back to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    with subprocess.Popen(
        [str(word) for word in words],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"bench: {words[0]} ended with status {process.returncode}")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def fresh(path):
    """Removes the last round's file, and waits for its pages so that they slow nothing else."""
    path.unlink(missing_ok=True)
    os.sync()
    return path


def warm_page_cache(folder):
    """A virtual machine may hand idle memory back to its host, and then pay for every first touch.

    That would charge whichever program happens to write after a pause, so each starts alike.
    """
    os.sync()
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(1024):
            file.write(bytes(1 << 20))


def record(trace, *command, options=(), env=None):
    return run(HOPTRACE, "record", "-q", "-o", fresh(trace), *options, "--", *command, env=env)


def totals(trace):
    return json.loads(run(HOPTRACE, "info", trace, "--format=json").output)


def require_whole(trace, events=0, spans=0):
    """A figure from a run that dropped events, or never recorded them, would flatter it."""
    wanted = {"events": events, "spans": spans, "dropped": 0, "lost_span_ends": 0}
    if (found := {key: n for key, n in totals(trace).items() if key in wanted}) != wanted:
        raise SystemExit(f"bench: the run has {found}, not {wanted}")


def medians(output, warm_up=0):
    """Of lines that each hold [name, value]."""
    samples = defaultdict(list)
    for line in output.splitlines():
        name, value = json.loads(line)
        samples[name].append(value)
    return {name: statistics.median(values[warm_up:]) for name, values in samples.items()}


def cheaper(measure, ours_ns, peer, peer_ns, times=None):
    return Result(
        measure,
        f"{ours_ns:,.1f} ns",
        f"{peer} {peer_ns:,.0f} ns",
        f"1/{peer_ns / ours_ns:.1f}",
        f"<= 1/{times}" if times else "",
        ours_ns * times <= peer_ns if times else None,
    )

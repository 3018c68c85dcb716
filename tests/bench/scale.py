"""Every view and export at 1 M, 10 M and 100 M events: how its time grows, and its peak memory.

The machine's speed wanders by more than n log n exceeds n. So a command runs at all sizes at once
and on one core, with priorities that spread the smaller runs over the time of the largest. All meet
the same speeds, and their CPU times are compared with no allowance.
"""

import json
import math
import os
import queue
import re
import shlex
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from subprocess import PIPE, Popen

import scale_plot
from harness import BUILD, HOPTRACE, Result, record, require_whole, run

MIXED = BUILD / "tests/bench/mixed"
NICENESS = (19, 10, 0)  # the kernel's shares for these are as 1 to 7 to 68
CORES_MAX = 2  # more would compete for memory and the disk
LOOK_UP_MS = 100


@dataclass
class Trace:
    """With what its program says that it recorded."""

    path: Path
    records: int
    spans: int
    hops: int
    rounds: int  # each has a training batch, a frame and a pool's snapshot
    served: int  # requests
    ids: list[str]

    @property
    def requests(self):
        return self.served + self.rounds

    @property
    def request_events(self):
        """A round has two gauge values and a pool's mark; one more mark describes the video."""
        return self.records - self.spans - 3 * self.rounds - 1


@dataclass
class Command:
    """`count` finds a figure in its output, which must be the one that `expect` gives."""

    name: str
    words: str
    expect: Callable[[Trace], int]
    count: Callable[[str], int] = int
    reader: str = "cat"  # a large output is only counted, as it goes by


@dataclass
class Cost:
    seconds: float  # of CPU
    peak_mib: float


def table(name, expect, column, /, words="", **where):
    def total(output):
        return sum(row[column] for row in json.loads(output) if where.items() <= row.items())

    return Command(name, f"{name} {words} --format=json", expect, total)


def stated(name, expect, pattern, words=""):
    def total(output):
        return sum(int(found.replace(",", "")) for found in re.findall(pattern, output))

    return Command(name, words or name, expect, total)


def export(name, expect, reader):
    return Command(f"export {name}", f"export --to={name}", expect, reader=reader)


# A served request has one such span, and so has a frame.
OTLP_SPANS = "grep -aoF -e attention -e postprocess | wc -l"
# Each of a training batch's seven records names it, and its own slice does twice.
PERFETTO_IDS = "grep -aoF train/e0 | wc -l"

# The slowest first, so that the cores end together.
COMMANDS = [
    export("jsonl", lambda trace: trace.records, "wc -l"),
    stated("html", lambda trace: trace.served, r'"latency":{"count":(\d+)'),
    export("otlp", lambda trace: trace.served + trace.rounds, OTLP_SPANS),
    export("perfetto", lambda trace: 9 * trace.rounds, PERFETTO_IDS),
    export("otlp-proto", lambda trace: trace.served + trace.rounds, OTLP_SPANS),
    Command(
        "report, JSON",
        "report --format=json",
        lambda trace: trace.request_events,
        reader="grep -c t_rel_ms",
    ),
    stated("why", lambda trace: trace.served, r"End to end, ([\d,]+) requests"),
    table("diff", lambda trace: trace.hops, "count_b", words="{trace}", kind="hop"),
    stated(
        "export prometheus",
        lambda trace: trace.spans,
        r"span_seconds_count\S+ (\d+)",
        "export --to=prometheus",
    ),
    stated("report", lambda trace: trace.requests, r"([\d,]+) requests;"),
    table("workload", lambda trace: trace.served, "value", field="e2e_requests"),
    Command("requests", "requests", lambda trace: trace.requests + 1, reader="wc -l"),
    table("rtf", lambda trace: trace.served, "items", name="latent_encoder"),
    table("frames", lambda trace: trace.rounds, "count", phase="total"),
    table("sql", lambda trace: trace.hops, "n", words="{trace} 'SELECT count(*) n FROM hops'"),
    table("stages", lambda trace: 6 * trace.served, "count"),
    table("hops", lambda trace: trace.hops, "count"),
    table("spans", lambda trace: trace.spans, "count"),
    Command(
        "why --request", "why --request={id}", lambda trace: 1, reader="grep -c 'the median is'"
    ),
    table("loader", lambda trace: trace.rounds, "batches"),
    table("pools", lambda trace: trace.rounds, "snapshots"),
]


def make_trace(path, records):
    done = record(path, MIXED, records, options=["--on-full=wait"])
    trace = Trace(path, **json.loads(done.output))
    require_whole(path, trace.records - trace.spans - 2 * trace.rounds, trace.spans)
    return trace


def run_once(command, trace, core, niceness):
    words = shlex.split(command.words.format(trace=shlex.quote(str(trace.path)), id=trace.ids[1]))
    words += [] if words[0] == "sql" else [trace.path]
    pinned = ["taskset", "-c", str(core), "nice", "-n", str(niceness)]
    with (
        tempfile.TemporaryFile("w+") as messages,
        Popen([*pinned, HOPTRACE, *words], stdout=PIPE, stderr=messages) as process,
        Popen([*pinned, "sh", "-c", command.reader], stdin=process.stdout, stdout=PIPE) as reader,
    ):
        process.stdout.close()
        output = reader.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            messages.seek(0)
            raise SystemExit(f"bench: {command.name} failed: {messages.read()}")
    if (found := command.count(output)) != command.expect(trace):
        raise SystemExit(f"bench: {command.name} gave {found}, not {command.expect(trace)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_at_all_sizes(command, traces, free_cores):
    core = free_cores.get()
    try:
        with ThreadPoolExecutor(len(traces)) as pool:
            runs = [
                pool.submit(run_once, command, trace, core, niceness)
                for trace, niceness in zip(traces, NICENESS[-len(traces) :], strict=True)
            ]
            return [each.result() for each in runs]
    finally:
        free_cores.put(core)


def n_log_n(events):
    return events * math.log(events)


def millions(trace):
    return f"{trace.records / 1e6:.0f} M"


def at_sizes(traces, figures):
    return "; ".join(f"{millions(t)} {figure}" for t, figure in zip(traces, figures, strict=False))


def judge(name, traces, costs):
    growths = [large.seconds / small.seconds for small, large in pairwise(costs)]
    limits = [n_log_n(large.records) / n_log_n(small.records) for small, large in pairwise(traces)]
    yield Result(
        f"{name}, {millions(traces[-1])}",
        f"{costs[-1].seconds:.1f} s",
        at_sizes(traces, [f"{cost.seconds:.2f} s" for cost in costs[:-1]]),
        "; ".join(f"{growth:.1f}" for growth in growths) + " x",
        "<= " + "; ".join(f"{limit:.1f}" for limit in limits) + " x",
        all(growth <= limit for growth, limit in zip(growths, limits, strict=True)),
    )
    peak_mib = costs[-1].peak_mib
    yield Result("... its peak", f"{peak_mib:.0f} MiB", target="<= 1 GiB", met=peak_mib <= 1024)


def timeline_ms(trace, options):
    """Of the first, the middle and the last request the slowest, by its median wall time."""
    times_ms = []
    for request in trace.ids:
        words = [HOPTRACE, "timeline", trace.path, "--request", request]
        runs = [run(*words) for _ in range(options.rounds)]
        if not all(part in runs[0].output for part in (request, "attention", "terminal_response")):
            raise SystemExit(f"bench: timeline does not show all of {request}")
        times_ms.append(1e3 * median(done.seconds for done in runs))
    return max(times_ms)


def info_ms(trace, options):
    return 1e3 * median(run(HOPTRACE, "info", trace.path).seconds for _ in range(options.rounds))


def look_ups(traces, options):
    """These are too quick for a ratio of times to mean anything."""
    for name, time_ms in (("timeline", timeline_ms), ("info", info_ms)):
        *smaller, largest = [time_ms(trace, options) for trace in traces]
        yield Result(
            f"{name}, {millions(traces[-1])}",
            f"{largest:.0f} ms",
            at_sizes(traces, [f"{ms:.0f} ms" for ms in smaller]),
            target=f"<= {LOOK_UP_MS} ms",
            met=largest <= LOOK_UP_MS,
        )


def measure(traces, options):
    yield from look_ups(traces, options)
    cores = sorted(os.sched_getaffinity(0))[:CORES_MAX]
    free_cores, costs = queue.SimpleQueue(), {}
    for core in cores:
        free_cores.put(core)
    # A child's peak starts from its parent's, so that is set back to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    with ThreadPoolExecutor(len(cores)) as pool:
        results = pool.map(lambda each: run_at_all_sizes(each, traces, free_cores), COMMANDS)
        for command, found in zip(COMMANDS, results, strict=True):
            costs[command.name] = found
            yield from judge(command.name, traces, found)
    if options.plot:
        options.plot.write_text(scale_plot.draw([trace.records for trace in traces], costs))


def scale(folder, options):
    sizes = [size for size in (1, 10, 100) if size <= options.millions]
    yield from measure([make_trace(folder / f"{m}.db", m * 10**6) for m in sizes], options)

"""The measures of merging four hosts whose clocks differ, and of comparing two traces."""

import json
import statistics

from harness import HOPTRACE, Result, fresh, run
from synthetic import PIDS, write_events

OFFSET_NS = 700_000_000
DRIFT_PPM = 15


def import_hosts(folder, events):
    """Puts each stage on a host, whose clock is further off than the last one's."""
    write_events(folder / "events", events)
    for number, (stage, pid) in enumerate(PIDS.items()):
        path = folder / f"{stage}.jsonl"
        with (folder / f"events/events_{stage}_{pid}.jsonl").open() as lines, path.open("w") as out:
            for line in map(json.loads, lines):
                since_ns = line["timestamp_ns"] - 1_800_000_000 * 10**9
                line["timestamp_ns"] += number * (OFFSET_NS + since_ns * DRIFT_PPM // 10**6)
                print(json.dumps({**line, "host": stage}), file=out)
        run(HOPTRACE, "import", "-q", path, "-o", folder / f"{stage}.db")
        yield folder / f"{stage}.db"


def merging(folder, options, events=1_000_000):
    traces = list(import_hosts(folder, events))
    merged = folder / "all.db"
    commands = {
        "Merge 4 hosts,": lambda: ("merge", "-q", *traces, "-o", fresh(merged)),
        "Merge them again,": lambda: ("merge", "-q", *traces, "-o", merged),
        "Diff two traces of": lambda: ("diff", merged, merged),
    }
    for name, words in commands.items():
        runs = [run(HOPTRACE, *words()) for _ in range(options.rounds)]
        seconds = statistics.median(each.seconds for each in runs)
        peak_mib = max(each.peak_mib for each in runs)
        yield Result(f"{name} {events / 1e6:g} M", f"{seconds:.2f} s, {peak_mib:.0f} MiB")

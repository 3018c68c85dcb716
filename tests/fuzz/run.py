"""Runs the libFuzzer targets from seeds that the product itself writes."""

import argparse
import gzip
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

MAIN = Path(os.environ["HOPTRACE_BUILD"])
FUZZ = MAIN.parent / "fuzz"
HOPTRACE = MAIN / "tools/hoptrace"
TARGETS = ["records", "spool", "jsonl", "line", "words"]
SEGMENT_HEADER_BYTES, BATCH_HEADER_BYTES = 192, 48
NAMES, RECORDS = 3, 4

PYTHON_WORKER = """
import hoptrace
hoptrace.set_labels(rank=1, model="m")
nested = {"a": [1, -2.5, None, {"b": b"c", 3: 10**30}]}
with hoptrace.request("r"), hoptrace.span("s", metadata=nested):
    hoptrace.mark("x_start", metadata={"chunk_id": "one", "nan": float("nan"), "text": "\\u20ac"})
    hoptrace.mark("x_end")
"""


def record_segment(folder, *command):
    """The segment is linked from within the recording, so it is still there afterwards."""
    script = 'ln trace.db-spool/00000001.spool segment; exec "$@"'
    words = [HOPTRACE, "record", "-q", "--", "sh", "-c", script, "sh", *command]
    subprocess.run(words, cwd=folder, check=True)
    export = [HOPTRACE, "export", "trace.db", "--to=jsonl"]
    return (folder / "segment").read_bytes(), subprocess.check_output(export, cwd=folder)


def payloads(segment, wanted):
    at = SEGMENT_HEADER_BYTES
    while at < len(segment):
        kind, _, size = struct.unpack_from("HHI", segment, at)
        at += BATCH_HEADER_BYTES + size
        if kind == wanted:
            yield segment[at - size : at]


def make_seeds():
    seeds = {target: [] for target in TARGETS}
    for command in ([MAIN / "tests/worker", "every_call"], [sys.executable, "-c", PYTHON_WORKER]):
        with tempfile.TemporaryDirectory() as folder:
            segment, lines = record_segment(Path(folder), *command)
        names = b"".join(payloads(segment, NAMES))
        seeds["records"].append(
            struct.pack("<H", len(names)) + names + b"".join(payloads(segment, RECORDS))
        )
        seeds["spool"] += [segment, segment + b"\0"]
        seeds["jsonl"] += [lines, gzip.compress(lines), lines.decode().encode("utf-16")]
        seeds["line"] += lines.splitlines()
    seeds["words"] = [b"1.5GiB", b"30s", b"+5m", b"2031-05-17T14:30:00.25+02:00", b"a=1,b=x%2cy"]
    return seeds


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target (60)")
    parser.add_argument("--runs", type=int, help="instead: this many inputs, with a fixed seed")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    effort = (
        [f"-runs={options.runs}", "-seed=1"]
        if options.runs
        else [f"-max_total_time={options.seconds}"]
    )
    seeds, failed = make_seeds(), False
    for target in options.targets or TARGETS:
        corpus = FUZZ / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds[target]):
            (corpus / f"seed-{number}").write_bytes(seed)
        words = [FUZZ / "tests/fuzz" / target, corpus, *effort, "-timeout=60"]
        words += ["-max_len=8192", f"-artifact_prefix={FUZZ}/{target}-"]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
        lines = done.stderr.splitlines()
        summary = [line for line in lines if "DONE" in line]
        print(f"{target:8}", "\n".join(lines[-60:] if done.returncode else summary), flush=True)
        failed |= done.returncode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main())

"""Runs LTTng-UST as a peer, with buffers as large as hoptrace's largest ring."""

import contextlib
import os
import re
import shutil
import subprocess
import time

ENVIRONMENT = {"LTTNG_UST_ALLOW_BLOCKING": "1"}


def lttng(*words, check=True):
    return subprocess.run(
        ["lttng", "--no-sessiond", *words], check=check, capture_output=True, text=True
    )


@contextlib.contextmanager
def daemon():
    if lttng("list", check=False).returncode == 0:
        yield
        return
    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"]) as process:
        try:
            deadline = time.monotonic() + 20
            while lttng("list", check=False).returncode:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("bench: lttng-sessiond did not start")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def session(folder, events):
    """Blocks rather than drops, and checks that it did write that many events' worth."""
    name = f"hoptrace-bench-{os.getpid()}"
    output = folder / "lttng"
    lttng("create", name, f"--output={output}")
    try:
        buffers = ["--subbuf-size=4M", "--num-subbuf=4", "--blocking-timeout=inf"]
        lttng("enable-channel", "-u", "-s", name, *buffers, "bench")
        lttng("enable-event", "-u", "-s", name, "-c", "bench", "bench:*")
        lttng("start", name)
        os.sync()
        yield
        lttng("stop", name)
        discarded = re.findall(r"Discarded events: (\d+)", lttng("list", name).stdout)
        written = sum(path.stat().st_size for path in output.rglob("bench_*"))
        if discarded != ["0"] or written < 30 * events:
            raise SystemExit(f"bench: LTTng discarded {discarded} and wrote {written} bytes")
    finally:
        lttng("destroy", name)
        shutil.rmtree(output, ignore_errors=True)

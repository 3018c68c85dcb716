"""Runs Tracy as a peer. It broadcasts, so it gets a network of its own with only a loopback."""

import subprocess
from pathlib import Path

from harness import BUILD, medians, record, require_whole, run

PREFIX = BUILD.parent / "tracy"
SOURCE = Path(__file__).with_name("tracy_zones.cpp")
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "-"]
# As root it would also sample stacks and trace the scheduler, at its zones' expense.
ENVIRONMENT = {"TRACY_NO_SYS_TRACE": "1"}


def obstacle():
    """Why Tracy cannot be run here, or None."""
    if not (PREFIX / "complete").exists():
        return "Tracy is not installed"
    if subprocess.run([*ISOLATED, "true"], check=False, capture_output=True).returncode:
        return "Tracy needs unshare --net"
    return None


def spans_and_zones(folder, rounds, calls):
    program, trace = folder / "tracy_zones", folder / "tracy.db"
    flags = ["-std=c++17", "-O2", "-fno-plt", "-pthread", "-DTRACY_ENABLE", "-DNDEBUG"]
    flags += [f"-I{PREFIX}/include/tracy", f"-I{SOURCE.parents[2]}/client"]
    for libraries, name in ((PREFIX / "lib", "TracyClient"), (BUILD / "client", "hoptrace")):
        flags += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", f"-l{name}"]
    run("g++", "-o", program, SOURCE, *flags)
    output = record(trace, *ISOLATED, program, rounds, calls, env=ENVIRONMENT).output
    require_whole(trace, spans=rounds * calls)
    times, _, last = output.rstrip().rpartition("\n")
    # Compressed, a zone of a steady loop may take less than a byte.
    if medians(last)["received_bytes"] < rounds * calls / 10:
        raise SystemExit(f"bench: Tracy sent too little for its zones: {last}")
    return medians(times, warm_up=4)

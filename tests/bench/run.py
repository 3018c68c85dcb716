"""Measures hoptrace beside its peers, and prints a table. Run it on an idle machine."""

import argparse
import os
import platform
import sqlite3
import sys
import tempfile
from pathlib import Path

from harness import BUILD
from measures import MEASURES

parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
parser.add_argument("--rounds", type=int, default=3, help="of the long measures (3)")
parser.add_argument("--cold", action="store_true", help="do not warm the page cache before a burst")
parser.add_argument("--events", type=Path, help="a folder of JSON Lines (1 M synthetic events)")
parser.add_argument(
    "--python-views",
    metavar="COMMAND",
    help="prints stage and hop breakdowns of the folder that is appended to it",
)
parser.add_argument(
    "--millions", type=int, choices=(10, 100), default=100, help="of scale's largest trace (100)"
)
parser.add_argument(
    "--plot", type=Path, metavar="PATH", help="where scale draws its figures, as SVG"
)
options = parser.parse_args()
if unknown := set(options.measures) - set(MEASURES):
    parser.error(f"no such measure: {', '.join(unknown)}")

print(
    f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}, "
    f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n"
)
ROW = "{:31} {:>20}  {:23} {:>12}  {:15} {}"
print(ROW.format("measure", "hoptrace", "peer", "ratio", "target", "").rstrip())
missed = False
for name in options.measures or MEASURES:
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        for row in MEASURES[name](Path(folder), options):
            verdict = {True: "met", False: "MISSED", None: ""}[row.met]
            line = ROW.format(row.measure, row.ours, row.peer, row.ratio, row.target, verdict)
            print(line.rstrip(), flush=True)
            missed |= row.met is False
sys.exit(missed)

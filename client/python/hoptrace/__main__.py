"""Runs the bundled program as ``python -m hoptrace``."""

import os
import signal
import sys

from hoptrace._program import PROGRAM

if __name__ == "__main__":
    # Python ignores these two, and a recorded command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(PROGRAM, ["hoptrace", *sys.argv[1:]])

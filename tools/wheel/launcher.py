#!python
"""Runs the program in the package, where it finds the libraries that the wheel carries."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("hoptrace")
if not package or not package.origin:
    sys.exit(f"hoptrace: {sys.executable} does not find the package; install hoptrace again")
# Python ignores these two, and a recorded command would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(package.origin), "hoptrace"), sys.argv)

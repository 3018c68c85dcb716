"""Runs `top` in tmux, and reads its screen."""

import re
import shlex
import time
from pathlib import Path

from product import HOPTRACE, PATIENCE_S, leak_checked, run


class Terminal:
    def __init__(self, socket):
        self.words = ["tmux", "-u", "-f", "/dev/null", "-S", socket]

    def tmux(self, *words, **options):
        return run(*self.words, *words, **options).stdout

    def start(self, *words, size=(150, 40), before=""):
        top = shlex.join([str(HOPTRACE), "top", "--interval=50ms", *words])
        script = (
            f"trap : INT; {before} sh -c 'echo $$ >pid; exec \"$@\"' - {top}; "
            "echo status $?; stty; read x"
        )
        environment = {**leak_checked(), "LC_ALL": "C.UTF-8", "LINES": "5", "COLUMNS": "9"}
        environment.pop("LD_PRELOAD", None)
        self.tmux("new", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script, env=environment)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def shows(self, *patterns, without=None):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            screen = self.tmux("capture-pane", "-p")
            if all(re.search(pattern, screen, re.MULTILINE) for pattern in patterns) and not (
                without and re.search(without, screen, re.MULTILINE)
            ):
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)

    @property
    def pid(self):
        return int(Path("pid").read_text())

    def ends_in_order(self):
        self.shows("^status 0$", "baud", without="-echo |-icanon|q quit")

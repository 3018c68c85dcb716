"""Follows a page from top to bottom, in the current folder, as its reader would."""

import os
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

from pages import blocks
from product import BUILD, ROOT, cli, rows, run, value, wait_until

SERVER = Path(__file__).with_name("server.py")
# Whatever else a page runs may change this machine, and has to be listed as not run.
PROGRAMS = {"./app", "cc", "cut", "gzip", "hoptrace", "printf", "python", "sha256sum", "sqlite3"}
SERVICE = re.compile(r"hoptrace (collect|serve|ship .*--follow)\b")
ENVIRONMENT = {
    "PATH": os.pathsep.join(
        [str(BUILD / "tools"), str(Path(sys.executable).parent), os.environ["PATH"]]
    ),
    "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled"),
    "LD_LIBRARY_PATH": str(BUILD / "client"),
}


def shape(text):
    """What is left of output without its figures and its padding."""
    return " ".join(re.sub(r"(?<![\w.])[-+]?\d[\d,]*(\.\d+)?", "0", text).split())


def blocks_termination(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"SigBlk:\s*(\w+)", status)[1], 16) >> signal.SIGTERM - 1 & 1


class Reader:
    """A page's set-up changes these attributes, and then calls `follow`."""

    def __init__(self, text, start, channel):
        self.blocks, self.start, self.channel = blocks(text), start, channel
        self.environment = {**os.environ, **ENVIRONMENT}
        self.languages = {
            "sh": self.run_commands,
            "python": self.run_python,
            "c": self.compile_c,
            "sql": self.run_sql,
            "json": self.import_line,
        }
        self.instead = {}  # by a block's first words, what takes the place of its language's way
        self.stand_ins = {}  # by a URL of the manual, that of a server of the test's own
        self.clickhouse = None
        self.has_shipped = lambda: True
        self.prelude = "import hoptrace\n"
        self.recorder = "hoptrace record -o trace.db --"
        self.query = rows
        self.due_warnings = []  # any other fails the page
        self.printed = ""
        self.services = []
        self.is_done = False

    def assume_trace(self, *options):
        cli("record", "--on-full=wait", *options, "--", sys.executable, SERVER)

    def assume_programs(self, *names):
        for name in names:
            shutil.copy(SERVER, name)

    def follow(self):
        for words in self.instead:
            assert any(one.text.startswith(words) for one in self.blocks), f"stale: {words}"
        for block in self.blocks:
            ways = [way for words, way in self.instead.items() if block.text.startswith(words)]
            way = ways[0] if ways else self.languages.get(block.language)
            assert way, f"neither run nor listed:\n{block.text}"
            way(block)
            while self.services:
                self.stop_service()
        self.is_done = True

    def confine(self, command):
        """Turns a command to this test's channel and servers, and refuses any other."""
        for part in re.split(r"[|;]|&&", re.sub(r"'[^']*'", "''", command)):
            program = next(word for word in part.split() if not re.match(r"\w+=", word))
            assert program in PROGRAMS, f"neither run nor listed: {command}"
        command = re.sub(r"(--channel[ =]|HOPTRACE_CHANNEL=)\S+", rf"\g<1>{self.channel}", command)
        if command.startswith("hoptrace serve"):
            command = re.sub(r" --listen[ =]\S+", "", command) + " --listen 127.0.0.1:0"
        if command.startswith("hoptrace doctor"):
            command += f" {self.channel}"
        for url in set(re.findall(r"(?:--otlp[ =]|--clickhouse[ =]|(?=\b\w+://))(\S+)", command)):
            assert url in self.stand_ins, f"no server of the test's own stands in for {url}"
            command = command.replace(url, self.stand_ins[url])
        return command

    def run_command(self, command):
        words = ["bash", "-o", "pipefail", "-c", self.confine(command)]
        done = run(*words, env=self.environment, errors="replace")
        for warning in re.findall("warning.*", done.stderr):
            assert any(due in warning for due in self.due_warnings), f"{command}: {warning}"
        self.printed += done.stdout
        return done.stdout

    def run_commands(self, block):
        assert block.commands()
        for line in block.commands():
            command = line.removesuffix("&").strip()
            if not SERVICE.match(command):
                self.run_command(command)
                continue
            self.start_service(command)
            if not line.endswith("&"):
                self.stop_service()

    def start_service(self, command):
        """Returns once it has done its job for the first time."""
        words = shlex.split(self.confine(command))
        process = self.start(*words, env=self.environment)
        self.services.append(process)
        if words[1] == "collect":
            process.await_message("recording channel")
            trace = words[words.index("-o") + 1].replace("%h", os.uname().nodename)
            before = value("SELECT count(*) FROM hops", trace=trace)
            run(sys.executable, SERVER, env={**os.environ, "HOPTRACE_CHANNEL": self.channel})
            wait_until(lambda: value("SELECT count(*) FROM hops", trace=trace) == before + 100)
        elif words[1] == "serve":
            process.await_message("its metrics at")
        else:
            wait_until(
                lambda: process.poll() is not None
                or (blocks_termination(process) and self.has_shipped())
            )

    def stop_service(self):
        self.services.pop().finish(signal.SIGTERM)

    def run_python(self, block):
        Path("app.py").write_text(self.prelude + block.text)
        self.run_command(f"{self.recorder} python app.py")

    def compile_c(self, block):
        Path("app.c").write_text(block.text)
        self.run_command(f"cc -Wall -Wextra -Werror -I{ROOT}/client -c app.c")

    def run_sql(self, block):
        found = self.query(block.text)
        assert found, f"no rows:\n{block.text}"
        self.printed += f"{found}\n"

    def import_line(self, block):
        Path("line.jsonl").write_text(block.text)
        self.run_command("hoptrace export line.jsonl --to jsonl")

    def check_output(self, lines):
        """Each is in what has been printed, figures aside."""
        assert lines
        for line in lines:
            assert shape(line) in shape(self.printed), f"not printed: {line}"

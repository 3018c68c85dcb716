"""Gives each test a folder and a clean environment, and ends the processes that it starts."""

import os
import signal
import subprocess

import pytest
from product import HOPTRACE, PATIENCE_S, SHM, WORKER, leak_checked

# A job in the background, or under nohup, would hand these down as ignored.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def isolation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("SLURM_") or name == "RANK":
            monkeypatch.delenv(name)
    for name in ("CHANNEL", "RUN", "LABELS", "STAGE"):
        monkeypatch.delenv(f"HOPTRACE_{name}", raising=False)


@pytest.fixture
def channel():
    name = f"test-{os.urandom(6).hex()}"
    yield name
    for path in SHM.glob(f"hoptrace.{name}*"):
        path.unlink()


class Process(subprocess.Popen):
    def ask(self, count):
        """Has an obedient worker record that many ticks; says whether recording was on."""
        self.order(count)
        return self.answer()

    def order(self, count):
        self.stdin.write(f"{count}\n")
        self.stdin.flush()

    def answer(self):
        return {"on\n": True, "off\n": False}[self.stdout.readline()]

    def finish(self, number=None, status=0):
        if number:
            self.send_signal(number)
        _, messages = self.communicate(timeout=PATIENCE_S)
        assert self.returncode == status, messages
        return messages


@pytest.fixture
def start(channel):
    started = []

    def start(*words, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(Process([str(word) for word in words], text=True, **streams, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        with process:
            pass


@pytest.fixture
def worker(start, channel):
    def worker(*words):
        return start(WORKER, *(words or ["obey"]), env={**os.environ, "HOPTRACE_CHANNEL": channel})

    return worker


@pytest.fixture
def collect(start, channel):
    def collect(*options):
        process = start(HOPTRACE, "collect", "--channel", channel, *options, env=leak_checked())
        while "recording channel" not in (line := process.stderr.readline()):
            assert line, "the collector did not start"
        return process

    return collect


@pytest.fixture(params=["auto", "poll"])
def io(request):
    """Both back ends. c/test_collect.py checks that auto is io_uring wherever the kernel has it."""
    return f"--io={request.param}"

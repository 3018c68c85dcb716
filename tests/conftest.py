"""Gives each test a folder and a clean environment, and ends the processes that it starts."""

import fcntl
import os
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from product import CLEAN, HOPTRACE, PATIENCE_S, SHM, WORKER, leak_checked, pip_install, run
from tmux import Terminal

# LLVM's OpenMP leaves one, ending in pid and uid, for each process that skips its exit handlers.
OPENMP_NOTES = f"__KMP_REGISTERED_LIB_*_{os.getuid()}"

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


@pytest.fixture(autouse=True)
def deadline():
    """Ends a test that waits for a line which never comes."""

    def give_up(number, frame):
        pytest.fail("the test hangs")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(6 * PATIENCE_S)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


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

    def stop(self):
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOWAIT)

    def await_message(self, text):
        """Unbuffered, so that `finish` still gets all that follows."""
        line = b""
        while not (line.endswith(b"\n") and text.encode() in line):
            byte = os.read(self.stderr.fileno(), 1)
            assert byte, f"it ended without saying: {text}"
            line = byte if line.endswith(b"\n") else line + byte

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
    for process in reversed(started):
        process.kill()
        with process:
            pass


@pytest.fixture
def worker(start, channel):
    def worker(*words, on=(), program=WORKER):
        environment = {**os.environ, "HOPTRACE_CHANNEL": channel}
        return start(*on, program, *(words or ["obey"]), env=environment)

    return worker


@pytest.fixture
def collect(start, channel):
    def collect(*options, on=()):
        process = start(
            *on, HOPTRACE, "collect", "--channel", channel, *options, env=leak_checked()
        )
        process.await_message("recording channel")
        return process

    return collect


@pytest.fixture(params=["auto", "poll"])
def io(request):
    """Both back ends. c/test_collect.py checks that auto is io_uring wherever the kernel has it."""
    return f"--io={request.param}"


@pytest.fixture
def terminal():
    """A socket's path must be short."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        terminal = Terminal(f"{folder}/socket")
        yield terminal
        # LeakSanitizer can hang in a process that is hung up on. The server ends with its pane.
        os.killpg(int(terminal.tmux("display", "-p", "#{pane_pid}")), signal.SIGKILL)


@pytest.fixture
def torch_environment(tmp_path_factory):
    """For HOPTRACE_TORCH_PYTHON, which needs a build of its own; pytest's workers share one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "for-torch"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            pip_install(os.environ["HOPTRACE_TORCH_PYTHON"], "--target", folder)
    earlier = set(SHM.glob(OPENMP_NOTES))
    yield {**CLEAN, "PYTHONPATH": str(folder)}
    for note in set(SHM.glob(OPENMP_NOTES)) - earlier:
        if not Path("/proc", note.name.split("_")[-2]).exists():
            note.unlink(missing_ok=True)


class Host(tuple):
    """The words that run a command with another /dev/shm, boot id and mounts."""

    def path(self, path):
        """Where this process finds what that host has at the path."""
        return Path(f"/proc/{self.pid}/root{Path(path).absolute()}")

    def cli(self, *words, **options):
        return run(*self, HOPTRACE, *words, **options)

    def mount_disk(self, folder, size):
        os.mkdir(folder)
        run(*self, "mount", "-t", "tmpfs", "-o", f"size={size}", "disk", folder)

    def fill(self, folder):
        filler = self.path(folder) / "filler"
        with filler.open("ab", buffering=0) as file, pytest.raises(OSError, match="No space left"):
            file.writelines(iter(lambda: bytes(4096), None))
        return filler


@pytest.fixture
def new_host(start):
    def new_host(shm="64M"):
        boot_id = Path(f".boot-{uuid.uuid4()}")
        boot_id.write_text(boot_id.name.removeprefix(".boot-") + "\n")
        script = (
            f"mount -t tmpfs -o size={shm} shm /dev/shm; "
            f"mount --bind {boot_id} /proc/sys/kernel/random/boot_id; echo ready; exec cat"
        )
        holder = start("unshare", "--mount", "sh", "-ec", script)
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        host = Host(("nsenter", f"--target={holder.pid}", "--mount", "--wd"))
        host.pid = holder.pid
        return host

    return new_host


@pytest.fixture
def host(new_host):
    return new_host()

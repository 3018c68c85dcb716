"""Records a script or notebook from within, by running a collector beside it."""

import atexit
import contextlib
import os
from collections.abc import Iterator
from typing import Literal

from hoptrace import _core
from hoptrace._process import attach, resume_diversion
from hoptrace._program import PROGRAM, HoptraceError, check, flags
from hoptrace._trace import Trace

_idle_channels: list[str] = []
os.register_at_fork(after_in_child=_idle_channels.clear)


@contextlib.contextmanager
def _channel() -> Iterator[str]:
    """Uses a channel again, so that workers left from an earlier block are recorded too."""
    channel = _idle_channels.pop() if _idle_channels else f"python-{os.urandom(8).hex()}"
    try:
        yield channel
    finally:
        _idle_channels.append(channel)


@atexit.register
def _visit_idle_channels() -> None:
    """A channel's last user removes it on leaving, but pool workers end without leaving."""
    if _idle_channels and not _core.enabled():
        for channel in _idle_channels:
            _core.attach(channel)


@contextlib.contextmanager
def _collector(arguments: list[str]) -> Iterator[None]:
    # Imported here, so that a worker that only records does not pay for them.
    import socket
    import subprocess
    import tempfile

    owner = os.getpid()
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile() as messages:
        with theirs:
            # In a session of its own, Ctrl-C reaches the script and not the collector.
            process = subprocess.Popen(
                [PROGRAM, "collect", "--quiet", f"--control-fd={theirs.fileno()}", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=messages,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            ours.settimeout(None)
            if ours.recv(1):
                yield
        finally:
            # A forked child that leaves the block must not end its parent's recording.
            if os.getpid() == owner:
                ours.shutdown(socket.SHUT_WR)
                status = process.wait()
                messages.seek(0)
                check(status, messages.read(), stacklevel=5)


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str] = "trace.db",
    *,
    run: str | None = None,
    on_full: Literal["drop", "wait"] | None = None,
    shm_budget: int | str | None = None,
    io: Literal["auto", "uring", "poll"] | None = None,
    retain: float | str | None = None,
    max_size: int | str | None = None,
    spool_limit: int | str | None = None,
) -> Iterator[Trace]:
    """Records this process, and those started within the block, as a new run of the trace.

    The options are those of ``hoptrace record``. The trace is complete when the block ends.
    """
    output = os.path.abspath(os.path.expanduser(path))
    options = {
        "run": run,
        "on_full": on_full,
        "shm_budget": shm_budget,
        "io": io,
        "retain": retain,
        "max_size": max_size,
        "spool_limit": spool_limit,
    }
    previous = os.environ.get("HOPTRACE_CHANNEL") or None
    with (
        _channel() as channel,
        _collector(flags({"channel": channel, "output": output, **options})),
    ):
        attach(channel)
        try:
            yield Trace(output.replace("%h", os.uname().nodename))
        finally:
            try:
                attach(previous)
            except HoptraceError:  # its collector has ended meanwhile
                attach(None)
            resume_diversion()

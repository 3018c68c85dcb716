"""A process's share in a collector that belongs to nobody; proto/members.h is the other side.

The locks are POSIX record locks, which a death releases and a forked child does not inherit.
Closing any descriptor of the file releases them too, so a process opens it only once at a time.
"""

import contextlib
import errno
import fcntl
import os
import threading
import time

from hoptrace._program import PROGRAM

_DOOR, _MEMBERS, _COLLECTOR, _READY = range(4)
_PATIENCE_S = 60
_STEP_S = 0.002


class Membership:
    """Made without joining. Its methods raise only OSError."""

    def __init__(self, run_id: str, folder: str) -> None:
        # Imported here and below, so that a worker that never starts a run does not pay for them.
        import hashlib

        self._folder = folder
        self._run = str(run_id).encode("utf-8", "backslashreplace").replace(b"\0", b"\\x00")
        # The folder is known by its inode, whatever links and mounts lead to it.
        status = os.stat(folder)
        digest = hashlib.blake2s(b"%d %s" % (os.geteuid(), self._run), digest_size=8).hexdigest()
        self.channel = f"private-{status.st_dev:x}-{status.st_ino:x}-{digest}"
        self._path = f"/dev/shm/hoptrace.{self.channel}@members"
        self._fd: int | None = None

    def join(self) -> None:
        """Returns once recording is on, which it then stays until `leave`."""
        deadline = time.monotonic() + _PATIENCE_S
        try:
            while not self._try_to_join(deadline):
                if time.monotonic() > deadline:
                    raise self._timeout()
                time.sleep(_STEP_S)
        except BaseException:
            self.leave(is_recording=False)
            raise

    def is_served(self) -> bool:
        return self._fd is not None and _is_locked(self._fd, _READY)

    def leave(self, *, is_recording: bool) -> None:
        """Never waits. If recording is on and no collector lives, one is sent to take over."""
        if self._fd is None:
            return
        fcntl.lockf(self._fd, fcntl.LOCK_UN)
        is_deserted = not _is_locked(self._fd, _COLLECTOR)
        if is_deserted and not is_recording and _try_lock(self._fd, 0, length=_READY + 1):
            with contextlib.suppress(FileNotFoundError):
                if os.fstat(self._fd).st_nlink:
                    os.unlink(self._path)
        self.close()
        if is_deserted and is_recording:
            try:
                threading.Thread(target=self._rescue, name="hoptrace-rescue", daemon=False).start()
            except RuntimeError:  # the interpreter is shutting down
                self._rescue()

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)

    def _open(self) -> int:
        if self._fd is None:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            if os.fstat(self._fd).st_uid != os.geteuid():
                self.close()
                raise PermissionError(errno.EACCES, "it belongs to another user", self._path)
        return self._fd

    def _try_to_join(self, deadline: float) -> bool:
        fd = self._open()
        is_member = _try_lock(fd, _MEMBERS, fcntl.LOCK_SH)
        if not os.fstat(fd).st_nlink:  # its collector has ended
            self.close()
            return False
        if is_member and not _is_locked(fd, _COLLECTOR) and _try_lock(fd, _DOOR):
            # The door's last holder may have spawned one, and seen it fail, since the test above.
            if not _is_locked(fd, _COLLECTOR) and os.fstat(fd).st_nlink:
                self._spawn(deadline - time.monotonic())
            fcntl.lockf(fd, fcntl.LOCK_UN, 1, _DOOR)
        return is_member and self.is_served()

    def _timeout(self) -> OSError:
        return TimeoutError(
            f"{self._folder}: no collector was ready within {_PATIENCE_S} s; "
            "see what `hoptrace doctor` finds"
        )

    def _spawn(self, patience_s: float) -> None:
        import subprocess

        run = [b"--run=" + self._run] if self._run else []
        options = ["--quiet", f"--channel={self.channel}", f"--shared={self._folder}"]
        try:
            result = subprocess.run(
                [os.fsencode(word) for word in (PROGRAM, "collect", *options)] + run,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd="/",
                start_new_session=True,
                timeout=patience_s,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise self._timeout() from None
        # Without a pid, either it failed or another collector came first. A program that ignores
        # SIGCHLD sees every status as 0, so the message counts too.
        if result.stdout:
            _reap_if_adopted(int(result.stdout))
        elif result.returncode or result.stderr:
            lines = result.stderr.decode(errors="replace").splitlines()
            raise OSError(lines[-1] if lines else f"hoptrace ended with status {result.returncode}")

    def _rescue(self) -> None:
        # If this fails too, every view of the trace says how to recover it.
        with contextlib.suppress(OSError):
            self._spawn(_PATIENCE_S)


def _try_lock(fd: int, byte: int, kind: int = fcntl.LOCK_EX, length: int = 1) -> bool:
    try:
        fcntl.lockf(fd, kind | fcntl.LOCK_NB, length, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _is_locked(fd: int, byte: int) -> bool:
    os.lseek(fd, byte, os.SEEK_SET)
    try:
        os.lockf(fd, os.F_TEST, 1)
    except (BlockingIOError, PermissionError):
        return True
    return False


def _reap_if_adopted(pid: int) -> None:
    """A container's first process inherits the collector, which would then end as its zombie."""

    def reap() -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)

    with contextlib.suppress(ChildProcessError, RuntimeError):
        if os.waitpid(pid, os.WNOHANG) == (0, 0):
            threading.Thread(target=reap, name="hoptrace-reaper", daemon=True).start()

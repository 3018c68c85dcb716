"""Stands in for sglang-omni's ``profiler.event_recorder``, and records into a trace."""

import contextvars
import dataclasses
import errno
import functools
import logging
import os
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any

from hoptrace import _core, _process
from hoptrace._core import emit, get_active_stage
from hoptrace._membership import Membership

__all__ = [
    "RequestEvent",
    "RequestEventBuffer",
    "RequestEventRecorder",
    "RequestEventSnapshot",
    "emit",
    "emit_model_path_end",
    "emit_model_path_start",
    "get_active_stage",
    "get_recorder",
    "reset_active_stage",
    "set_active_stage",
]

logger = logging.getLogger(__name__)


def set_active_stage(stage: str | None) -> contextvars.Token[str | None]:
    """Gives ``emit(stage=None)`` a stage, in this context and on this thread."""
    _core.bind_thread_stage(stage)
    return _core.active_stage.set(stage)


def reset_active_stage(token: contextvars.Token[str | None] | None) -> None:
    """Goes back to the stage from before the token; without one, to no stage."""
    if token is None:
        _core.active_stage.set(None)
    else:
        _core.active_stage.reset(token)
    _core.bind_thread_stage(None)


@dataclasses.dataclass(frozen=True)
class RequestEvent:
    """An event as a value. `to_dict` gives a line of the JSON Lines that hoptrace imports."""

    request_id: str
    stage: str
    event_name: str
    timestamp_ns: int
    run_id: str | None = None
    pid: int | None = None
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RequestEventSnapshot:
    """One request's part in an event of a whole batch."""

    request_id: str
    metadata: Mapping[str, object]


class RequestEventBuffer(threading.local):
    """Holds a thread's events from the time they happen until their stage is given."""

    def __init__(self) -> None:
        self.records: list[RequestEvent] = []

    def capture(
        self,
        event_name: str,
        snapshots: Iterable[RequestEventSnapshot],
        metadata: Mapping[str, object],
    ) -> None:
        """Keeps an event for each snapshot, all with one time. While off, reads no snapshot."""
        if _core.enabled():
            now_ns = time.time_ns()
            origin = {"worker": threading.current_thread().name, "monotonic_s": time.monotonic()}
            self.records += (
                RequestEvent(
                    each.request_id,
                    "",
                    event_name,
                    now_ns,
                    metadata={**metadata, **each.metadata, **origin},
                )
                for each in snapshots
            )

    def flush(self, *, stage: str | None) -> None:
        events, self.records = self.records, []
        for event in events:
            emit(
                request_id=event.request_id,
                stage=stage,
                event_name=event.event_name,
                metadata=event.metadata,
                timestamp_ns=event.timestamp_ns,
            )


@dataclasses.dataclass(frozen=True)
class _Run:
    id: str
    folder: str
    stage: str
    membership: Membership

    @property
    def path(self) -> str:
        return os.path.join(self.folder, "trace.db")


def _make_folder(event_dir: str | os.PathLike[str]) -> str:
    folder = os.path.realpath(os.path.expanduser(event_dir))
    os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK, effective_ids=True):
        raise PermissionError(errno.EACCES, "cannot write a trace in this folder", folder)
    return folder


class RequestEventRecorder:
    """Starts and stops the process's part in a run. `get_recorder` gives the only one."""

    emit = staticmethod(emit)
    is_active = staticmethod(_core.enabled)

    def __init__(self) -> None:
        self._run: _Run | None = None
        self._make_locks()

    def _make_locks(self) -> None:
        # Only the first is held while waiting for a collector, so `stop` never waits for one.
        # They are reentrant for the sake of signal handlers.
        self._starting = threading.RLock()
        self._changing = threading.RLock()

    def _after_fork_in_child(self) -> None:
        self._make_locks()
        if self._run:
            self._run.membership.close()

    def active_run_id(self) -> str | None:
        """The id that `start` was given, while that run records."""
        run = self._run
        return run.id if run and _core.enabled() else None

    def active_path(self) -> str | None:
        """What `start` returned, while that run records."""
        run = self._run
        return run.path if run and _core.enabled() else None

    def capture_active_run_timestamp_ns(self) -> tuple[str, int] | None:
        """While recording: an id for ``emit(expected_run_id=...)``, and the time."""
        run = self._run
        return (run.id if run else "", time.time_ns()) if _core.enabled() else None

    def start(self, run_id: str, event_dir: str | os.PathLike[str], stage: str) -> str:
        """Joins the run, and returns its trace's path once events are recorded; or raises OSError.

        The process stays in the run that it is in if the id is the same, and otherwise leaves it.
        """
        with self._starting:
            with self._changing:
                old = self._run
                if old and old.id == run_id:
                    if old.membership.is_served():
                        return old.path
                    # This is a forked child, or the collector is gone.
                    old.membership.close()
                    event_dir, stage = old.folder, old.stage
            if old and old.id != run_id:
                logger.warning("leaving run %s for run %s", old.id, run_id)
            elif not old and _core.enabled():
                logger.warning("run %s takes this process's events until it stops", run_id)
            # The old run lasts until the new one is on, so other threads' events all find one.
            try:
                folder = _make_folder(event_dir)
                run = _Run(run_id, folder, stage, Membership(run_id, folder))
                run.membership.join()
                self._move_to(run)
            except BaseException:
                self.stop()
                raise
            logger.info("recording run %s into %s", run_id, run.path)
            return run.path

    def stop(self, *, run_id: str | None = None) -> str | None:
        """Leaves the run, unless `run_id` is another's. Returns its path if so, at once."""
        with self._changing:
            run = self._run
            if run is None:
                return None
            if run_id is not None and run_id != run.id:
                logger.warning("not stopping: run %s is active, not %s", run.id, run_id)
                return None
            self._move_to(None)
            return run.path

    def _move_to(self, run: _Run | None) -> None:
        with self._changing:
            old, self._run = self._run, run
            was_recording = _core.enabled()
            _core.bind_run(run and run.id, run and run.stage)
            error = _process.divert(run.membership.channel if run else None)
            # Only now, when nothing more can enter its rings, may the old collector end.
            if old:
                old.membership.leave(is_recording=was_recording)
            if run and error:
                raise OSError(
                    error, f"cannot attach to its collector: {os.strerror(error)}", run.path
                )


_recorder = RequestEventRecorder()
os.register_at_fork(after_in_child=_recorder._after_fork_in_child)


def get_recorder() -> RequestEventRecorder:
    return _recorder


@functools.cache
def _boot_id() -> str | None:
    try:
        with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            return file.read().strip() or None
    except OSError:
        return None


def _clock_reading() -> dict[str, object]:
    return {
        "clock": "CLOCK_MONOTONIC",
        "host_boot_id": _boot_id(),
        "monotonic_ns": time.monotonic_ns(),
    }


def emit_model_path_start(request_id: str) -> None:
    """Opens the interval ``model_path`` in the active stage."""
    if _core.enabled():
        metadata = _clock_reading()
        emit(request_id=request_id, stage=None, event_name="model_path_start", metadata=metadata)


def emit_model_path_end(request_id: str, *, status: str) -> None:
    """Closes it."""
    if _core.enabled():
        metadata = {**_clock_reading(), "status": status}
        emit(request_id=request_id, stage=None, event_name="model_path_end", metadata=metadata)

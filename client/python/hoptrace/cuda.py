"""GPU spans, timers, memory gauges, and hand-offs between processes over CUDA IPC.

`span` and `record_memory` never raise, wait for the GPU or start CUDA. `CudaTimer`, `send` and
`receive` work for the program itself, with or without a collector, so they raise `CudaError`.
"""

import contextlib
import errno
import operator
import os
import time
from collections.abc import Mapping
from typing import Any, SupportsIndex

from hoptrace import _core
from hoptrace._core import cuda_span as span
from hoptrace._program import HoptraceError
from hoptrace._reserved import record_torch_memory
from hoptrace._streams import locate

__all__ = [
    "CudaError",
    "CudaTimer",
    "Ticket",
    "flush",
    "receive",
    "record_memory",
    "release",
    "send",
    "span",
]

_NO_CHUNK = -(1 << 63)
_CAUSES = {
    errno.ENODEV: "this process has no usable GPU, or was forked after CUDA had started; "
    "see `hoptrace doctor`",
    errno.EBUSY: "the stream is being captured into a graph; do this around the replay",
    errno.EIO: "CUDA failed, as it does once a kernel has",
    errno.EAGAIN: "too many tickets stand for unfinished work; let the GPU catch up",
    errno.ESRCH: "its sender has ended, has released it, or is in another PID namespace",
    errno.EACCES: "/proc does not show its sender's descriptors; run both as one user",
}


class CudaError(HoptraceError):
    """A timer or a hand-off failed. `errno` is as in hoptrace_cuda.h."""

    errno = 0


def _check(error: int, action: str, if_invalid: str = "") -> None:
    if error:
        cause = if_invalid if error == errno.EINVAL else _CAUSES.get(error)
        failure = CudaError(f"cannot {action}: {cause or os.strerror(error)}")
        failure.errno = error
        raise failure


def flush(timeout: float | None = None) -> int:
    """Waits until the GPU spans that have ended are recorded. Returns how many still are not."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    step_s = 0.05  # in steps, so that Ctrl-C is heard
    while True:
        left_s = max(0.0, deadline - time.monotonic())
        waiting = _core.cuda_flush(int(min(step_s, left_s) * 1e9))
        if not waiting or left_s <= step_s:
            return waiting
        step_s *= 1.5


def release() -> None:
    """Flushes, frees hoptrace's CUDA events and voids its tickets. Call it before a reset."""
    _core.cuda_release()


def record_memory(stream: object = None, *, stage: str | None = None) -> None:
    """Records gauges of the memory of the stream's device, and of torch's allocator."""
    if _core.enabled():
        with contextlib.suppress(Exception):
            handle, device = locate(stream)
            _core.cuda_memory((handle, device), stage)
            record_torch_memory(stage, device)


class CudaTimer:
    """Times the work that is put on a stream between `start` and `stop`, or within a block.

    Only `elapsed_ms` waits. With a name, each timing is also a GPU span.
    """

    def __init__(self, name: str | None = None, stream: object = None) -> None:
        self._name, self._stream = name, stream
        self._timer = _core.timer_new()
        self._span: _core.Span | None = None

    def start(self, stream: object = None) -> None:
        stream = self._stream if stream is None else stream
        self._end_span()
        _check(_core.timer_start(self._timer, locate(stream)), "start the timer")
        if self._name is not None:
            self._span = span(self._name, stream).__enter__()

    def _end_span(self) -> None:
        if self._span is not None:
            self._span.__exit__(None, None, None)
            self._span = None

    def stop(self) -> None:
        self._end_span()
        cause = "it is not started, or is on another thread's per-thread stream"
        _check(_core.timer_stop(self._timer), "stop the timer", cause)

    def _read(self, wait: bool) -> float | None:
        error, ms = _core.timer_elapsed(self._timer, wait)
        if error == errno.EAGAIN:
            return None
        _check(error, "read the timer", "call start() and stop() first")
        return ms

    def ready(self) -> bool:
        """Whether `elapsed_ms` would return at once."""
        return self._read(wait=False) is not None

    def elapsed_ms(self) -> float:
        return self._read(wait=True) or 0.0

    def __enter__(self) -> "CudaTimer":
        self.start()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        with contextlib.suppress(CudaError) if kind else contextlib.nullcontext():
            self.stop()


# No dataclass, since every worker would pay for importing that module.
class Ticket:
    """Stands for the work that was on the sender's stream. `data` is C's hoptrace_cuda_ticket."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @property
    def data(self) -> bytes:
        return self._data

    def __eq__(self, other: object) -> bool:
        return self._data == other._data if isinstance(other, Ticket) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._data)


def send(
    to_stage: str,
    stream: object = None,
    *,
    nbytes: SupportsIndex | None = None,
    chunk_id: SupportsIndex | None = None,
    request_id: object = None,
    stage: str | None = None,
    metadata: Mapping[Any, object] | None = None,
) -> Ticket:
    """Makes a ticket for the work now on the stream, to be pickled with the buffer's handle."""
    data = bytearray(_core.TICKET_BYTES)
    chunk = _NO_CHUNK if chunk_id is None else operator.index(chunk_id)
    size = -1 if nbytes is None else operator.index(nbytes)
    error = _core.cuda_hand_off(
        True, data, locate(stream), to_stage, chunk, size, request_id, stage, metadata
    )
    _check(error, "make a ticket", "the stage or the request has no name")
    return Ticket(bytes(data))


def receive(
    ticket: Ticket,
    from_stage: str,
    stream: object = None,
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: Mapping[Any, object] | None = None,
) -> None:
    """Makes the stream wait for the ticket's work. The caller does not wait."""
    error = _core.cuda_hand_off(
        False, bytearray(ticket.data), locate(stream), from_stage, 0, 0, request_id, stage, metadata
    )
    _check(error, "wait on the ticket", "it is damaged, or the stage or the request has no name")

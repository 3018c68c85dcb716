"""Settings of the whole process. The environment carries two of them to spawned children."""

import contextlib
import errno
import math
import numbers
import os
import sys
import threading

from hoptrace import _core
from hoptrace._program import HoptraceError

_ATTACH_FAILURES = {
    errno.EINVAL: "a name is 1 to 64 letters, digits, '.', '_' or '-'",
    errno.EACCES: "it belongs to another user",
    errno.EPROTO: "it is in use by another version of hoptrace",
}
_TEXT_MAX_BYTES = 1024
# Linux refuses to start a program that has a variable of 128 KiB.
_VARIABLE_MAX_BYTES = 32 * 1024

_GPU_PATIENCE_NS = 5_000_000_000

_diversion: str | None = None


def set_stage(name: str | None) -> None:
    """Sets the stage of whatever the process records outside a `stage` block."""
    _core.set_stage(name)


def _escape(text: str) -> str:
    data = text.replace("\0", "\\x00").encode("utf-8", "backslashreplace")
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"%,=" else f"%{byte:02x}"
        for byte in data[: _TEXT_MAX_BYTES + 1]  # enough for the library to count it as too long
    )


def _spell(value: object) -> str:
    if type(value).__name__ in ("bool", "bool_"):  # NumPy's too
        return str(value).lower()
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return repr(float(value))
    text = _escape(str.__str__(value) if isinstance(value, str) else str(value))
    # One escape keeps "1" and "true" from being read as a number and a boolean.
    could_be_literal = text in ("true", "false") or text.lstrip("-")[:1].isdigit()
    return f"%{ord(text[0]):02x}{text[1:]}" if could_be_literal else text


def set_labels(**labels: object) -> None:
    """Labels the process, and those that it starts from now on, for ``--by LABEL``."""
    for key, value in labels.items():
        prefix = _escape(key) + "="
        try:
            label = prefix + _spell(value)
        except Exception:
            label = prefix + _escape(f"<unprintable {type(value).__name__}>")
        _core.set_labels(label)
        inherited = os.environ.get("HOPTRACE_LABELS", "").split(",")
        variable = ",".join(
            [*(old for old in inherited if old and not old.startswith(prefix)), label]
        )
        if len(variable) <= _VARIABLE_MAX_BYTES:
            os.environ["HOPTRACE_LABELS"] = variable


def _await_gpu_spans() -> None:
    """As exit() does. Once the process has left its session, their ends could not be recorded."""
    if _core.enabled():
        _core.cuda_flush(_GPU_PATIENCE_NS)


def attach(channel: str | None) -> None:
    """Moves the process, and those that it starts from now on, to a channel, or to none."""
    _await_gpu_spans()
    if error := _core.attach(channel):
        cause = _ATTACH_FAILURES.get(error, os.strerror(error))
        raise HoptraceError(f"cannot attach to channel {channel!r}: {cause}")
    if channel is None:
        os.environ.pop("HOPTRACE_CHANNEL", None)
    else:
        os.environ["HOPTRACE_CHANNEL"] = channel


def divert(channel: str | None) -> int:
    """Moves the process alone to a channel, or with None back to its own. Returns an errno."""
    global _diversion
    _diversion = channel
    _await_gpu_spans()
    if not _core.enabled():
        _core.attach(None)  # it may still map an ended channel of the same name
    error = _core.attach(channel or os.environ.get("HOPTRACE_CHANNEL") or None)
    if error:
        _core.attach(None)
    return error


def resume_diversion() -> None:
    """For when `attach` has moved a diverted process for a while."""
    if _diversion:
        _core.attach(_diversion)


def _note_orderly_end() -> None:
    """multiprocessing ends its children by os._exit, which a collector cannot tell from a kill."""
    processes = sys.modules.get("multiprocessing.process")
    if processes is not None and processes.parent_process() is not None:
        _await_gpu_spans()
        _core.exiting()


# Such a child runs these hooks, unlike those of atexit. They are refused during shutdown.
with contextlib.suppress(AttributeError, RuntimeError):
    threading._register_atexit(_note_orderly_end)  # type: ignore[attr-defined]

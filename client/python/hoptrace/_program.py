"""The bundled ``hoptrace`` program, and how what it says reaches Python."""

import os
import warnings
from collections.abc import Mapping

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hoptrace")


class HoptraceError(Exception):
    """A collector could not run, or a query failed."""


class HoptraceWarning(UserWarning):
    """Something was dropped or skipped."""


def flags(options: Mapping[str, object]) -> list[str]:
    """True is a switch. A name that Python keeps for itself, as ``from_``, ends in ``_``."""
    return [
        f"--{name.rstrip('_').replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


def check(status: int, messages: bytes, stacklevel: int) -> None:
    """Raises the program's last message if it failed, and warns of the others."""
    lines = [
        line.removeprefix("hoptrace: ") for line in messages.decode(errors="replace").splitlines()
    ]
    for line in lines[:-1] if status else lines:
        warnings.warn(line.removeprefix("warning: "), HoptraceWarning, stacklevel=stacklevel + 1)
    if status:
        raise HoptraceError(
            lines[-1] if lines and status > 0 else f"hoptrace ended with status {status}"
        )

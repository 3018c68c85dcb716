"""Records where a request's time goes, across processes.

Run a program under ``hoptrace record``, or use `record`; then read the trace with
``hoptrace report`` or `open`. The recording calls never raise, and do nothing while off.
"""

# Nothing is imported on first use: a module's __getattr__ keeps Python from caching the lookup in
# `hoptrace.mark(...)`, which then costs a tenth of the call.
from hoptrace import cuda as cuda
from hoptrace._core import VERSION as _VERSION
from hoptrace._core import (
    Scope,
    Span,
    add_span,
    enabled,
    gauge,
    mark,
    received,
    request,
    sent,
    span,
    stage,
)
from hoptrace._process import attach, set_labels, set_stage
from hoptrace._program import HoptraceError, HoptraceWarning
from hoptrace._recording import record
from hoptrace._reserved import Frame, frame, pool, video, workload
from hoptrace._trace import Trace
from hoptrace._trace import open as open  # not in __all__: `import *` must not hide the builtin

__version__: str = _VERSION

__all__ = [
    "Frame",
    "HoptraceError",
    "HoptraceWarning",
    "Scope",
    "Span",
    "Trace",
    "add_span",
    "attach",
    "enabled",
    "frame",
    "gauge",
    "mark",
    "pool",
    "received",
    "record",
    "request",
    "sent",
    "set_labels",
    "set_stage",
    "span",
    "stage",
    "video",
    "workload",
]

"""Tells an exception that a signal handler raised from one that a user's object did."""

import signal
from types import TracebackType


def _code_of(handler: object) -> object:
    function = getattr(handler, "func", handler)  # a functools.partial
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def passes_handler(traceback: TracebackType | None) -> bool:
    handlers = [signal.getsignal(number) for number in range(1, signal.NSIG)]
    codes = [_code_of(handler) for handler in handlers if callable(handler)]
    while traceback and traceback.tb_frame.f_code not in codes:
        traceback = traceback.tb_next
    return traceback is not None

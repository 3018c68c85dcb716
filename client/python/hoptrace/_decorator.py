"""Spans as decorators of plain, async and generator functions."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from hoptrace._core import Span, current_request, current_span, current_stage

Function = Callable[..., Any]


_VARIABLES = (current_span, current_request, current_stage)


class _Nesting:
    """Keeps a generator's span, request and stage in force only while it runs."""

    def __init__(self) -> None:
        self._other = [variable.get() for variable in _VARIABLES]

    def swap(self, *exception: object) -> None:
        for i, variable in enumerate(_VARIABLES):
            other, self._other[i] = self._other[i], variable.get()
            if other is not self._other[i]:
                variable.set(other)

    __enter__ = __exit__ = swap


def _disown(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Takes the first step unseen by the event loop, which must close only the wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _plain(span: Span, name: str, function: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with span._copy(name):
            return function(*args, **kwargs)

    return wrapper


def _coroutine(span: Span, name: str, function: Function) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with span._copy(name):
            return await function(*args, **kwargs)

    return wrapper


def _generator(span: Span, name: str, function: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        nesting = _Nesting()
        with span._copy(name):
            nesting.swap()
            resume, argument = generator.send, None
            while True:
                try:
                    with nesting:
                        box = [resume(argument)]  # a local would keep the item alive
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, argument = generator.send, (yield box.pop())
                except BaseException as error:
                    resume, argument = generator.throw, error

    return wrapper


def _async_generator(span: Span, name: str, function: Function) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        nesting = _Nesting()
        with span._copy(name):
            nesting.swap()
            step = _disown(generator)
            while True:
                try:
                    with nesting:
                        box = [await step]
                except StopAsyncIteration:
                    return
                try:
                    step = generator.asend((yield box.pop()))
                except BaseException as error:
                    step = generator.athrow(error)

    return wrapper


_WRAPPERS = (
    (inspect.isasyncgenfunction, _async_generator),
    (inspect.isgeneratorfunction, _generator),
    (inspect.iscoroutinefunction, _coroutine),
)


def decorate(span: Span, function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(span, function.__func__))
    wrap = next((wrap for matches, wrap in _WRAPPERS if matches(function)), _plain)
    name = getattr(function, "__qualname__", type(function).__name__)
    return functools.update_wrapper(wrap(span, name, function), function)

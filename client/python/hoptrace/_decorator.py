"""Spans as decorators of plain, async and generator functions."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from hoptrace._core import Span, current_span

Function = Callable[..., Any]


class _Nesting:
    """Makes a generator's spans the open ones only while it runs, and its consumer's otherwise."""

    def __init__(self) -> None:
        self._other = current_span.get()

    def swap(self, *exception: object) -> None:
        current = current_span.get()
        current_span.set(self._other)
        self._other = current

    __enter__ = __exit__ = swap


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
                        item = resume(argument)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, argument = generator.send, (yield item)
                except BaseException as error:
                    resume, argument = generator.throw, error

    return wrapper


def _async_generator(span: Span, name: str, function: Function) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        nesting = _Nesting()
        with span._copy(name):
            nesting.swap()
            resume, argument = generator.asend, None
            while True:
                try:
                    with nesting:
                        item = await resume(argument)
                except StopAsyncIteration:
                    return
                try:
                    resume, argument = generator.asend, (yield item)
                except BaseException as error:
                    resume, argument = generator.athrow, error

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

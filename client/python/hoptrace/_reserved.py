"""Helpers that record ordinary spans and marks under the names that some views look for."""

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, SupportsIndex, TypeVar

from hoptrace._core import Span, enabled, gauge, mark, span

_MIB = 1 << 20

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _never_raises(
    otherwise: Callable[[], _Result],
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """`otherwise` stands in for a call that fails, and makes one that is counted as bad."""

    def decorate(helper: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @functools.wraps(helper)
        def call(*values: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            try:
                return helper(*values, **keywords)
            except (TypeError, ValueError):
                return otherwise()

        return call

    return decorate


def _bad_mark() -> None:
    mark("")


def _with_fields(metadata: object, fields: dict[str, object]) -> dict[Any, object]:
    if metadata is None:
        return fields
    return (
        {**metadata, **fields} if isinstance(metadata, Mapping) else {"value": metadata, **fields}
    )


def record_torch_memory(stage: str | None, device: int = -1) -> None:
    """Never imports torch, nor starts CUDA. A negative device is the current one."""
    with contextlib.suppress(Exception):
        cuda = sys.modules["torch"].cuda
        if cuda.is_initialized():
            which = () if device < 0 else (device,)
            gauge("gpu_peak_memory_mb", cuda.max_memory_allocated(*which) / _MIB, stage=stage)
            gauge("gpu_allocated_mb", cuda.memory_allocated(*which) / _MIB, stage=stage)


class Frame:
    """What `frame` returns. Entering it gives the span."""

    __slots__ = ("_span", "_stage")

    def __init__(self, inner: Span, stage: str | None) -> None:
        self._span, self._stage = inner, stage

    def __enter__(self) -> Span:
        return self._span.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._span.__exit__(*exception)
        if "torch" in sys.modules and enabled():
            record_torch_memory(self._stage)


@_never_raises(lambda: Frame(span(""), None))
def frame(
    index: SupportsIndex | None = None,
    *,
    items: SupportsIndex | None = None,
    request_id: object = None,
    stage: str | None = None,
    metadata: Mapping[Any, object] | None = None,
) -> Frame:
    """A span for one video frame. The spans inside it are its phases; its items, the detections."""
    fields = metadata if index is None else _with_fields(metadata, {"index": index})
    inner = span("frame", items=items, request_id=request_id, stage=stage, metadata=fields)
    return Frame(inner, stage)


@_never_raises(_bad_mark)
def video(
    *,
    model: str | None = None,
    mode: str | None = None,
    resolution: str | tuple[int, int] | None = None,
    source_fps: float | None = None,
    request_id: object = None,
    stage: str | None = None,
    metadata: Mapping[Any, object] | None = None,
) -> None:
    """Says what the stage's frames are of. A resolution is text, or (width, height)."""
    if isinstance(resolution, tuple | list):
        resolution = "x".join(map(str, resolution))
    fields = {"model": model, "mode": mode, "resolution": resolution, "source_fps": source_fps}
    given: dict[str, object] = {name: value for name, value in fields.items() if value is not None}
    mark("video", request_id=request_id, stage=stage, metadata=_with_fields(metadata, given))


@_never_raises(_bad_mark)
def workload(
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: Mapping[Any, object] | None = None,
    **fields: object,
) -> None:
    """Says what a stage did for a request, such as ``audio_duration_s=2.5``."""
    mark("workload", request_id=request_id, stage=stage, metadata=_with_fields(metadata, fields))


@_never_raises(_bad_mark)
def pool(
    name: str = "full",
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: Mapping[Any, object] | None = None,
    **fields: object,
) -> None:
    """Records a token pool's sizes, such as ``capacity=1000, available=300, evictable=200``."""
    given = _with_fields(metadata, {"pool": name, **fields})
    mark("pool", request_id=request_id, stage=stage, metadata=given)

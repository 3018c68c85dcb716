from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, TypeVar, final, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Metadata: TypeAlias = Mapping[Any, object] | None

VERSION: str
TICKET_BYTES: int
current_span: ContextVar[object]
current_request: ContextVar[object]
current_stage: ContextVar[object]
active_stage: ContextVar[str | None]

@final
class Span:
    def __enter__(self) -> Span: ...
    def __exit__(self, *exception: object) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...
    def set(self, *, items: SupportsIndex | None = None, metadata: _Metadata = None) -> None: ...
    def _copy(self, default_name: str, /) -> Span: ...

@final
class Scope:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def enabled() -> bool: ...
def stage(name: str | None) -> Scope: ...
def request(request_id: object) -> Scope: ...
def mark(
    name: str,
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
    timestamp_ns: int | None = None,
) -> None: ...
def sent(
    to_stage: str,
    chunk_id: SupportsIndex | str | None = None,
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
    timestamp_ns: int | None = None,
) -> None: ...
def received(
    from_stage: str,
    chunk_id: SupportsIndex | str | None = None,
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
    timestamp_ns: int | None = None,
) -> None: ...
def gauge(
    name: str,
    value: SupportsFloat,
    *,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
    timestamp_ns: int | None = None,
) -> None: ...
@overload
def span(
    name: str | None = None,
    *,
    items: SupportsIndex | None = None,
    request_ids: Iterable[object] | None = None,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
) -> Span: ...
@overload
def span(name: _Function, /) -> _Function: ...
@overload
def cuda_span(
    name: str | None = None,
    stream: object = None,
    *,
    items: SupportsIndex | None = None,
    request_ids: Iterable[object] | None = None,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
) -> Span: ...
@overload
def cuda_span(name: _Function, /) -> _Function: ...
def add_span(
    name: str,
    start_ns: int,
    duration_ns: int,
    *,
    items: SupportsIndex | None = None,
    device: str | None = None,
    request_ids: Iterable[object] | None = None,
    request_id: object = None,
    stage: str | None = None,
    metadata: _Metadata = None,
) -> None: ...
def emit(
    *,
    request_id: object,
    stage: str | None,
    event_name: str,
    metadata: _Metadata = None,
    timestamp_ns: int | None = None,
    expected_run_id: str | None = None,
) -> None: ...
def get_active_stage() -> str | None: ...
def bind_thread_stage(stage: str | None, /) -> None: ...
def bind_run(run_id: object, stage: object, /) -> None: ...
def set_stage(name: str | None, /) -> None: ...
def set_labels(labels: str, /) -> None: ...
def attach(channel: str | None, /) -> int: ...
def exiting() -> None: ...
def cuda_hand_off(
    is_send: bool,
    ticket: bytearray,
    stream: tuple[int, int],
    peer: str,
    chunk_id: int,
    size: int,
    request_id: object,
    stage: str | None,
    metadata: _Metadata,
    /,
) -> int: ...
def cuda_flush(timeout_ns: int, /) -> int: ...
def cuda_release() -> None: ...
def cuda_memory(stream: tuple[int, int], stage: str | None, /) -> None: ...
def timer_new() -> object: ...
def timer_start(timer: object, stream: tuple[int, int], /) -> int: ...
def timer_stop(timer: object, /) -> int: ...
def timer_elapsed(timer: object, wait: bool, /) -> tuple[int, float]: ...

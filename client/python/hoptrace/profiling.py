"""Stage profilers for data loaders and speech models, whose measurements are also hoptrace spans.

They give their callers figures at once, with or without a collector. Unlike the rest of hoptrace,
they raise on a wrong argument.
"""

import contextlib
import dataclasses
import importlib
import itertools
import logging
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Protocol

from hoptrace import _core
from hoptrace._reserved import workload

__all__ = [
    "INFERENCE_STAGE_NAMES",
    "DataProfiler",
    "InferenceProfiler",
    "InferenceStageStat",
    "ProfileEvent",
    "activate_inference_profiler",
    "ensure_data_profiler",
    "inference_profiling",
    "log_inference_profile",
    "measure_inference",
    "normalize_inference_stage_name",
]

INFERENCE_STAGE_NAMES = (
    "FM",
    "latent_encoder",
    "patch_encoder",
    "LLM",
    "latent_decoder",
    "speaker_encoder",
    "vocoder",
)

Summary = dict[str, dict[str, float | int]]


@dataclasses.dataclass(frozen=True, slots=True)
class ProfileEvent:
    stage: str
    seconds: float
    count: int
    pid: int


@dataclasses.dataclass(slots=True)
class InferenceStageStat:
    seconds: float = 0.0
    count: int = 0


class _EventQueue(Protocol):
    def put(self, event: ProfileEvent, /) -> object: ...


class DataProfiler:
    """Times the steps of a dataset, in whichever process they run."""

    def __init__(self, queue: _EventQueue | None = None) -> None:
        self._queue = queue

    @property
    def enabled(self) -> bool:
        return self._queue is not None or _core.enabled()

    def measure(self, stage: str, *, count: int = 1) -> _core.Span | AbstractContextManager[None]:
        """A span of that name, with `count` as its items; and an event on the queue, if any."""
        if self._queue is None:
            return _core.span(stage, items=count if type(count) is int else _whole(count))
        return self._measure_into(self._queue, stage, count)

    @staticmethod
    @contextlib.contextmanager
    def _measure_into(queue: _EventQueue, stage: str, count: int) -> Iterator[None]:
        with contextlib.ExitStack() as afterwards:
            began = time.perf_counter()
            afterwards.callback(
                lambda: queue.put(
                    ProfileEvent(stage, time.perf_counter() - began, int(count), os.getpid())
                )
            )
            with _core.span(stage, items=_whole(count)):
                yield

    def child(self) -> "DataProfiler":
        return DataProfiler(self._queue)


def _whole(count: int) -> int | None:
    """Converting a tensor may wait for its GPU, so that is done only for a collector."""
    try:
        return int(count) if _core.enabled() else None
    except (TypeError, ValueError, OverflowError):
        return None


def ensure_data_profiler(profiler: DataProfiler | None) -> DataProfiler:
    return profiler if profiler is not None else DataProfiler()


def normalize_inference_stage_name(name: str) -> str:
    wanted = name.strip().lower()
    for known in INFERENCE_STAGE_NAMES:
        if known.lower() == wanted:
            return known
    choices = ", ".join(INFERENCE_STAGE_NAMES)
    raise ValueError(f"Unsupported inference stage '{name}'. Expected one of: {choices}.")


_active: ContextVar["InferenceProfiler | None"] = ContextVar("hoptrace.inference", default=None)
_numbers = itertools.count(1)


class _Summary(Summary):
    """Lets `log_inference_profile` name the request that a profiler made up."""

    unnamed_request: str | None = None


class InferenceProfiler:
    """Adds up one request's time by stage. On a CUDA device it waits for the GPU around each."""

    def __init__(self, device: object) -> None:
        self._device = device
        self._on_gpu = getattr(device, "type", str(device).partition(":")[0]) == "cuda"
        self._stats = {name: InferenceStageStat() for name in INFERENCE_STAGE_NAMES}
        self._own_request = f"inference-{os.getpid()}-{next(_numbers)}"
        self._request: object = None
        self._recorded_audio_s = 0.0

    def _await_gpu(self) -> None:
        if self._on_gpu:
            importlib.import_module("torch").cuda.synchronize(self._device)

    @contextlib.contextmanager
    def measure(self, stage: str, *, count: int = 1) -> Iterator[None]:
        name = normalize_inference_stage_name(stage)
        self._request = _core.current_request.get() or self._own_request
        self._await_gpu()
        with _core.span(name, items=_whole(count), request_id=self._request):
            began = time.perf_counter()
            try:
                yield
            finally:
                self._await_gpu()
                self._stats[name].seconds += time.perf_counter() - began
                self._stats[name].count += int(count)

    def summary(self, *, duration_seconds: float | None = None) -> Summary:
        """Seconds and count for every stage; given the audio's length, also its RTF."""
        result = _Summary((name, dataclasses.asdict(stat)) for name, stat in self._stats.items())
        if self._request is self._own_request:
            result.unnamed_request = self._own_request
        if duration_seconds is None:
            return result
        for figures in result.values():
            figures["rtf"] = (
                figures["seconds"] / duration_seconds if duration_seconds > 0 else math.inf
            )
        # One request may have a profiler for each sentence, and their lengths add up.
        if self._request is not None and 0 <= (seconds := float(duration_seconds)) < math.inf:
            workload(request_id=self._request, audio_added_s=seconds - self._recorded_audio_s)
            self._recorded_audio_s = seconds
        return result


@contextlib.contextmanager
def activate_inference_profiler(
    profiler: InferenceProfiler | None,
) -> Iterator[InferenceProfiler | None]:
    """Makes `measure_inference` use it. None leaves an outer profiler in force."""
    with contextlib.ExitStack() as afterwards:
        if profiler is not None:
            afterwards.callback(_active.reset, _active.set(profiler))
        yield profiler


@contextlib.contextmanager
def inference_profiling(*, enabled: bool, device: object) -> Iterator[InferenceProfiler | None]:
    with activate_inference_profiler(InferenceProfiler(device) if enabled else None) as profiler:
        yield profiler


@contextlib.contextmanager
def measure_inference(stage: str, *, count: int = 1) -> Iterator[None]:
    profiler = _active.get()
    with contextlib.nullcontext() if profiler is None else profiler.measure(stage, count=count):
        yield


def _log(message: str) -> None:
    """Through loguru where it is installed, which is where such programs look."""
    try:
        logger = sys.modules.get("loguru") or importlib.import_module("loguru")
    except ImportError:
        logging.getLogger(__name__).info("%s", message)
    else:
        logger.logger.opt(depth=1).info("{}", message)


def log_inference_profile(
    *, request_id: str, profiling: Mapping[str, Mapping[str, float | int]], duration_seconds: float
) -> None:
    """Logs a line for each stage of a summary that ran, and names the request in the trace."""
    ran = {
        name: profiling[name] for name in INFERENCE_STAGE_NAMES if int(profiling[name]["count"]) > 0
    }
    if unnamed := getattr(profiling, "unnamed_request", None):
        workload(request_id=unnamed, request_name=request_id)
    for name, figures in ran.items():
        _log(
            f"Inference profiling: request_id={request_id} stage={name} "
            f"seconds={float(figures['seconds']):.4f} count={int(figures['count'])} "
            f"rtf={float(figures['rtf']):.4f}"
        )
    if not ran:
        _log(
            f"Inference profiling summary: request_id={request_id} no_profiled_stages "
            f"duration_seconds={duration_seconds:.3f}"
        )

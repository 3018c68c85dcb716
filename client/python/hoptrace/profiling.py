"""Stage profilers for data loaders and speech models, whose measurements are also hoptrace spans.

They give their callers figures at once, with or without a collector. Unlike the rest of hoptrace,
they raise on a wrong argument.
"""

import collections
import contextlib
import dataclasses
import errno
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

from hoptrace import _core, cuda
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
    """Adds up one request's time by stage. On a CUDA device only `summary` waits for the GPU."""

    def __init__(self, device: object) -> None:
        self._device = device
        self._on_gpu = getattr(device, "type", str(device).partition(":")[0]) == "cuda"
        self._stats = {name: InferenceStageStat() for name in INFERENCE_STAGE_NAMES}
        self._own_request = f"inference-{os.getpid()}-{next(_numbers)}"
        self._request: object = None
        self._recorded_audio_s = 0.0
        self._running: collections.deque[tuple[InferenceStageStat, cuda.CudaTimer]]
        self._running = collections.deque()
        self._spare_timers: list[cuda.CudaTimer] = []

    def _stream(self) -> object:
        torch = sys.modules.get("torch")
        return torch.cuda.current_stream(self._device) if torch else None

    def _collect(self, *, wait: bool) -> None:
        while self._running and (wait or self._running[0][1].ready()):
            stat, timer = self._running.popleft()
            stat.seconds += timer.elapsed_ms() / 1000
            self._spare_timers.append(timer)

    @contextlib.contextmanager
    def _time_on_host(self, name: str, items: int | None) -> Iterator[None]:
        """Also for a GPU that torch calls cuda and that is none of NVIDIA's."""

        def await_device() -> None:
            if self._on_gpu:
                importlib.import_module("torch").cuda.synchronize(self._device)

        await_device()
        with _core.span(name, items=items, request_id=self._request):
            began = time.perf_counter()
            try:
                yield
            finally:
                await_device()
                self._stats[name].seconds += time.perf_counter() - began

    @contextlib.contextmanager
    def _time_on_gpu(self, name: str, items: int | None) -> Iterator[None]:
        stream = self._stream()
        self._collect(wait=False)
        timer = self._spare_timers.pop() if self._spare_timers else cuda.CudaTimer()
        with contextlib.ExitStack() as afterwards:
            try:
                timer.start(stream)
            except cuda.CudaError as error:
                if error.errno not in (errno.ENODEV, errno.EBUSY):
                    raise
                has_gpu = error.errno == errno.EBUSY  # under capture, nothing runs
            else:
                has_gpu = True
                afterwards.callback(self._stop, self._stats[name], timer)
            afterwards.enter_context(
                cuda.span(name, stream, items=items, request_id=self._request)
                if has_gpu
                else self._time_on_host(name, items)
            )
            yield

    def _stop(self, stat: InferenceStageStat, timer: cuda.CudaTimer) -> None:
        with contextlib.suppress(cuda.CudaError):  # a capture began, or the program will hear of it
            timer.stop()
            self._running.append((stat, timer))

    @contextlib.contextmanager
    def measure(self, stage: str, *, count: int = 1) -> Iterator[None]:
        name = normalize_inference_stage_name(stage)
        self._request = _core.current_request.get() or self._own_request
        with (self._time_on_gpu if self._on_gpu else self._time_on_host)(name, _whole(count)):
            try:
                yield
            finally:
                self._stats[name].count += int(count)

    def summary(self, *, duration_seconds: float | None = None) -> Summary:
        """Seconds and count for every stage; given the audio's length, also its RTF."""
        self._collect(wait=True)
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

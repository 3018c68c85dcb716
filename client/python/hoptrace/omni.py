"""Counts frames, pixels and tokens in a stage's outputs, with vLLM-Omni's names.

Tensors are known by their attributes alone, so no tensor library is imported. The counting
functions need no collector.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from hoptrace._core import enabled
from hoptrace._reserved import workload

__all__ = [
    "FAILURE_REASONS",
    "coerce_positive_float_scalar",
    "coerce_positive_int_scalar",
    "count_audio_chunk_frames",
    "count_audio_frames",
    "count_image_pixels",
    "count_tokens_from_outputs",
    "count_video_frames",
    "extract_mm_output",
    "iter_mm_outputs",
    "normalize_failure_reason",
    "record_stage",
    "resolve_audio_sample_rate",
    "resolve_int_by_sequential_keys",
]

FAILURE_REASONS = frozenset(("client_abort", "client_disconnect", "stage_error", "unknown"))

_SAMPLE_RATE_KEYS = "output_sample_rate", "audio_sample_rate", "sample_rate", "sampling_rate", "sr"
_CHANNEL_COUNTS = 1, 3, 4

_Number = TypeVar("_Number", int, float)


def _positive(value: Any, convert: Callable[[Any], _Number]) -> _Number | None:
    if isinstance(value, list | tuple):
        return next(filter(None, (_positive(item, convert) for item in value)), None)
    with contextlib.suppress(Exception):
        number = convert(value.item() if hasattr(value, "item") else value)
        return number if number > 0 else None
    return None


def coerce_positive_int_scalar(value: object) -> int | None:
    """From a number, its text, a tensor of one element, or the first such in a list.

    Reading a tensor that is on a GPU waits for it.
    """
    return _positive(value, int)


def coerce_positive_float_scalar(value: object) -> float | None:
    return _positive(value, float)


def _member(source: object, name: str) -> Any:
    """A key of a mapping, or an attribute of anything else."""
    try:
        return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
    except Exception:
        return None


def resolve_int_by_sequential_keys(source: object, keys: Sequence[str]) -> int | None:
    """The first of those keys or attributes that holds a positive integer."""
    return _positive([_member(source, key) for key in keys], int)


def _given_sample_rate(source: object) -> int | None:
    sources = source if isinstance(source, list | tuple) else [source]
    return _positive([_member(each, key) for each in sources for key in _SAMPLE_RATE_KEYS], int)


def resolve_audio_sample_rate(source: object, default: int = 24000) -> int:
    """From a multimodal output or a configuration, or the first in a list that has one."""
    return _given_sample_rate(source) or default


def normalize_failure_reason(reason: object) -> str:
    return reason if isinstance(reason, str) and reason in FAILURE_REASONS else "unknown"


def _completions(output: object) -> list[Any]:
    with contextlib.suppress(Exception):
        return list(_member(output, "outputs"))
    return []


def _payloads(holders: Iterable[object]) -> Iterator[Mapping[str, Any]]:
    found = (_member(holder, "multimodal_output") for holder in holders)
    return (payload for payload in found if isinstance(payload, Mapping) and payload)


def extract_mm_output(mm_source: object) -> Mapping[str, Any]:
    """An output's own `multimodal_output`, or else its first completion's, or else nothing."""
    return next(_payloads([mm_source, *_completions(mm_source)[:1]]), {})


def iter_mm_outputs(mm_source: object) -> list[Mapping[str, Any]]:
    """An output's own `multimodal_output`, and those of all its completions."""
    return list(_payloads([mm_source, *_completions(mm_source)]))


def _integers(value: object, attribute: str) -> list[int]:
    with contextlib.suppress(Exception):
        return [int(size) for size in getattr(value, attribute)]
    return []


def count_audio_chunk_frames(audio_chunk: Any) -> int:
    """The length of the last axis, so channels do not count. A scalar is one frame."""
    if shape := _integers(audio_chunk, "shape"):
        return shape[-1]
    with contextlib.suppress(Exception):
        return len(audio_chunk)
    return 1


def _audio_of(payload: object) -> Any:
    if not isinstance(payload, Mapping):
        return None
    audio = _member(payload, "audio")
    return _member(payload, "model_outputs") if audio is None else audio


def count_audio_frames(mm_out: Mapping[str, Any]) -> int:
    """Over `audio`, or else `model_outputs`: one chunk, or a list of them."""
    audio = _audio_of(mm_out)
    chunks = audio if isinstance(audio, list) else [] if audio is None else [audio]
    return sum(map(count_audio_chunk_frames, chunks))


def count_image_pixels(value: object) -> int:
    """Of a PIL image, an array as HW, CHW, HWC or BCHW, or nested lists of those; else 0."""
    if isinstance(value, list | tuple):
        return sum(map(count_image_pixels, value))
    size = _member(value, "size")
    if isinstance(size, tuple) and len(size) > 1:
        sides = _integers(value, "size")
        return sides[0] * sides[1] if sides else 0
    match _integers(value, "shape"):
        case [batch, _, *_, height, width]:
            return batch * height * width
        case [height, width, last] if last in _CHANNEL_COUNTS and height not in _CHANNEL_COUNTS:
            return height * width
        case [*_, height, width]:
            return height * width
    return 0


def count_video_frames(video: object) -> int | None:
    """Of a list of frames; an array as FHWC or CFHW, with or without a batch axis; or a mapping
    with one of those under `video`, `frames` or `images`. Else None."""
    if isinstance(video, Mapping):
        key = next((key for key in ("video", "frames", "images") if key in video), None)
        return None if key is None else count_video_frames(video[key])
    if isinstance(video, list | tuple):
        return len(video)
    shape = _integers(video, "shape")
    if len(shape) not in (4, 5):
        return None
    first, second, _, last = shape[-4:]
    return second if first in _CHANNEL_COUNTS and last not in _CHANNEL_COUNTS else first


def _token_lists(engine_outputs: Iterable[object]) -> Iterator[int]:
    for output in engine_outputs:
        with contextlib.suppress(Exception):
            for completion in _completions(output):
                # While streaming, token_ids has only the newest ones.
                tokens = _member(completion, "cumulative_token_ids")
                tokens = _member(completion, "token_ids") if tokens is None else tokens
                if tokens is not None:
                    yield len(tokens)


def count_tokens_from_outputs(engine_outputs: Iterable[object]) -> int:
    """Over all completions of all outputs."""
    return sum(_token_lists(engine_outputs))


# Of a stage's statistics. In the second list, 0 is what a field has if nobody set it.
_FIELDS = (
    *("replica_id", "stage_gen_time_ms", "num_tokens_in", "num_tokens_out"),
    *("output_unit_type", "output_unit_count", "finish_reason"),
    *("diffusion_metrics", "pipeline_timings"),
)
_FIELDS_UNLESS_ZERO = (
    *("audio_generated_frames", "audio_sample_rate", "audio_duration_s", "image_pixels"),
    *("num_inference_steps", "image_time_to_first_output_ms"),
)


def _count_outputs(
    outputs: Sequence[object], given: Mapping[str, object]
) -> Iterator[tuple[str, object]]:
    unit, has_count = given.get("output_unit_type"), "output_unit_count" in given
    payloads = [extract_mm_output(output) for output in outputs]
    if tokens := list(_token_lists(outputs)):
        yield "num_tokens_out", sum(tokens)
    if unit == "audio" or (not unit and any(_audio_of(each) is not None for each in payloads)):
        yield "audio_generated_frames", sum(map(count_audio_frames, payloads))
        yield "audio_sample_rate", _given_sample_rate(payloads)
    for output in outputs:
        yield "stage_durations", _member(output, "stage_durations") or None
        yield "peak_memory_mb", _member(output, "peak_memory_mb") or None
    lists = [_member(output, "images") for output in outputs]
    images = [image for each in lists if isinstance(each, list | tuple) for image in each]
    if unit == "video":
        # `images` holds either whole videos, or the frames of one.
        counts = [count_video_frames(video) for video in (*payloads, *images)]
        yield "video_frames", sum(filter(None, counts)) or len(images) or None
    elif images:
        yield "image_count", None if unit == "image" and has_count else len(images)
        yield "image_pixels", count_image_pixels(images) or None


def record_stage(
    stage_metrics: object = None,
    engine_outputs: object = None,
    *,
    request_id: object = None,
    stage: str | None = None,
    **fields: object,
) -> None:
    """Records what a stage did for a request, as one workload mark. It never raises.

    `stage_metrics` is a mapping or an object with fields as in vLLM-Omni's `StageRequestStats`,
    which also name the request and the stage. What they lack is counted in `engine_outputs`, one
    output or a list. `fields` win over both.
    """
    if not enabled():
        return
    given = {name: _member(stage_metrics, name) for name in _FIELDS}
    given |= {name: _positive(_member(stage_metrics, name), float) for name in _FIELDS_UNLESS_ZERO}
    given = {name: value for name, value in {**given, **fields}.items() if value is not None}
    outputs = engine_outputs if isinstance(engine_outputs, list | tuple) else [engine_outputs]
    with contextlib.suppress(Exception):
        for name, value in _count_outputs(outputs, given):
            if value is not None:
                given.setdefault(name, value)
    stage_id = _member(stage_metrics, "stage_id")
    workload(
        request_id=_member(stage_metrics, "request_id") if request_id is None else request_id,
        stage=stage_id if stage is None else stage,
        metadata=given,
    )

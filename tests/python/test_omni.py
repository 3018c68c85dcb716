"""Counting what a stage put out."""

import sys
from types import SimpleNamespace as Thing

import numpy as np
import pytest
from product import pick, run

import hoptrace
from hoptrace import omni


class Hostile:
    def __getattr__(self, name):
        raise RuntimeError(name)

    def __len__(self):
        raise RuntimeError("len")


def test_it_imports_no_tensor_library():
    script = "import sys, hoptrace.omni, hoptrace.pools\n"
    script += "print({'torch', 'numpy'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).stdout == "set()\n"


@pytest.mark.parametrize(
    ("output", "frames"),
    [
        ({"audio": np.zeros(100)}, 100),
        ({"audio": np.zeros((2, 100))}, 100),
        ({"audio": [np.zeros((1, 2, 100)), np.zeros(20), np.float32(0), (1, 2, 3)]}, 124),
        ({"audio": None, "model_outputs": np.zeros(7)}, 7),
        ({"audio": [], "model_outputs": np.zeros(7)}, 0),
        ({}, 0),
        (None, 0),
    ],
)
def test_audio_frames(output, frames):
    assert omni.count_audio_frames(output) == frames


@pytest.mark.parametrize(
    ("shape", "pixels", "frames"),
    [
        ((), 0, None),
        ((5,), 0, None),
        ((5, 7), 35, None),
        ((3, 5, 7), 35, None),
        ((5, 7, 3), 35, None),
        ((4, 7, 3), 21, None),
        ((2, 5, 7), 35, None),
        ((2, 3, 5, 7), 70, 2),
        ((9, 5, 7, 3), 189, 9),
        ((3, 9, 5, 7), 105, 9),
        ((3, 9, 5, 3), 45, 3),
        ((2, 3, 9, 5, 7), 70, 9),
        ((2, 9, 5, 7, 3), 42, 9),
        ((2, 8, 9, 5, 7), 70, 8),
    ],
)
def test_pixels_and_video_frames_by_layout(shape, pixels, frames):
    assert omni.count_image_pixels(np.zeros(shape)) == pixels
    assert omni.count_video_frames(np.zeros(shape)) == frames


def test_pictures_and_containers():
    picture = Thing(size=(640, 480))
    assert omni.count_image_pixels([picture, (np.zeros((2, 2)), None)]) == 307204
    assert omni.count_video_frames({"frames": [picture] * 5, "images": []}) == 5
    assert omni.count_video_frames({"audio": []}) is None


def test_tokens_prefer_the_cumulative_ones():
    streamed = Thing(token_ids=[3], cumulative_token_ids=[1, 2, 3])
    outputs = [Thing(outputs=[streamed, Thing(token_ids=[1])]), Thing(outputs=None), Hostile()]
    assert omni.count_tokens_from_outputs(outputs) == 4


def test_multimodal_outputs_are_found_on_an_output_or_its_completions():
    completions = [Thing(multimodal_output={"a": 1}), Thing(multimodal_output={"b": 2})]
    nested = Thing(multimodal_output={}, outputs=completions)
    assert omni.extract_mm_output(nested) == {"a": 1}
    assert omni.extract_mm_output(Thing(outputs=[Thing(), *completions])) == {}
    nested.multimodal_output = {"c": 3}
    assert omni.iter_mm_outputs(nested) == [{"c": 3}, {"a": 1}, {"b": 2}]


def test_sample_rates_and_reasons():
    assert omni.resolve_audio_sample_rate({"sr": 8, "sample_rate": [0, np.array([44100])]}) == 44100
    assert omni.resolve_audio_sample_rate([None, Thing(sampling_rate="16000")]) == 16000
    assert omni.resolve_audio_sample_rate({"sr": np.zeros(2)}) == 24000
    assert omni.coerce_positive_float_scalar([-1, "x", np.float32(0.5)]) == 0.5
    assert [omni.normalize_failure_reason(each) for each in ("client_abort", "oom", None, [])] == [
        "client_abort",
        *["unknown"] * 3,
    ]


def test_a_stage_is_recorded_from_its_statistics_and_outputs():
    def statistics(stage_id, **fields):
        unset = {"audio_generated_frames": 0, "audio_sample_rate": 0, "image_pixels": 0}
        return Thing(request_id="r", stage_id=stage_id, replica_id=0, **{**unset, **fields})

    audio = Thing(multimodal_output={"audio": [np.zeros(4000)] * 2, "sr": [np.array(16000)]})
    pictures = Thing(images=[Thing(size=(8, 4))] * 3, stage_durations={"P.diffuse": 2})
    with hoptrace.record("trace.db") as trace:
        omni.record_stage(statistics(0, stage_gen_time_ms=100), audio)
        omni.record_stage(
            statistics(1, output_unit_type="image", num_inference_steps=4), [pictures]
        )
        omni.record_stage(
            statistics(2), Thing(images=[np.zeros((9, 8, 8, 3))]), output_unit_type="video"
        )
        omni.record_stage(statistics(3, output_unit_type="audio"), Thing())
        omni.record_stage(Hostile(), [Hostile()], request_id="r", stage="x", num_tokens_in=1)
    assert set(pick(trace.workload(show="requests"), "stage", "replica", "field", "value")) == {
        ("0", 0, "stage_gen_time_ms", 100),
        ("0", 0, "audio_generated_frames", 8000),
        ("0", 0, "audio_duration_s", 0.5),
        ("0", 0, "audio_rtf", 0.2),
        ("1", 0, "image_count", 3),
        ("1", 0, "image_pixels", 96),
        ("1", 0, "num_inference_steps", 4),
        ("1", 0, "forward_time_s", 2),
        ("1", 0, "denoise_step_latency_s", 0.5),
        ("2", 0, "video_frames", 9),
        ("3", 0, "audio_generated_frames", 0),
        ("3", 0, "audio_skipped", 1),
        ("x", None, "num_tokens_in", 1),
        (None, None, "e2e_total_tokens", 1),
    }


def test_a_helper_that_is_called_wrongly_is_counted_and_raises_nothing():
    with pytest.warns(hoptrace.HoptraceWarning, match="dropped 4 events"), hoptrace.record("t.db"):  # noqa: PT031
        hoptrace.video(fps=3)
        hoptrace.workload("r")
        hoptrace.pool("full", 3)
        with hoptrace.frame(1, boxes=2) as frame:
            frame.set(items=1)

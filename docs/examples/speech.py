"""Three requests to a make-believe speech model.

hoptrace record -- python speech.py
hoptrace rtf trace.db --show requests
"""

import logging
import time

import hoptrace
from hoptrace.profiling import inference_profiling, log_inference_profile, measure_inference


def synthesize(chunks: int) -> float:
    """Returns the audio's length in seconds."""
    for _ in range(chunks):
        with measure_inference("LLM", count=12):
            time.sleep(0.006)
        with measure_inference("vocoder"):
            time.sleep(0.002)
    return chunks * 0.08


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    for number, chunks in enumerate([4, 10, 6]):
        request = f"utterance-{number}"
        with hoptrace.request(request), inference_profiling(enabled=True, device="cpu") as profiler:
            seconds = synthesize(chunks)
        assert profiler is not None
        summary = profiler.summary(duration_seconds=seconds)
        log_inference_profile(request_id=request, profiling=summary, duration_seconds=seconds)


if __name__ == "__main__":
    main()

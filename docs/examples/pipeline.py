"""A toy text-to-speech server in four processes: text, then pitches, then audio, then packets.

hoptrace record -- python pipeline.py
hoptrace report trace.db
"""

import array
import math
import multiprocessing
import random
import re
import threading
import time
import zlib
from collections.abc import Callable
from typing import Any

import hoptrace

Queue = Any  # multiprocessing.Queue, which is generic only to type checkers
REQUESTS = 60
SAMPLE_RATE = 8000
WORDS_PER_CHUNK = 4
VOCABULARY = ["Rings", "drain", "into", "a", "spool,", "and", "42", "requests", "hop", "onward."]


def frontend(inbox: Queue, outbox: Queue) -> None:
    """Normalises a whole text, and passes it on as one payload."""
    for request_id, text in iter(inbox.get, None):
        with hoptrace.request(request_id):
            hoptrace.received("coordinator")
            with hoptrace.span("normalize") as span:
                words = re.findall(r"[a-z]+", text.lower().replace("42", "forty two"))
                span.set(items=len(words))
            hoptrace.mark("stage_complete")
            hoptrace.sent("acoustic")
            outbox.put((request_id, words))


@hoptrace.span("predict_pitch")
def predict_pitch(words: list[str]) -> list[float]:
    pitches = [110.0 * 2 ** (ord(letter) % 12 / 12) for word in words for letter in word]
    for _ in range(150):
        pitches = [0.99 * now + 0.01 * pitches[i - 1] for i, now in enumerate(pitches)]
    return pitches


def acoustic(inbox: Queue, outbox: Queue) -> None:
    """Streams pitches, a few words at a time."""
    for request_id, words in iter(inbox.get, None):
        with hoptrace.request(request_id):
            hoptrace.received("frontend")
            starts = range(0, len(words), WORDS_PER_CHUNK)
            for chunk_id, start in enumerate(starts):
                pitches = predict_pitch(words[start : start + WORDS_PER_CHUNK])
                hoptrace.sent("vocoder", chunk_id=chunk_id)
                outbox.put((request_id, chunk_id, start == starts[-1], pitches))
            hoptrace.mark("stage_complete", metadata={"chunks": len(starts)})


def synthesize(pitches: list[float]) -> bytes:
    steps = [2 * math.pi * pitch / SAMPLE_RATE for pitch in pitches]
    samples = (int(8000 * math.sin(step * i)) for step in steps for i in range(SAMPLE_RATE // 25))
    return array.array("h", samples).tobytes()


def vocoder(inbox: Queue, outbox: Queue) -> None:
    """Turns each chunk into compressed audio. It is the slowest stage, so chunks queue for it."""
    for request_id, chunk_id, is_last, pitches in iter(inbox.get, None):
        hoptrace.gauge("queue_depth", inbox.qsize())
        with hoptrace.request(request_id):
            hoptrace.received("acoustic", chunk_id=chunk_id)
            with hoptrace.span("render"):
                with hoptrace.span("synthesize", items=len(pitches)):
                    audio = synthesize(pitches)
                with hoptrace.span("compress", items=len(audio)):
                    packet = zlib.compress(audio)
            hoptrace.sent("coordinator", chunk_id=chunk_id, metadata={"bytes": len(packet)})
            outbox.put((request_id, chunk_id, is_last, packet))


def serve(stage: Callable[[Queue, Queue], None], inbox: Queue, outbox: Queue) -> None:
    hoptrace.set_stage(stage.__name__)
    stage(inbox, outbox)
    outbox.put(None)


def submit(outbox: Queue) -> None:
    rng = random.Random(1)
    for number in range(REQUESTS):
        with hoptrace.request(f"req-{number}"):
            hoptrace.mark("request_admission")
            hoptrace.sent("frontend")
            outbox.put((f"req-{number}", " ".join(rng.choices(VOCABULARY, k=rng.randint(4, 24)))))
        time.sleep(rng.expovariate(1 / 0.025))
    outbox.put(None)


def main() -> None:
    hoptrace.set_stage("coordinator")
    queues: list[Queue] = [multiprocessing.Queue() for _ in range(4)]
    stages = [
        multiprocessing.Process(target=serve, args=(stage, queues[i], queues[i + 1]))
        for i, stage in enumerate([frontend, acoustic, vocoder])
    ]
    for stage in stages:
        stage.start()
    client = threading.Thread(target=submit, args=(queues[0],))
    client.start()

    audio_bytes = 0
    for request_id, chunk_id, is_last, packet in iter(queues[-1].get, None):
        with hoptrace.request(request_id):
            hoptrace.received("vocoder", chunk_id=chunk_id)
            audio_bytes += len(zlib.decompress(packet))
            if is_last:
                hoptrace.mark("terminal_response")
    client.join()
    for stage in stages:
        stage.join()
    print(f"spoke {audio_bytes / 2 / SAMPLE_RATE:.0f} s of audio for {REQUESTS} requests")


if __name__ == "__main__":
    main()

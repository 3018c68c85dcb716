"""Writes the JSON Lines of an imagined speech server: four processes, about 28 events a request."""

import contextlib
import json
import random

PIDS = {"coordinator": 700, "frontend": 701, "acoustic": 702, "vocoder": 703}


class Request:
    def __init__(self, rng, start_ns):
        self.rng = rng
        self.now_ns = start_ns
        self.events = []

    def after(self, mean_ms, stage, name, **metadata):
        self.now_ns += 1 + int(self.rng.gammavariate(3, mean_ms / 3) * 1e6)
        self.events.append((stage, name, self.now_ns, metadata))

    def hand_over(self, source, target):
        self.after(0.05, source, "stage_hop_sent", to_stage=target, transport="shm")
        self.after(1, target, "stage_input_received", from_stage=source, kind="payload")

    def stream(self, source, target, chunk):
        self.after(4, source, "stage_stream_chunk_sent", to_stage=target, chunk_id=chunk)
        self.after(0.5, target, "stage_stream_chunk_received", from_stage=source, chunk_id=chunk)

    def serve(self):
        self.after(0.01, "coordinator", "request_admission", entry_stage="frontend")
        self.after(0.3, "frontend", "stage_input_received", from_stage="coordinator")
        self.after(0.1, "frontend", "preprocess_start")
        self.after(5, "frontend", "preprocess_end", words=self.rng.randrange(5, 60))
        self.after(0.1, "frontend", "stage_complete", terminal=False)
        self.hand_over("frontend", "acoustic")
        self.after(0.2, "acoustic", "encoder_start", batch_size=self.rng.randrange(1, 9))
        self.after(8, "acoustic", "encoder_end")
        self.after(2, "acoustic", "scheduler_prefill_start")
        self.after(20, "acoustic", "scheduler_first_emit")
        self.after(0.1, "acoustic", "stage_first_stream_chunk_sent", to_stage="vocoder")
        for chunk in range(self.rng.randrange(1, 7)):
            self.stream("acoustic", "vocoder", chunk)
            self.stream("vocoder", "coordinator", chunk)
        self.after(0.1, "acoustic", "stage_complete", terminal=True)
        self.after(0.3, "coordinator", "terminal_response", success=True)
        return self.events


def write_events(folder, count, part=0):
    """Each part has other requests than the one before, and follows it in time."""
    rng = random.Random(7 + part)
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        files = {
            stage: stack.enter_context((folder / f"events_{stage}_{pid}.jsonl").open("w"))
            for stage, pid in PIDS.items()
        }
        start_ns = 1_800_000_000 * 10**9 + part * count * 72_000
        while count > 0:
            start_ns += rng.randrange(4_000_000)
            request_id = f"req-{rng.randbytes(8).hex()}"
            for stage, name, time_ns, metadata in Request(rng, start_ns).serve():
                line = {
                    "request_id": request_id,
                    "stage": stage,
                    "event_name": name,
                    "timestamp_ns": time_ns,
                    "run_id": "bench",
                    "pid": PIDS[stage],
                    "metadata": metadata,
                }
                print(json.dumps(line), file=files[stage])
                count -= 1

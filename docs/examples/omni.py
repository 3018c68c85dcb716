"""A thinker and a vocoder that stream speech to a client, with one stall and one failure.

hoptrace record -- python omni.py
hoptrace workload trace.db
hoptrace workload trace.db --request req-3
"""

import multiprocessing
import time
from types import SimpleNamespace

import hoptrace
from hoptrace.omni import record_stage

REQUESTS, CHUNKS, CHUNK_FRAMES, SAMPLE_RATE = 6, 4, 1600, 16000


def thinker(inbox, outbox):
    hoptrace.set_stage("thinker")
    for request in iter(inbox.get, None):
        with hoptrace.request(request):
            hoptrace.received("client")
            time.sleep(0.01)
            output = SimpleNamespace(outputs=[SimpleNamespace(token_ids=range(40))])
            record_stage(engine_outputs=output, num_tokens_in=12)
            hoptrace.mark("stage_complete")
            hidden = bytes(1 << 16)
            hoptrace.sent("vocoder", metadata={"size_bytes": len(hidden)})
            outbox.put((request, hidden))
    outbox.put(None)


def vocoder(inbox, outbox):
    hoptrace.set_stage("vocoder")
    hoptrace.set_labels(replica=0)
    for request, _ in iter(inbox.get, None):
        with hoptrace.request(request):
            hoptrace.received("thinker")
            failed = request == "req-5"
            for chunk in range(0 if failed else CHUNKS):
                time.sleep(0.5 if (request, chunk) == ("req-3", 2) else 0.005)
                audio = {"modality": "audio", "audio_frames": CHUNK_FRAMES, "sr": SAMPLE_RATE}
                hoptrace.sent("client", chunk_id=chunk, metadata=audio)
                outbox.put(chunk)
            hoptrace.workload(
                output_unit_type="audio", failure_reason="stage_error" if failed else None
            )
            hoptrace.mark("stage_complete")
            outbox.put(None)


def main():
    hoptrace.set_stage("client")
    hoptrace.set_labels(model_name="demo")
    prompts, hidden, audio = (multiprocessing.Queue() for _ in range(3))
    stages = [
        multiprocessing.Process(target=thinker, args=(prompts, hidden)),
        multiprocessing.Process(target=vocoder, args=(hidden, audio)),
    ]
    for stage in stages:
        stage.start()
    for request in (f"req-{number}" for number in range(REQUESTS)):
        with hoptrace.request(request):
            hoptrace.mark("request_admission")
            hoptrace.sent("thinker")
            prompts.put(request)
            for chunk in iter(audio.get, None):
                hoptrace.received("vocoder", chunk_id=chunk)
            hoptrace.mark("terminal_response")
    prompts.put(None)
    for stage in stages:
        stage.join()


if __name__ == "__main__":
    main()

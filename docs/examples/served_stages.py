"""A coordinator and two stages, profiled on demand through hoptrace.event_recorder.

python served_stages.py events/ && hoptrace report events/
"""

import multiprocessing
import sys
import time

from hoptrace import event_recorder
from hoptrace.event_recorder import emit, get_recorder

ROUTE = ["coordinator", "thinker", "talker", "coordinator"]


def send(request_id, outbox, to_stage):
    metadata = {"to_stage": to_stage}
    emit(request_id=request_id, stage=None, event_name="stage_hop_sent", metadata=metadata)
    outbox.put(("request", request_id))


def receive(request_id, from_stage):
    metadata = {"from_stage": from_stage}
    emit(request_id=request_id, stage=None, event_name="stage_input_received", metadata=metadata)


def run_stage(place, inbox, outbox):
    before, name, after = ROUTE[place - 1 : place + 2]
    for kind, content in iter(inbox.get, None):
        if kind == "request":
            receive(content, before)
            event_recorder.emit_model_path_start(content)
            time.sleep(0.001 * place)
            event_recorder.emit_model_path_end(content, status="ok")
            emit(request_id=content, stage=None, event_name="stage_complete")
            send(content, outbox, after)
            continue
        if kind == "start":
            get_recorder().start(*content, stage=name)
        else:
            get_recorder().stop(run_id=content)
        outbox.put((kind, content))


def main(folder):
    context = multiprocessing.get_context("spawn")
    queues = [context.Queue() for _ in range(3)]
    stages = [
        context.Process(target=run_stage, args=(place, queues[place - 1], queues[place]))
        for place in (1, 2)
    ]
    for stage in stages:
        stage.start()

    def serve(request_id):
        emit(request_id=request_id, stage=None, event_name="request_admission")
        send(request_id, queues[0], ROUTE[1])
        queues[-1].get()
        receive(request_id, ROUTE[-2])
        emit(request_id=request_id, stage=None, event_name="terminal_response")

    def broadcast(kind, content):
        queues[0].put((kind, content))
        queues[-1].get()

    serve("warm-up")  # not recorded
    path = get_recorder().start("demo", folder, "coordinator")
    broadcast("start", ("demo", folder))
    for number in range(20):
        serve(f"req-{number}")
    get_recorder().stop()
    broadcast("stop", "demo")
    serve("afterwards")  # nor is this

    for queue, stage in zip(queues, stages, strict=False):
        queue.put(None)
        stage.join()
    print(f"recorded 20 requests into {path}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "events")

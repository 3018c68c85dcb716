"""Real pipelines of several processes, each with one planted cause of slowness.

python planted.py CAUSE
"""

import multiprocessing
import queue
import sys
import threading
import time

import hoptrace

CAUSE = sys.argv[1]
MS = 0.001
own_stage = None


def work(name, ms):
    with hoptrace.span(name):
        time.sleep(ms * MS)


def planted(cause, ms, otherwise=1):
    return ms if cause == CAUSE else otherwise


def send(stage, outbox, number, chunk=None):
    hoptrace.sent(stage, chunk_id=chunk)
    message = (own_stage, number, chunk)
    if CAUSE == "hop" and stage == "decoder":
        threading.Timer(150 * MS, outbox.put, [message]).start()
    else:
        outbox.put(message)


def messages(inbox):
    for source, number, chunk in iter(inbox.get, None):
        with hoptrace.request(f"req-{number}"):
            hoptrace.received(source, chunk_id=chunk)
            yield number, chunk


def router(boxes):
    for number, _ in messages(boxes["router"]):
        work("route", 1)
        if CAUSE == "gap":
            time.sleep(150 * MS)
        send("audio", boxes["audio"], number)
        send("image", boxes[f"image{number % 3}"], number)
        send("archive", boxes["archive"], number)


def audio(boxes):
    for number, _ in messages(boxes["audio"]):
        work("listen", 100 if CAUSE == "side branch" else planted("branch", 150))
        send("decoder", boxes["decoder"], number)


def image(boxes, replica):
    hoptrace.set_labels(replica=replica)
    for number, _ in messages(boxes[f"image{replica}"]):
        work("look", planted("replica", 200, 10) if replica == 1 else 10)
        send("decoder", boxes["decoder"], number)


def archive(boxes):
    """Nobody waits for it."""
    for _ in messages(boxes["archive"]):
        work("store", planted("side branch", 250))


def decode(boxes, number):
    work("prefill", planted("stage", 150))
    if CAUSE == "stall" and number == 17:
        work("collect_garbage", 1500)
    for chunk in range(3):
        work("step", 1)
        send("vocoder", boxes["vocoder"], number, chunk)


def decode_in_batches(boxes, ready):
    while True:
        batch = [ready.get() for _ in range(5)]
        with hoptrace.span("batch_step", request_ids=[f"req-{number}" for number in batch]):
            time.sleep(2 * MS)
        for number in batch:
            with hoptrace.request(f"req-{number}"):
                decode(boxes, number)


def decoder(boxes):
    half_ready = set()
    ready = queue.Queue()
    threading.Thread(target=decode_in_batches, args=(boxes, ready), daemon=True).start()
    for number, _ in messages(boxes["decoder"]):
        half_ready ^= {number}
        if number not in half_ready:
            ready.put(number) if CAUSE == "batch" else decode(boxes, number)


def vocoder(boxes):
    for number, chunk in messages(boxes["vocoder"]):
        hoptrace.gauge("backlog", boxes["vocoder"].qsize())
        work("render", planted("stream", 50, planted("queue", 15)))
        send("coordinator", boxes["coordinator"], number, chunk)


def serve(function, *arguments):
    global own_stage
    own_stage = function.__name__
    hoptrace.set_stage(own_stage)
    arguments[0]["started"].put(True)
    function(*arguments)


def coordinator(boxes):
    """Requests come one at a time, unless the cause needs them to meet."""
    count = {"queue": 40, "batch": 20, "stall": 40, "replica": 18}.get(CAUSE, 8)
    pause_ms = {"queue": 5, "batch": 80, "stall": 60}.get(CAUSE)
    answered = threading.Semaphore(0)

    def submit():
        for number in range(count):
            with hoptrace.request(f"req-{number}"):
                hoptrace.mark("request_admission")
                send("router", boxes["router"], number)
            time.sleep(pause_ms * MS) if pause_ms else answered.acquire()

    threading.Thread(target=submit, daemon=True).start()
    waiting = set(range(count))
    for number, chunk in messages(boxes["coordinator"]):
        if chunk == 2:
            hoptrace.mark("terminal_response")
            answered.release()
            waiting.remove(number)
        if not waiting:
            boxes["coordinator"].put(None)


def main():
    names = ["router", "audio", "image0", "image1", "image2", "archive", "decoder", "vocoder"]
    boxes = {name: multiprocessing.Queue() for name in [*names, "coordinator", "started"]}
    jobs = [(stage, boxes) for stage in (router, audio, archive, decoder, vocoder)]
    jobs += [(image, boxes, replica) for replica in range(3)]
    workers = [multiprocessing.Process(target=serve, args=job) for job in jobs]
    for worker in workers:
        worker.start()
        boxes["started"].get()
    serve(coordinator, boxes)
    for name in names:
        boxes[name].put(None)
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()

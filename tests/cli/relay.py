"""Passes requests around three processes. The arguments: how many, and the talker's work in ms."""

import multiprocessing
import sys
import time

import hoptrace


def serve(stage, source, target, inbox, outbox, work_ms):
    hoptrace.set_stage(stage)
    outbox.send(inbox.recv())  # all are ready once this has gone round
    while (request := inbox.recv()) is not None:
        with hoptrace.request(request):
            hoptrace.received(source)
            with hoptrace.span("work"):
                time.sleep(work_ms / 1000)
            hoptrace.mark("stage_complete")
            outbox.send(request)
            hoptrace.sent(target)
    outbox.send(None)


def main(count, talker_ms):
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe(duplex=False) for _ in range(3)]
    stages = [
        ("thinker", "coordinator", "talker", pipes[0][0], pipes[1][1], 10),
        ("talker", "thinker", "coordinator", pipes[1][0], pipes[2][1], talker_ms),
    ]
    for arguments in stages:
        context.Process(target=serve, args=arguments).start()
    hoptrace.set_stage("coordinator")
    outbox, inbox = pipes[0][1], pipes[2][0]
    outbox.send(None)
    inbox.recv()
    for number in range(count):
        with hoptrace.request(f"r{number}"):
            hoptrace.mark("request_admission")
            outbox.send(f"r{number}")
            hoptrace.sent("thinker")
            inbox.recv()
            hoptrace.received("talker")
            hoptrace.mark("terminal_response")
    outbox.send(None)
    inbox.recv()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))

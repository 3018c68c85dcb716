"""Builds requests for `why`, and asks it about them."""

import itertools

from product import cli, event, pick, span, view, write_events

PIDS = {"front": 1, "a": 2, "b": 3, "join": 4, "side": 5}
SPAN_IDS = itertools.count(1000)


def mark(name, at_ms, stage, **more):
    return event(name, at_ms, stage, **{"pid": PIDS[stage], **more})


def hop(src, dst, sent_ms, received_ms, chunk=None, **more):
    names = ("stage_hop_sent", "stage_input_received")
    if chunk is not None:
        names = ("stage_stream_chunk_sent", "stage_stream_chunk_received")
        more["chunk_id"] = chunk
    return [
        mark(names[0], sent_ms, src, to_stage=dst, **more),
        mark(names[1], received_ms, dst, from_stage=src, **more),
    ]


def work(name, at_ms, for_ms, stage, request="r", **more):
    more = {"id": next(SPAN_IDS), "pid": PIDS[stage], "requests": [request], **more}
    return span(name, at_ms, for_ms, stage=stage, **more)


def between(start_ms, end_ms, *rest, request="r"):
    return [
        mark("request_admission", start_ms, "front", request=request),
        *rest,
        mark("terminal_response", end_ms, "front", request=request),
    ]


def through_a(request, start_ms, work_ms, wait_ms=0, **more):
    begin_ms = start_ms + 1 + wait_ms
    there = hop("front", "a", start_ms, begin_ms, request=request)
    back = hop("a", "front", begin_ms + work_ms, begin_ms + work_ms + 1, request=request)
    inner = [there[1], work("run", begin_ms, work_ms, "a", request), back[0]]
    inner = [{**line, **more} for line in inner]
    return between(start_ms, begin_ms + work_ms + 1, there[0], *inner, back[1], request=request)


def path(events, *options, request="r"):
    found = view("why", write_events(events), "--request", request, "--show=path", *options)
    return pick(found, "duration_ms", "kind", "stage", "name")


def first_line(events, *options):
    return cli("why", write_events(events), *options).stdout.split("\n")[0]

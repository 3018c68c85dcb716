"""The pairing rules, written as plainly as they are stated, to hold the real ones against."""

from collections import defaultdict

FIXED_PAIRS = [
    ("stage_input_received", "stage_complete"),
    ("scheduler_prefill_start", "stage_first_stream_chunk_sent"),
    ("scheduler_prefill_start", "scheduler_first_emit"),
    ("scheduler_request_build_end", "scheduler_queue_enter"),
    ("scheduler_queue_enter", "scheduler_prefill_start"),
    ("scheduler_prefill_end", "stage_complete"),
    ("scheduler_first_emit", "stage_complete"),
]
SENDS = {"stage_hop_sent": "payload", "stage_stream_chunk_sent": "stream_chunk"}
RECEIVES = {"stage_input_received": "payload", "stage_stream_chunk_received": "stream_chunk"}


def grouped(events, key):
    groups = defaultdict(list)
    for event in sorted(events, key=lambda event: event["timestamp_ns"]):
        if event["request_id"] and key(event):
            groups[(event["run_id"], event["request_id"], *key(event))].append(event)
    return groups.items()


def intervals(events):
    """{(stage, interval): [(opener, closer or None)]}"""
    names = {event["event_name"] for event in events}
    start_end = [(name, name[:-6] + "_end") for name in names if name.endswith("_start")]
    found = defaultdict(list)
    for (*_, stage), group in grouped(events, lambda event: (event["stage"],)):
        for opener, closer in FIXED_PAIRS + start_end:
            pending, pairs = [], found[stage, f"{opener}->{closer}"]
            for event in group:
                if event["event_name"] == opener:
                    pending.append(event)
                elif event["event_name"] == closer and pending:
                    own = [i for i, first in enumerate(pending) if first["pid"] == event["pid"]]
                    pairs.append((pending.pop(own[0] if own else 0), event))
            pairs += [(first, None) for first in pending]
    return {
        key: pairs
        for key, pairs in found.items()
        if any(second or tuple(key[1].split("->")) in start_end for _, second in pairs)
    }


def hop_key(event):
    name, metadata = event["event_name"], event["metadata"]
    kind = SENDS.get(name) or RECEIVES.get(name)
    chunk = str(metadata["chunk_id"]) if kind == "stream_chunk" else None
    if name in SENDS:
        return event["stage"], metadata["to_stage"], kind, chunk
    return kind and (metadata["from_stage"], event["stage"], kind, chunk)


def hops(events):
    """{(src, dst, kind): [(send or None, receive or None)]}"""
    found = defaultdict(list)
    for (_, _, *route, _), group in grouped(events, hop_key):
        sends = [event for event in group if event["event_name"] in SENDS]
        receives = [event for event in group if event["event_name"] in RECEIVES]
        pairs, pending = found[tuple(route)], []
        if len(sends) == len(receives):
            pairs += zip(sends, receives, strict=True)
            continue
        for event in group:
            if event["event_name"] in SENDS:
                pending.append(event)
            else:
                pairs.append((pending.pop(0) if pending else None, event))
        pairs += [(send, None) for send in pending]
    return found

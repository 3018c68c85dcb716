"""The program that the manual's pages assume: it has a little of all that they ask about."""

import hoptrace

hoptrace.set_labels(replica=0)
for number in range(50):
    with hoptrace.request(f"req-{number}"):
        with hoptrace.stage("coordinator"):
            hoptrace.mark("request_admission")
            hoptrace.sent("talker")
        with hoptrace.stage("talker"):
            hoptrace.received("coordinator")
            hoptrace.gauge("queue_depth", number % 3)
            hoptrace.mark("encoder_start", metadata={"batch_size": 4})
            with hoptrace.span("encoder"), hoptrace.span("decoder", items=8):
                pass
            hoptrace.mark("encoder_end")
            hoptrace.workload(audio_duration_s=0.5)
            hoptrace.sent("coordinator", chunk_id=0)
        with hoptrace.stage("coordinator"):
            hoptrace.received("talker", chunk_id=0, metadata={"modality": "audio"})
            hoptrace.mark("terminal_response")

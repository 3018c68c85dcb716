"""GPU spans around a torch model, run eagerly and as a replayed graph. It needs a GPU.

hoptrace record -- python gpu_model.py && hoptrace spans trace.db
"""

import torch

import hoptrace

hoptrace.set_stage("model")
model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(8))).cuda()
batch = torch.randn(512, 2048, device="cuda")

with torch.no_grad():
    for index in range(20):
        with hoptrace.request(f"req-{index}"), hoptrace.cuda.span("eager", items=len(batch)):
            model(batch)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), hoptrace.cuda.span("captured"):  # skipped, and counted
        output = model(batch)

    for index in range(20, 40):
        with hoptrace.request(f"req-{index}"), hoptrace.cuda.span("replay", items=len(batch)):
            graph.replay()

    with hoptrace.cuda.CudaTimer() as timer:
        graph.replay()
    print(f"a replay takes {timer.elapsed_ms():.3f} ms")
    print("it gives the same output:", torch.allclose(output, model(batch), atol=1e-4))
    hoptrace.cuda.record_memory()

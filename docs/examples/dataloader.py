"""Times a PyTorch DataLoader's four workers, and the training loop that waits for them.

hoptrace record -- python dataloader.py spawn
hoptrace spans trace.db --by pid
"""

import sys

import torch
from torch.utils.data import DataLoader, Dataset, default_collate

import hoptrace

SAMPLES = 256
Sample = tuple[torch.Tensor, int]


class Tones(Dataset[Sample]):
    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> Sample:
        with hoptrace.span("load", items=1, metadata={"index": index}):
            with hoptrace.span("decode"):
                wave = torch.sin(torch.arange(16_000) * (0.01 + index / 1000))
            with hoptrace.span("spectrum") as span:
                features = torch.fft.rfft(wave.view(-1, 250)).abs().mean(0)
                span.set(metadata={"features": features})  # stored as a summary
        return features, index % 4


def start_worker(number: int) -> None:
    hoptrace.set_stage("loader")
    hoptrace.set_labels(worker=number)


@hoptrace.span("collate")
def collate(samples: list[Sample]) -> object:
    return default_collate(samples)


def main(start_method: str = "fork") -> None:
    hoptrace.set_stage("trainer")
    loader = DataLoader(
        Tones(),
        batch_size=16,
        num_workers=4,
        collate_fn=collate,
        worker_init_fn=start_worker,
        multiprocessing_context=start_method,
    )
    model = torch.nn.Linear(126, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with hoptrace.span("epoch"):
        batches = iter(loader)
        for _ in range(len(loader)):
            with hoptrace.span("wait"):
                features, labels = next(batches)
            with hoptrace.span("step", items=len(labels)):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(features), labels).backward()
                optimizer.step()


if __name__ == "__main__":
    main(*sys.argv[1:])

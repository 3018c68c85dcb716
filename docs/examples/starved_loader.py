"""A training loop whose two workers cannot decode fast enough.

hoptrace record -- python starved_loader.py
hoptrace loader trace.db
"""

import time

import torch
from torch.utils.data import DataLoader, Dataset

import hoptrace.torch
from hoptrace.profiling import DataProfiler


class Images(Dataset[torch.Tensor]):
    def __init__(self) -> None:
        self.profiler = DataProfiler()

    def __len__(self) -> int:
        return 320

    def __getitem__(self, index: int) -> torch.Tensor:
        with self.profiler.measure("decode"):
            time.sleep(0.005)  # stands in for a JPEG decoder
            image = torch.rand(3, 32, 32)
        with self.profiler.measure("augment"):
            return image.flip(-1)


def main() -> None:
    loader = hoptrace.torch.instrument(DataLoader(Images(), batch_size=8, num_workers=2), "train")
    for _batch in loader:
        with hoptrace.span("forward"):
            time.sleep(0.005)  # stands in for the GPU


if __name__ == "__main__":
    main()

"""DistributedDataParallel on two gloo ranks, with a trainer class."""

from __future__ import annotations

import os
import tempfile
import time

import torch
from torch import distributed, multiprocessing, nn

from programs.frameworks.truth import Clock

RANKS = 2


class Trainer:
    def __init__(self) -> None:
        network = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))
        self.model = nn.parallel.DistributedDataParallel(network)
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    def run_batch(self) -> None:
        inputs = torch.randn(16, 256)
        nn.functional.mse_loss(self.model(inputs), inputs).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def train(self) -> None:
        clock, stop = Clock(), torch.zeros(1)
        while not stop:
            self.run_batch()
            time.sleep(0.08)
            clock.tick()
            distributed.all_reduce(stop.fill_(clock.done))
        clock.tell(sum(weights.numel() for weights in self.model.parameters()))


def work(rank: int, folder: str) -> None:
    distributed.init_process_group("gloo", f"file://{folder}/ranks", rank=rank, world_size=RANKS)
    Trainer().train()
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as meeting_place:
        multiprocessing.spawn(work, (meeting_place,), nprocs=RANKS)

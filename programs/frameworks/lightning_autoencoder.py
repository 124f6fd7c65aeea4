"""A Lightning autoencoder that takes one optimizer step for every two batches."""

from __future__ import annotations

import time
from typing import Any

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader

from programs.frameworks.truth import Clock


class Autoencoder(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 16))
        self.decoder = nn.Sequential(nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, 784))
        self.clock = Clock()

    def training_step(self, batch: Any, index: int) -> Any:
        time.sleep(0.05)
        loss = nn.functional.mse_loss(self.decoder(self.encoder(batch)), batch)
        self.log("loss", loss)
        return loss

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        self.clock.tick()
        self.trainer.should_stop = self.clock.done

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def main() -> None:
    model = Autoencoder()
    trainer = lightning.Trainer(
        max_epochs=-1,
        accelerator="cpu",
        accumulate_grad_batches=2,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, DataLoader(torch.rand(1600, 784), batch_size=16, shuffle=True))
    model.clock.tell(sum(weights.numel() for weights in model.parameters()))


if __name__ == "__main__":
    main()

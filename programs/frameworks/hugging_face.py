"""Hugging Face's Trainer on a tiny GPT-2, whose embedding and output layer share weights."""

from __future__ import annotations

import tempfile
import time
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

from programs.frameworks.truth import Clock


class StopInTime(TrainerCallback):  # type: ignore[misc]
    def __init__(self, clock: Clock) -> None:
        self.clock = clock

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        time.sleep(0.25)
        self.clock.tick()
        control.should_training_stop = self.clock.done


def main(output: str) -> None:
    config = GPT2Config(vocab_size=2000, n_positions=32, n_embd=64, n_layer=2, n_head=2)
    model = GPT2LMHeadModel(config)
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(2000, (400, 32))]
    arguments = TrainingArguments(
        output,
        max_steps=100_000,
        per_device_train_batch_size=4,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    clock = Clock()
    Trainer(model, arguments, train_dataset=texts, callbacks=[StopInTime(clock)]).train()
    clock.tell(model.num_parameters(only_trainable=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)

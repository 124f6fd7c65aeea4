"""Stable-Baselines3's PPO, SAC and DQN. The algorithm's name follows the seconds."""

from __future__ import annotations

import sys
import time
from typing import Any

from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback

from programs.frameworks.truth import Clock


class StopInTime(BaseCallback):  # type: ignore[misc]
    """Between two rollouts, the algorithm takes a fixed number of gradient steps."""

    def __init__(self, steps_per_rollout: int, pause_seconds: float) -> None:
        super().__init__()
        self.clock = Clock()
        self.steps_per_rollout, self.pause_seconds = steps_per_rollout, pause_seconds

    def _on_rollout_start(self) -> None:
        if self.num_timesteps > getattr(self.model, "learning_starts", 0):
            self.clock.tick(self.steps_per_rollout)

    def _on_step(self) -> bool:
        time.sleep(self.pause_seconds)
        return not self.clock.done


def train(model: Any, callback: StopInTime, *trained: Any) -> None:
    model.learn(10**7, callback)
    callback.clock.tell(sum(weights.numel() for net in trained for weights in net.parameters()))


def ppo() -> None:
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, batch_size=32, n_epochs=4)
    train(model, StopInTime(4 * 64 // 32, 0.008), model.policy)


def sac() -> None:
    model = SAC("MlpPolicy", "Pendulum-v1", buffer_size=50_000, batch_size=32, learning_starts=10)
    train(model, StopInTime(1, 0.1), model.actor, model.critic)


def dqn() -> None:
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=50_000, target_update_interval=200)
    train(model, StopInTime(1, 0.01), model.q_net)


if __name__ == "__main__":
    {"ppo": ppo, "sac": sac, "dqn": dqn}[sys.argv[2] if sys.argv[2:] else "ppo"]()

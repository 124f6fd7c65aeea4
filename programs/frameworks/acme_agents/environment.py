"""A task with continuous actions, and a wrapper that makes any task as slow as a simulator."""

from __future__ import annotations

import time
from typing import Any

import gym
from acme import wrappers


class Slow(wrappers.EnvironmentWrapper):  # type: ignore[misc]
    def __init__(self, environment: Any, step_seconds: float) -> None:
        super().__init__(environment)
        self._step_seconds = step_seconds

    def step(self, action: Any) -> Any:
        time.sleep(self._step_seconds)
        return super().step(action)


def pendulum(is_evaluation: bool = False) -> Any:
    """An actor may run an episode ahead of the learner, so short ones keep the pace even."""
    task = wrappers.GymWrapper(gym.make("Pendulum-v1", max_episode_steps=20))
    task = wrappers.CanonicalSpecWrapper(task, clip=True)
    return Slow(wrappers.SinglePrecisionWrapper(task), 0.2 if is_evaluation else 0.02)

"""An actor loop: a jitted LSTM step and a NumPy environment. It can leak through malloc."""

import ctypes
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.cost import turns

WIDTH = 128
BLOCK_BYTES, BLOCKS_PER_SECOND = 65536, 32
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


def policy(weights: Any, observation: Any, state: Any) -> Any:
    hidden, cell = state
    entry, forget, exit_, new = jnp.split(jnp.concatenate([observation, hidden]) @ weights, 4)
    cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(entry) * jnp.tanh(new)
    hidden = jax.nn.sigmoid(exit_) * jnp.tanh(cell)
    return hidden[:4].argmax(), (hidden, cell)


class Actor:
    def __init__(self, leaks: bool) -> None:
        self._act, self._weights = jax.jit(policy), jnp.full((2 * WIDTH, 4 * WIDTH), 0.01)
        self._state = jnp.zeros(WIDTH), jnp.zeros(WIDTH)
        self._observation = np.ones(WIDTH, np.float32)
        self._leaks, self._leaked_until = leaks, time.monotonic()

    def step(self) -> None:
        action, self._state = self._act(self._weights, self._observation, self._state)
        self._observation = np.tanh(np.roll(self._observation, int(action)) + 0.01)
        while self._leaks and self._leaked_until < time.monotonic():
            ctypes.memset(libc.malloc(BLOCK_BYTES), 1, BLOCK_BYTES)
            self._leaked_until += 1 / BLOCKS_PER_SECOND


turns.take(Actor("leak" in sys.argv[1:]).step)

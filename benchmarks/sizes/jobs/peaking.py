"""Jobs that survive a peak. Each takes the seconds that its peak lasts."""

from __future__ import annotations

import copy
import multiprocessing
import os
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sizes.jobs import common
from benchmarks.sizes.jobs.common import MIB, floats
from programs.frameworks.truth import tell

_BEFORE_SECONDS, _AFTER_SECONDS = 8.3, 4


def tell_peak() -> None:
    """Called at the top of the peak, since a monitor could reset the mark afterwards."""
    kib = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    tell(peak_bytes=int(kib) * 1024)


def interrupt_training(peak: Any, *arguments: Any, times: int = 1) -> None:
    weights = np.ones(floats(60), np.float32)
    for _ in range(times):
        common.train(weights, _BEFORE_SECONDS)
        peak(*arguments)
    common.train(weights, _AFTER_SECONDS)


def pack_batch(seconds: float) -> None:
    end = time.monotonic() + seconds
    packed = b"x" * (80 * MIB)
    time.sleep(max(0, end - time.monotonic()))
    tell_peak()
    del packed


def blink(seconds: float) -> None:
    interrupt_training(pack_batch, seconds)


def evaluate(seconds: float) -> None:
    start, all_logits = time.monotonic(), []
    for batch in range(1, 11):
        all_logits.append(np.ones(floats(33), np.float32))
        time.sleep(max(0, start + seconds * batch / 10 - time.monotonic()))
    tell_peak()


def evaluation(seconds: float) -> None:
    interrupt_training(evaluate, seconds, times=2)


def save_state(model: Any, optimizer: Any, seconds: float) -> None:
    state_copy = copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    time.sleep(seconds)  # A slow disk.
    tell_peak()
    del state_copy


def torch_checkpoint(seconds: float) -> None:
    interrupt_training(save_state, *common.torch_model(layers=3, width=3000), seconds)


def save_tree(params: Any, seconds: float) -> None:
    host_tree = {name: np.array(weights) for name, weights in params.items()}
    time.sleep(seconds)
    tell_peak()
    del host_tree


def jax_checkpoint(seconds: float) -> None:
    interrupt_training(save_tree, common.jax_layers(layers=6, width=3000), seconds)


def read_table(seconds: float) -> Any:
    start, raw_rows = time.monotonic(), list[str]()
    for page in range(1, 51):
        raw_rows.extend(f"{row:07}," * 40 for row in range(15_000))
        time.sleep(max(0, start + seconds * page / 50 - time.monotonic()))
    lengths = np.fromiter(map(len, raw_rows), np.float32)
    tell_peak()
    return lengths


def loading(seconds: float) -> None:
    common.train(read_table(seconds), _BEFORE_SECONDS)


def encode_video(seconds: float) -> None:
    video = np.ones((400, 512, 512, 3), np.uint8)
    time.sleep(seconds)
    tell_peak()
    del video


def thread(seconds: float) -> None:
    interrupt_training(threading.Thread(target=encode_video, args=[seconds]).start)


def decode_shard(together: Any, seconds: float) -> None:
    together.wait()
    decoded = np.ones(floats(250), np.float32)
    time.sleep(seconds)
    tell_peak()
    del decoded


def run_workers(count: int, start_method: str, seconds: float) -> None:
    context: Any = multiprocessing.get_context(start_method)
    arguments = decode_shard, context.Barrier(count), seconds
    processes = [context.Process(target=interrupt_training, args=arguments) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def worker(seconds: float) -> None:
    run_workers(1, "spawn", seconds)


def workers(seconds: float) -> None:
    run_workers(3, "fork", seconds)


def export_model(seconds: float) -> None:
    exported = np.ones(floats(200), np.float32)
    time.sleep(seconds)
    tell_peak()
    with open(os.devnull, "wb") as file:
        file.write(exported.data)


def at_exit(seconds: float) -> None:
    weights = np.ones(floats(60), np.float32)
    common.train(weights, _BEFORE_SECONDS)
    export_model(seconds)

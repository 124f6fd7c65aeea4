"""Each process's peak against its own VmHWM, and what made those that lasted."""

from __future__ import annotations

from typing import NamedTuple

from benchmarks.sizes import runs
from benchmarks.sizes.checks import Check, mentions, near
from distmem.report.model import NodeReport

_TOLERANCE = 0.03
_EXPLAINED_FROM_SECONDS = 0.5


class Peak(NamedTuple):
    job: str
    seconds: float
    function: str
    holder: str


CASES = {
    "peak_blink": Peak("blink", 0.05, "pack_batch", "packed"),
    "peak_evaluation_short": Peak("evaluation", 0.2, "evaluate", "all_logits"),
    "peak_evaluation_half": Peak("evaluation", 0.5, "evaluate", "all_logits"),
    "peak_evaluation_long": Peak("evaluation", 3, "evaluate", "all_logits"),
    "peak_checkpoint_torch": Peak("torch_checkpoint", 1, "save_state", "state_copy"),
    "peak_checkpoint_jax": Peak("jax_checkpoint", 1.5, "save_tree", "host_tree"),
    "peak_loading": Peak("loading", 5, "read_table", "raw_rows"),
    "peak_thread": Peak("thread", 1, "encode_video", "video"),
    "peak_worker": Peak("worker", 2, "decode_shard", "decoded"),
    "peak_workers": Peak("workers", 1.5, "decode_shard", "decoded"),
    "peak_exit_short": Peak("at_exit", 0.1, "export_model", "exported"),
    "peak_exit_long": Peak("at_exit", 0.8, "export_model", "exported"),
}


def _explained(node: NodeReport, peak: Peak) -> list[Check]:
    frames = [frame for frame in node.peak_stack if mentions(frame, peak.function)]
    holder = node.peak.holder if node.peak else None
    return [
        Check("function", bool(frames), [*frames, *node.peak_stack, "None"][0]),
        Check("holder", mentions(holder, peak.holder), str(holder)),
    ]


def score(name: str) -> list[Check]:
    peak, checks = CASES[name], []
    run = runs.watch(name, runs.job(f"peaking.{peak.job}", peak.seconds))
    truths = sorted(run.told("peak_bytes"), key=lambda truth: truth["peak_bytes"])
    for truth in {truth["pid"]: truth for truth in truths}.values():  # Each process's highest.
        node = run.node(truth)
        checks.append(near("peak", node.peak_bytes, truth["peak_bytes"], _TOLERANCE))
        if peak.seconds >= _EXPLAINED_FROM_SECONDS:
            checks += _explained(node, peak)
    return checks

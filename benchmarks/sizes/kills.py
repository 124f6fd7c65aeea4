"""Real OOM kills, and whether the headline says where the memory went."""

from __future__ import annotations

from typing import NamedTuple

from benchmarks.sizes import cgroup, runs
from benchmarks.sizes.checks import Check, mentions


class Kill(NamedTuple):
    job: str
    limit_mib: int
    function: str
    holder: str


# No function or holder is a plain word, which a headline could have by chance.
_KILLS = [
    Kill("loading.numpy_fast", 600, "load_shards", "loaded_shards"),
    Kill("loading.python_slow", 600, "parse_records", "parsed_records"),
    Kill("loading.torch_fast", 1000, "join_features", "feature_chunks"),
    Kill("loading.jax_slow", 900, "preload_batches", "device_batches"),
    Kill("evaluation.numpy_fast", 700, "nearest_neighbours", "pair_distances"),
    Kill("evaluation.python_slow", 600, "beam_search", "open_beams"),
    Kill("evaluation.torch_fast", 1000, "validate_model", "kept_outputs"),
    Kill("evaluation.jax_slow", 900, "render_episodes", "rendered_frames"),
    Kill("checkpoint.numpy_fast", 700, "pickle_agent", "pickled_agent"),
    Kill("checkpoint.torch_slow", 1200, "gather_state", "gathered_state"),
    Kill("checkpoint.jax_fast", 1000, "copy_to_host", "host_leaves"),
    Kill("workers.numpy_fast", 900, "load_levels", "level_table"),
    Kill("workers.python_slow", 800, "collect_episodes", "finished_episodes"),
    Kill("workers.torch_slow", 1100, "decode_image", "image_cache"),
    Kill("buffer.numpy_slow", 700, "add_transition", "stored_observations"),
    Kill("buffer.python_fast", 600, "fill_memory", "recent_frames"),
    Kill("buffer.torch_slow", 900, "collect_rollouts", "rollout_storage"),
    Kill("leak.python_fast", 600, "handle_request", "RESPONSE_CACHE"),
    Kill("leak.torch_slow", 900, "train_epochs", "loss_history"),
    Kill("leak.jax_slow", 800, "train_forever", "params_history"),
]
CASES = {f"kill_{kill.job.replace('.', '_')}": kill for kill in _KILLS}


def _to_blame(run: runs.Run) -> list[str]:
    """The nodes that grew."""
    truths = [truth for truth in run.truths if "to_blame" in truth] or run.told("main")
    return [run.node(truth).name for truth in truths]


def score(name: str) -> list[Check]:
    kill = CASES[name]
    with cgroup.limited(name, kill.limit_mib) as group:
        run = runs.watch(name, runs.job(kill.job), cgroup.entering(group))
        if not cgroup.kills(group):
            return [Check("ran", False, "the kernel killed nothing; see the log")]
    outcome, summary, nodes = run.report.outcome, run.report.summary, _to_blame(run)
    explained = mentions(summary, kill.function) or mentions(summary, kill.holder)
    return [
        Check("outcome", outcome == "oom-killed", f"{outcome} after {run.report.seconds:.0f} s"),
        Check("node", any(mentions(summary, node) for node in nodes), nodes[0]),
        Check("function or holder", explained, f'{kill.function} or {kill.holder} in "{summary}"'),
    ]
